// What a GEMM kernel knows at compile time (Config) and at run time (KernelParams).
//
// The tile, the element type and the epilogue family are template arguments. Layouts, clusters, pipeline depth and the
// activation are uniform branches outside the inner loop, which keeps the number of kernels small.
#pragma once

#include <cuda.h>
#include <cutlass/fast_math.h>

#include "common/arithmetic.h"
#include "common/stream.h"
#include "common/vector.cuh"
#include "gemm/fragment_map.h"
#include "gemm/tile_map.h"

namespace fusekit::gemm {

inline constexpr int kWarpgroupThreads = 128;
inline constexpr int kWarpgroupWarps = kWarpgroupThreads / kWarpSize;

/// An SM stores more slowly than two warpgroups fill their epilogue stages. So the second warpgroup holds back this
/// many of a tile's last k-tiles until the first warpgroup has issued all of its MMAs. Each epilogue then overlaps the
/// other warpgroup's MMAs.
inline constexpr int kStagger = kMinStages - 1;

/// With more k-tiles than this, the first warpgroup cannot reach the next tile's order barrier before the second
/// warpgroup has passed this tile's.
constexpr bool can_stagger(int k_tiles, int stages) { return k_tiles > stages + kStagger; }

/// A stage and phase in the pipeline, as in CUTLASS, or a distance along the pipeline.
struct PipelineState {
  int stage = 0;
  uint32_t phase = 0;

  static constexpr PipelineState after(int k_tiles, int stages) {
    return {k_tiles % stages, static_cast<uint32_t>(k_tiles / stages % 2)};
  }

  __device__ void advance(int stages, const PipelineState& distance) {
    stage += distance.stage;
    phase ^= distance.phase;
    if (stage >= stages) {
      stage -= stages;
      phase ^= 1;
    }
  }

  __device__ void advance(int stages) { advance(stages, {1, 0}); }
};

/// A CTA's order of work, with the divisions done on the host.
struct WorkOrder {
  Raster<cutlass::FastDivmod> raster;
  int k_tiles;                 ///< along K, for one CTA
  int longer_ranks;            ///< the split-K ranks that take one k-tile more
  PipelineState tile_advance;  ///< how far one tile moves the pipeline
  bool staggers;               ///< see kStagger
  int input_k_tile;            ///< the k-tile at which a TMA-loaded input is first requested
  int input_lead;              ///< the k-tiles from there to the mainloop's end
};

/// Which of the epilogue's phases have work to do before the store. A CTA's first tile runs from a cold instruction
/// cache, where each jump costs over 100 cycles, so these flags let one jump skip several phases.
struct Phases {
  bool any;
  bool reductions;   ///< split-K, or A's row sums
  bool beyond_relu;  ///< the pre-activation is stored, or the activation is another than ReLU
};

struct KernelParams {
  GemmPlan plan;
  WorkOrder order;
  bool overtakes;  ///< skips the PDL wait; see PdlDependency
  Phases phases;
  GemmProblem problem;
  Partials partials;
  CUtensorMap a, b, outputs[kMaxEpilogueOutputs], inputs[kMaxEpilogueInputs], second_a, second_b;
};

template <typename T>
inline constexpr DType kDTypeOf = std::is_same_v<T, float>    ? DType::Float
                                  : std::is_same_v<T, __half> ? DType::Half
                                                              : DType::BFloat16;

/// The width of an MN-major operand's swizzle atoms in shared memory. An atom is all of a k-tile's K, by this many
/// elements of M or N.
constexpr int swizzle_atom_width(int extent, DType dtype) {
  const int span = kTileKBytes / size_of(dtype);
  return extent % span == 0 ? span : span / 2;
}

/// How a kernel's operands come. Loading both by cp.async takes so much code that it would slow an ordinary kernel's
/// start, and so has kernels of its own.
enum class Loads {
  Tma,      ///< but for a b that may come in words
  Words,    ///< both by cp.async
  Vectors,  ///< both by cp.async, to be realigned
};

template <typename Element, typename EpilogueFamily, int kTileIndex, bool kIsSwapped, Loads kLoads = Loads::Tma>
struct Config {
  using T = Element;
  using Family = EpilogueFamily;
  static constexpr EpilogueTraits kTraits = Family::kTraits;
  static constexpr Tile kTile = kTiles[kTileIndex];
  static constexpr DType kDType = kDTypeOf<T>;
  static constexpr bool kSwapped = kIsSwapped;
  static constexpr bool kPingPong = kTile.schedule == Schedule::PingPong;
  static constexpr bool kRS = kTile.mma_mode == MmaMode::RS;
  static constexpr bool kCanSplit = kTile.can_split();
  static constexpr bool kCanStream = kTile.can_stream();
  static constexpr bool kCpAsyncBoth = kLoads != Loads::Tma;
  static constexpr bool kRealigns = kLoads == Loads::Vectors;
  static constexpr bool kCanCpAsyncB =
      kTraits.can_cp_async(kDType) && kTraits.products == Products::One && kTile.can_cp_async_b();

  static constexpr int kM = kTile.m;
  static constexpr int kN = kTile.n;
  static constexpr int kK = kTileKBytes / sizeof(T);
  static constexpr int kConsumers = kTile.consumers();
  static constexpr int kMathWarpgroups = kTile.math_warpgroups();
  static constexpr int kThreads = (kConsumers + 1) * kWarpgroupThreads;
  static constexpr int kWarpgroupM = kTile.warpgroup_m();
  static constexpr int kMmaM = kWarpgroupM / kWgmmaM;  ///< MMA-M iterations: wgmma instructions, one above the other
  static constexpr int kAccumulators = kTile.accumulators();

  /// Swapped, two products side by side are the halves of A's tile, and each is one of a warpgroup's MMA-M iterations.
  static constexpr bool kHalvesA = kSwapped && kTraits.products == Products::SideBySide;
  static_assert(!kHalvesA || kMmaM == 2);
  static constexpr int kWarpgroupStride = kHalvesA ? kWgmmaM : kWarpgroupM;  ///< in rows of A's tile
  static constexpr int kMmaMStride = kHalvesA ? kM / 2 : kWgmmaM;

  static constexpr int kStageBytes = kTile.stage_bytes(kRealigns);
  static constexpr int kMostStages = std::min(kMaxStages, kSharedBytes / kStageBytes);
  static constexpr int kBookkeepingBytes = kTile.bookkeeping_bytes();

  static constexpr int kStoreWarps = kTile.store_warps();
  static constexpr bool kSumsRows = kTraits.reduction == Reduction::RowSumsOfA && kTile.sums_rows(kDType);

  using Accumulators = Floats<kAccumulators>;  ///< one MMA-M iteration after another
};

/// How the epilogue of config `C` sees the tile of an input or output whose elements are `Element`.
template <typename C, typename Element>
struct EpilogueTile {
  using Config = C;
  using T = Element;
  static constexpr Tile kTile = C::kTraits.output_tile(C::kTile);
  static constexpr DType kDType = kDTypeOf<T>;
  static constexpr bool kSwapped = C::kSwapped;
  static constexpr int kN = kTile.n;
  static constexpr bool kMovesElements = C::kTraits.moves_elements(kTile);

  static constexpr int kStoreWarps = C::kStoreWarps;
  static constexpr int kSubtileValues = kTile.subtile_values(kDType);
  static constexpr int kSubtileBytes = kStoreWarps * kTile.subtile_bytes(kDType);
  static constexpr int kSubtiles = kTile.subtiles(kDType);
  static constexpr int kSubtileColumns = FragmentMap{kTile, kDType, kSwapped}.subtile_shape().column;
  static constexpr int kStageBytes = C::kTraits.subtiles_per_epilogue_stage() * kSubtileBytes;

  using Accumulators = Floats<kTile.accumulators()>;

  __device__ static constexpr FragmentMap map() {
    constexpr FragmentMap kMap{kTile, kDType, kSwapped};
    return kMap;
  }
};

template <typename C>
using InputTile = EpilogueTile<C, std::conditional_t<C::kTraits.fp32_inputs, float, typename C::T>>;

template <typename C>
using OutputTile = EpilogueTile<C, std::conditional_t<C::kTraits.fp32_outputs, float, typename C::T>>;

/// The build instantiates each element type and family in a file of its own (family_sm90.cu.in).
template <typename T, typename Family>
void launch_kernel(const KernelParams& params, const Stream& stream);

}  // namespace fusekit::gemm

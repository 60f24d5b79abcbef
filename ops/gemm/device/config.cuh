// What a GEMM kernel knows at compile time (Config) and at run time (KernelParams).
//
// Only the tile and the element type are template arguments. Layouts, clusters, pipeline depth and the epilogue are
// uniform branches outside the inner loop, which keeps the number of kernels small.
#pragma once

#include <cuda.h>
#include <cutlass/fast_math.h>

#include "common/arithmetic.h"
#include "common/stream.h"
#include "common/vector.cuh"
#include "gemm/plan.h"

namespace fusekit::gemm {

inline constexpr int kWarpgroupThreads = 128;
inline constexpr int kWarpgroupWarps = kWarpgroupThreads / kWarpSize;
inline constexpr int kWgmmaM = 64;

/// A tile's first row and column, in the kernel's orientation.
struct Origin {
  int m;
  int n;
};

/// An SM stores more slowly than two warpgroups fill their epilogue stages. So the second warpgroup holds back this
/// many of a tile's last k-tiles until the first warpgroup has issued all of its MMAs. Each epilogue then overlaps the
/// other warpgroup's MMAs.
inline constexpr int kStagger = kMinStages - 1;

/// A stage and phase in the pipeline, as in CUTLASS, or a distance along the pipeline.
struct PipelineState {
  int stage = 0;
  uint32_t phase = 0;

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

/// The order of the tiles (the raster), with its divisions done on the host.
///
/// Tiles are numbered down the columns of raster groups. The tiles in flight then form a rough square, which needs the
/// fewest operand bytes from memory. A cluster's tiles count as one tile.
struct WorkOrder {
  int tiles;
  int full_groups;
  cutlass::FastDivmod group_tiles, group_m, last_group_m;
  int k_tiles;                 ///< along K, for one CTA
  int longer_ranks;            ///< the split-K ranks that take one k-tile more
  PipelineState tile_advance;  ///< how far one tile moves the pipeline
  bool staggers;               ///< see kStagger
  int addend_k_tile;           ///< the k-tile at which a TMA-loaded addend is first requested
};

/// Which groups of the epilogue's phases have work to do before the store.
struct Phases {
  bool any;
  bool adding_up;    ///< a split, or A's row sums
  bool beyond_relu;  ///< the pre-activation, or another activation
};

struct KernelParams {
  GemmPlan plan;
  WorkOrder order;
  bool overtakes;  ///< skips the PDL wait; see PdlDependency
  Phases phases;
  GemmProblem problem;
  CUtensorMap a, b, out, preactivation, addend;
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

/// The shape, in the output, of one subtile of a store group's accumulators.
struct SubtileShape {
  int rows;
  int columns;
};

constexpr SubtileShape subtile_shape(const Tile& tile, DType dtype, bool swapped) {
  const int rows = tile.mma_mode == MmaMode::RS && !swapped ? 32 : 16;
  const int columns = kWarpSize * tile.subtile_values(dtype) / rows;
  return tile.swaps ? SubtileShape{columns, rows * tile.store_warps()} : SubtileShape{rows, columns};
}

template <typename Element, int kTileIndex, bool kIsSwapped>
struct Config {
  using T = Element;
  static constexpr Tile kTile = kTiles[kTileIndex];
  static constexpr DType kDType = kDTypeOf<T>;
  static constexpr bool kSwapped = kIsSwapped;
  static constexpr bool kPingPong = kTile.schedule == Schedule::PingPong;
  static constexpr bool kRS = kTile.mma_mode == MmaMode::RS;
  static constexpr bool kCanSplit = kTile.can_split();

  static constexpr int kM = kTile.m;
  static constexpr int kN = kTile.n;
  static constexpr int kK = kTileKBytes / sizeof(T);
  static constexpr int kConsumers = kTile.consumers();
  static constexpr int kMathWarpgroups = kTile.math_warpgroups();
  static constexpr int kThreads = (kConsumers + 1) * kWarpgroupThreads;
  static constexpr int kWarpgroupM = kTile.warpgroup_m();
  static constexpr int kMmaM = kWarpgroupM / kWgmmaM;  ///< MMA-M iterations: wgmma instructions, one above the other
  static constexpr int kAccumulators = kTile.accumulators();

  static constexpr int kStageBytes = kTile.stage_bytes();
  static constexpr int kMostStages = std::min(kMaxStages, kSharedBytes / kStageBytes);
  static constexpr int kBookkeepingBytes = kTile.bookkeeping_bytes();

  static constexpr int kSubtileValues = kTile.subtile_values(kDType);
  static constexpr int kStoreWarps = kTile.store_warps();
  static constexpr int kSubtileBytes = kStoreWarps * kTile.subtile_bytes(kDType);
  static constexpr int kSubtiles = kTile.subtiles(kDType);
  static constexpr int kSubtileColumns = subtile_shape(kTile, kDType, kSwapped).columns;

  using Accumulators = Floats<kAccumulators>;  ///< one MMA-M iteration after another
};

/// Defined in one source file for each element type, so that the types compile in parallel.
template <typename T>
void launch_kernel(const KernelParams& params, const Stream& stream);

}  // namespace fusekit::gemm

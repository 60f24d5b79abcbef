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

/// An SM stores more slowly than two warpgroups fill their slots. So the second holds back this many of a tile's last
/// steps until the first has issued all of its own, and each one's epilogue then overlaps the other's products.
inline constexpr int kLag = kMinStages - 1;

/// A position in the ring of stages, or a distance along it.
struct Cursor {
  int stage = 0;
  uint32_t phase = 0;

  __device__ void advance(int stages, const Cursor& distance) {
    stage += distance.stage;
    phase ^= distance.phase;
    if (stage >= stages) {
      stage -= stages;
      phase ^= 1;
    }
  }

  __device__ void advance(int stages) { advance(stages, {1, 0}); }
};

/// The order of the work, with its divisions done on the host.
///
/// Tiles are numbered down the columns of bands of rows. The tiles in flight then form a rough square, which needs the
/// fewest operand bytes from memory. A cluster's tiles count as one.
struct WorkOrder {
  int tiles;
  int full_bands;
  cutlass::FastDivmod band_tiles, height, last_height;
  int steps;            ///< along K, for one block
  int longer_ranks;     ///< of a split, which take one step more
  Cursor tile_advance;  ///< how far one tile moves the pipeline
  bool lags;            ///< see kLag
  int addend_step;      ///< at which a tiled addend starts to be fetched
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
  bool independent;  ///< of the kernel before it; see Prior
  Phases phases;
  GemmProblem problem;
  CUtensorMap a, b, out, preactivation, addend;
};

template <typename T>
inline constexpr DType kDTypeOf = std::is_same_v<T, float>    ? DType::Float
                                  : std::is_same_v<T, __half> ? DType::Half
                                                              : DType::BFloat16;

/// An operand that is not K-major lies in shared memory as slabs: all of a step's K, by this many elements of M or N.
constexpr int slab_width(int extent, DType dtype) {
  const int span = kStepBytes / size_of(dtype);
  return extent % span == 0 ? span : span / 2;
}

/// The shape, in the output, of one piece of a crew's accumulators.
struct PieceShape {
  int rows;
  int columns;
};

constexpr PieceShape piece_shape(const Tile& tile, DType dtype, bool swapped) {
  const int rows = tile.feed == Feed::Registers && !swapped ? 32 : 16;
  const int columns = kWarpSize * tile.piece_values(dtype) / rows;
  return tile.swaps ? PieceShape{columns, rows * tile.crew()} : PieceShape{rows, columns};
}

template <typename Element, int kTileIndex, bool kIsSwapped>
struct Config {
  using T = Element;
  static constexpr Tile kTile = kTiles[kTileIndex];
  static constexpr DType kDType = kDTypeOf<T>;
  static constexpr bool kSwapped = kIsSwapped;
  static constexpr bool kPingPong = kTile.schedule == Schedule::PingPong;
  static constexpr bool kFromRegisters = kTile.feed == Feed::Registers;
  static constexpr bool kCanSplit = kTile.can_split();

  static constexpr int kM = kTile.m;
  static constexpr int kN = kTile.n;
  static constexpr int kK = kStepBytes / sizeof(T);
  static constexpr int kConsumers = kTile.consumers();
  static constexpr int kSharers = kTile.sharers();
  static constexpr int kThreads = (kConsumers + 1) * kWarpgroupThreads;
  static constexpr int kWarpgroupM = kTile.warpgroup_m();
  static constexpr int kBands = kWarpgroupM / kWgmmaM;  ///< wgmma instructions, one above the other
  static constexpr int kAccumulators = kTile.accumulators();

  static constexpr int kStageBytes = kTile.stage_bytes();
  static constexpr int kMostStages = std::min(kMaxStages, kSharedBytes / kStageBytes);
  static constexpr int kBookkeepingBytes = kTile.bookkeeping_bytes();

  static constexpr int kPieceValues = kTile.piece_values(kDType);
  static constexpr int kCrew = kTile.crew();
  static constexpr int kPieceBytes = kCrew * kTile.piece_bytes(kDType);
  static constexpr int kPieces = kTile.pieces(kDType);
  static constexpr int kPieceColumns = piece_shape(kTile, kDType, kSwapped).columns;

  using Accumulators = Floats<kAccumulators>;  ///< band after band
};

/// Defined in one source file for each element type, so that they compile side by side.
template <typename T>
void launch_kernel(const KernelParams& params, const Stream& stream);

}  // namespace fusekit::gemm

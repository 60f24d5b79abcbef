// The CTA tiles that the Hopper GEMM is compiled for, and the shared memory that each tile needs.
#pragma once

#include <array>

#include "common/arithmetic.h"
#include "common/dtype.h"

namespace fusekit {

/// How a CTA's consumer warpgroups share the CTA's tiles.
enum class Schedule {
  Solo,         ///< one warpgroup
  Cooperative,  ///< two warpgroups, each with half of the tile's rows
  PingPong,  ///< two warpgroups with alternate tiles, so that an epilogue hides behind the other warpgroup's mainloop
};

/// Where wgmma gets its A operand: from shared memory (SS) or from registers (RS). TF32 instructions read only K-major
/// operands from shared memory, so an MN-major operand becomes A and goes through registers.
enum class MmaMode { SS, RS };

/// A k-tile's extent along K, in bytes: one swizzle span. A pipeline stage holds one k-tile of A and of B.
inline constexpr int kTileKBytes = 128;
inline constexpr int kSharedBytes = 227 * 1024;
inline constexpr int kMinStages = 4;
inline constexpr int kMaxStages = 16;
inline constexpr int kMaxEpilogueStages = 8;

struct Tile {
  int m;
  int n;
  Schedule schedule;
  MmaMode mma_mode = MmaMode::SS;
  /// wgmma's rows come in 64s and its columns in 8s. A tile that swaps the operands lays its columns along the output's
  /// rows, and so can fit a ragged number of tokens, or either side of a weight's gradient.
  bool swaps = false;

  constexpr bool operator==(const Tile& other) const {
    return m == other.m && n == other.n && schedule == other.schedule && mma_mode == other.mma_mode &&
           swaps == other.swaps;
  }

  [[nodiscard]] constexpr int consumers() const { return schedule == Schedule::Solo ? 1 : 2; }
  /// The number of warpgroups that work on one tile.
  [[nodiscard]] constexpr int math_warpgroups() const { return schedule == Schedule::Cooperative ? 2 : 1; }
  [[nodiscard]] constexpr int warpgroup_m() const { return m / math_warpgroups(); }
  [[nodiscard]] constexpr int warp_m() const { return warpgroup_m() / 4; }
  [[nodiscard]] constexpr int accumulators() const { return warpgroup_m() * n / 128; }
  /// A line that is `realigned` in its stage comes with one vector more.
  [[nodiscard]] constexpr int stage_bytes(bool realigned = false) const {
    return (m + n) * (kTileKBytes + (realigned ? kVectorBytes : 0));
  }

  /// An MN-major operand comes in swizzle atoms at least 32 wide.
  [[nodiscard]] constexpr bool needs_k_major_b() const { return n % 32 != 0; }

  /// TF32's narrower subtiles need more registers than the largest tile has left. The finest widths and the tiles that
  /// swap gain TF32 little.
  [[nodiscard]] constexpr bool suits(DType dtype) const {
    return dtype == DType::Float ? accumulators() <= 128 && !needs_k_major_b() && !swaps : mma_mode == MmaMode::SS;
  }

  /// Whether the kernel can sum A's rows on the side. A TF32 stage has been rounded, so its sums would lack fp32's
  /// accuracy.
  [[nodiscard]] constexpr bool sums_rows(DType dtype) const {
    return dtype != DType::Float && accumulators() <= 128 && !swaps;
  }

  /// Whether it pays to stagger the two warpgroups' epilogues; see `kStagger`.
  [[nodiscard]] constexpr bool can_stagger() const {
    return schedule == Schedule::Cooperative && mma_mode == MmaMode::SS && accumulators() >= 80;
  }

  /// Split-K leaves each CTA one tile, so ping-pong has no point there, except where it is the only small RS tile.
  /// Split-K also finishes a tile's warps in different CTAs, so the warps cannot form a store group.
  [[nodiscard]] constexpr bool can_split() const {
    return (schedule != Schedule::PingPong || mma_mode == MmaMode::RS) && store_warps() == 1;
  }

  /// Whether the kernel can stream a weight in decoding; see `GemmPlan::prefetched_k_tiles`.
  [[nodiscard]] constexpr bool can_stream() const { return schedule == Schedule::Solo && !swaps; }

  /// The tile's extent along the problem's N, where b lies.
  [[nodiscard]] constexpr int b_extent() const { return swaps ? m : n; }

  /// Whether the kernel can load b alone by cp.async, in whole words. A wider b would gain nothing, as the copies would
  /// set the pace.
  [[nodiscard]] constexpr bool can_cp_async_b() const {
    return b_extent() == 32 || b_extent() == 64 || b_extent() == 128;
  }

  /// Whether the tile has kernels that load both operands by cp.async. Their producers need as many registers as their
  /// consumers.
  [[nodiscard]] constexpr bool can_cp_async_both() const {
    return schedule != Schedule::PingPong && !swaps && n % 64 == 0 && accumulators() <= 64;
  }

  /// The size of an epilogue store group: the warps that share one TMA store. In a tile that swaps, a warp holds only a
  /// quarter of a 128-byte line of the output.
  [[nodiscard]] constexpr int store_warps() const { return swaps ? 4 : 1; }

  /// The values that a thread holds of one epilogue subtile (CUTLASS's EpilogueTile).
  [[nodiscard]] constexpr int subtile_values(DType dtype) const {
    return dtype != DType::Float && n % 64 == 0 ? 32 : 16;
  }
  /// A warp's subtiles. Where the tile's width is no multiple of a subtile's, the last subtile of each 64 rows overlaps
  /// its neighbour.
  [[nodiscard]] constexpr int subtiles(DType dtype) const {
    if (mma_mode == MmaMode::RS) return accumulators() / subtile_values(dtype);
    return warpgroup_m() / 64 * ceil_div(n / 2, subtile_values(dtype));
  }
  [[nodiscard]] constexpr bool subtiles_overlap(DType dtype) const {
    return subtiles(dtype) * subtile_values(dtype) > accumulators();
  }
  [[nodiscard]] constexpr int subtile_bytes(DType dtype) const { return 32 * subtile_values(dtype) * size_of(dtype); }

  /// Shared memory besides the mainloop's and the epilogue's stages: barriers, then one fp32 input row for each
  /// consumer.
  [[nodiscard]] constexpr int bookkeeping_bytes() const { return 1024 + consumers() * 256 * 4; }
};

constexpr Tile swapping_tile(int m, int n, Schedule schedule = Schedule::Cooperative) {
  return {m, n, schedule, MmaMode::SS, true};
}

/// Where the cost model sees a tie, the earlier tile wins.
inline constexpr std::array kTiles = {
    Tile{128, 256, Schedule::Cooperative},
    Tile{128, 240, Schedule::Cooperative},
    Tile{128, 224, Schedule::Cooperative},
    Tile{128, 208, Schedule::Cooperative},
    Tile{128, 192, Schedule::Cooperative},
    Tile{128, 176, Schedule::Cooperative},
    Tile{128, 160, Schedule::Cooperative},
    Tile{128, 128, Schedule::Cooperative},
    Tile{128, 112, Schedule::Cooperative},
    Tile{128, 96, Schedule::Cooperative},
    Tile{128, 64, Schedule::Cooperative},
    Tile{128, 192, Schedule::PingPong},
    Tile{128, 128, Schedule::PingPong},
    Tile{64, 192, Schedule::Solo},
    Tile{64, 192, Schedule::PingPong},
    Tile{64, 128, Schedule::Solo},
    Tile{64, 96, Schedule::Solo},
    Tile{64, 64, Schedule::Solo},
    Tile{64, 32, Schedule::Solo},
    swapping_tile(256, 152),
    swapping_tile(256, 144),
    swapping_tile(256, 136),
    swapping_tile(128, 256),
    swapping_tile(128, 240),
    swapping_tile(128, 232),
    swapping_tile(128, 224),
    swapping_tile(128, 216),
    swapping_tile(128, 200),
    swapping_tile(128, 184),
    swapping_tile(128, 176),
    swapping_tile(128, 168),
    swapping_tile(128, 160),
    swapping_tile(128, 152),
    swapping_tile(128, 136),
    swapping_tile(128, 112),
    swapping_tile(128, 96),
    swapping_tile(128, 88),
    swapping_tile(128, 80),
    swapping_tile(192, 112, Schedule::PingPong),
    swapping_tile(192, 104, Schedule::PingPong),
    swapping_tile(64, 104, Schedule::Solo),
    swapping_tile(64, 96, Schedule::Solo),
    swapping_tile(64, 88, Schedule::Solo),
    swapping_tile(64, 72, Schedule::Solo),
    Tile{256, 128, Schedule::Cooperative, MmaMode::RS},
    Tile{256, 96, Schedule::Cooperative, MmaMode::RS},
    Tile{128, 128, Schedule::PingPong, MmaMode::RS},
    Tile{128, 64, Schedule::PingPong, MmaMode::RS},
    Tile{128, 32, Schedule::PingPong, MmaMode::RS},
};

/// The place of `tile` in kTiles. A tile that is not there fails to compile.
constexpr int tile_index(const Tile& tile) {
  int index = 0;
  while (!(kTiles.at(index) == tile)) ++index;
  return index;
}

}  // namespace fusekit

// The tile shapes that the engine is compiled for, and the shared memory that each needs.
#pragma once

#include <array>

#include "common/arithmetic.h"
#include "common/dtype.h"

namespace fusekit {

/// How a block's consumer warpgroups share its work.
enum class Schedule {
  Solo,         ///< one warpgroup
  Cooperative,  ///< two, each with half of the tile's rows
  PingPong,     ///< two, with alternate tiles, so that one's epilogue hides behind the other's main loop
};

/// Where wgmma gets its A operand. TF32 instructions read only K-major operands from shared memory, so an operand that
/// is not K-major becomes A and goes through registers.
enum class Feed { SharedMemory, Registers };

/// A pipeline stage holds this many bytes along K of each of the tile's rows and columns: one swizzle span.
inline constexpr int kStepBytes = 128;
inline constexpr int kSharedBytes = 227 * 1024;
inline constexpr int kMinStages = 4;
inline constexpr int kMaxStages = 16;
inline constexpr int kMaxSlots = 8;

struct Tile {
  int m;
  int n;
  Schedule schedule;
  Feed feed = Feed::SharedMemory;
  /// wgmma's rows come in 64s and its columns in 8s. A tile that swaps the operands lays its columns along the output's
  /// rows, and so can fit a ragged number of tokens.
  bool swaps = false;

  [[nodiscard]] constexpr int consumers() const { return schedule == Schedule::Solo ? 1 : 2; }
  /// The number of warpgroups that work on one tile.
  [[nodiscard]] constexpr int sharers() const { return schedule == Schedule::Cooperative ? 2 : 1; }
  [[nodiscard]] constexpr int warpgroup_m() const { return m / sharers(); }
  [[nodiscard]] constexpr int warp_m() const { return warpgroup_m() / 4; }
  [[nodiscard]] constexpr int accumulators() const { return warpgroup_m() * n / 128; }
  [[nodiscard]] constexpr int stage_bytes() const { return (m + n) * kStepBytes; }

  /// An operand that is not K-major comes in slabs at least 32 wide. Tiles that swap are not compiled for one.
  [[nodiscard]] constexpr bool needs_k_major_b() const { return n % 32 != 0 || swaps; }

  /// TF32's narrower pieces cost the largest tile registers that it does not have. The finest widths gain it little.
  [[nodiscard]] constexpr bool suits(DType dtype) const {
    return dtype == DType::Float ? accumulators() <= 128 && !needs_k_major_b() : feed == Feed::SharedMemory;
  }

  /// Whether the kernel can sum A's rows on the side. A TF32 stage has been rounded, so its sums would not be fp32's.
  [[nodiscard]] constexpr bool sums_rows(DType dtype) const {
    return dtype != DType::Float && accumulators() <= 128 && !swaps;
  }

  /// Whether it pays to stagger the two warpgroups' epilogues; see `kLag`.
  [[nodiscard]] constexpr bool can_lag() const {
    return schedule == Schedule::Cooperative && feed == Feed::SharedMemory && accumulators() >= 80;
  }

  /// A split leaves each block one tile, so ping-pong has no point there, except as the only small tile of its feed.
  /// Its warps also finish in different blocks, which those of a crew cannot.
  [[nodiscard]] constexpr bool can_split() const {
    return (schedule != Schedule::PingPong || feed == Feed::Registers) && crew() == 1;
  }

  /// The warps that store their sums together. In a tile that swaps, each has only a quarter of a line of the output.
  [[nodiscard]] constexpr int crew() const { return swaps ? 4 : 1; }
  /// Whether the epilogue also takes an output or an addend that TMA cannot address.
  [[nodiscard]] constexpr bool moves_elements() const { return crew() == 1; }

  /// The epilogue handles a warp's accumulators in pieces of this many values a thread.
  [[nodiscard]] constexpr int piece_values(DType dtype) const { return dtype != DType::Float && n % 64 == 0 ? 32 : 16; }
  /// Where the width is no multiple of a piece's, the last piece of each band of 64 rows overlaps the one before.
  [[nodiscard]] constexpr int pieces(DType dtype) const {
    if (feed == Feed::Registers) return accumulators() / piece_values(dtype);
    return warpgroup_m() / 64 * ceil_div(n / 2, piece_values(dtype));
  }
  [[nodiscard]] constexpr int piece_bytes(DType dtype) const { return 32 * piece_values(dtype) * size_of(dtype); }

  /// Shared memory besides the stages and the pieces: barriers, then one fp32 bias row for each consumer.
  [[nodiscard]] constexpr int bookkeeping_bytes() const { return 1024 + consumers() * 256 * 4; }
};

constexpr Tile swapping_tile(int m, int n) { return {m, n, Schedule::Cooperative, Feed::SharedMemory, true}; }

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
    swapping_tile(128, 160),
    swapping_tile(128, 152),
    swapping_tile(128, 136),
    swapping_tile(128, 112),
    swapping_tile(128, 96),
    swapping_tile(128, 88),
    swapping_tile(128, 80),
    Tile{256, 128, Schedule::Cooperative, Feed::Registers},
    Tile{256, 96, Schedule::Cooperative, Feed::Registers},
    Tile{128, 128, Schedule::PingPong, Feed::Registers},
    Tile{128, 64, Schedule::PingPong, Feed::Registers},
    Tile{128, 32, Schedule::PingPong, Feed::Registers},
};

}  // namespace fusekit

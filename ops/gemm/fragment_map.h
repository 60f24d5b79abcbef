// Where a thread's accumulators belong in its warpgroup's part of a tile. The epilogue takes them a subtile at a time.
// The functions are constexpr, to fold in the kernel and to run, for tests, on the CPU.
#pragma once

#include "gemm/tiles.h"

namespace fusekit::gemm {

inline constexpr int kWgmmaM = 64;

/// A place in the output.
struct Position {
  int row;
  int column;

  constexpr Position operator+(const Position& other) const { return {row + other.row, column + other.column}; }
};

/// In wgmma's layout a thread holds, of each 16 x 8 block, columns 2 * pair and the next, in rows group and group + 8.
struct Lane {
  int warp;   ///< within the warpgroup
  int index;  ///< within the warp
  int group = index / 4;
  int pair = index % 4;

  /// In an RS wgmma, any row of A can play any row of the instruction. A thread's two rows in one MMA-M iteration are
  /// the returned row and the next, of its warp's 32. That choice makes the reads of A 8 bytes wide and free of bank
  /// conflicts.
  [[nodiscard]] constexpr int interleaved_row(int mma_m) const {
    return group % 2 * 2 + group / 4 * 4 + mma_m * 8 + group / 2 % 2 * 16;
  }
};

/// Values 2i and 2i + 1 of a subtile are neighbours in a row of the output, or in a column if the tile swaps.
struct FragmentMap {
  Tile tile;
  DType dtype;
  bool swapped;  ///< the kernel's rows are the output's columns

  /// Turns the kernel's orientation into the output's.
  [[nodiscard]] constexpr Position position(int m, int n) const { return swapped ? Position{n, m} : Position{m, n}; }

  /// The rows and columns, in the output, of one subtile of a store group.
  [[nodiscard]] constexpr Position subtile_shape() const {
    const int rows = is_rs() && !swapped ? 32 : 16;
    const int columns = kWarpSize * tile.subtile_values(dtype) / rows;
    return tile.swaps ? Position{columns, rows * tile.store_warps()} : Position{rows, columns};
  }

  /// Which accumulator is value `i` of subtile `subtile`.
  [[nodiscard]] constexpr int index(int subtile, int i) const {
    const int mma_values = tile.n / 2;
    if (!is_rs()) return subtile / subtiles_across() * mma_values + first_column(subtile) / 2 + i;
    return i / 8 * mma_values + subtile * 8 + (i & 4) + 2 * row_bit(i) + column_bit(i);
  }

  /// The number of a subtile's first values that also belong to the previous subtile.
  [[nodiscard]] constexpr int overlap(int subtile) const {
    return is_rs() ? 0 : (subtile % subtiles_across() * subtile_n() - first_column(subtile)) / 2;
  }

  /// A subtile's corner, relative to the corner of the warpgroup's part of the tile.
  [[nodiscard]] constexpr Position corner(const Lane& lane, int subtile) const {
    if (is_rs()) return position(lane.warp * kWarpSize, subtile * 16);
    return position(subtile / subtiles_across() * kWgmmaM + lane.warp / tile.store_warps() * 16, first_column(subtile));
  }

  /// Value `i`'s place within its subtile.
  [[nodiscard]] constexpr Position place(const Lane& lane, int i) const {
    if (!is_rs()) return position(warp_row(lane) + lane.group + 8 * (i / 2 % 2), i / 4 * 8 + 2 * lane.pair + i % 2);
    return position(lane.interleaved_row(i / 8) + row_bit(i), (i & 4) * 2 + 2 * lane.pair + column_bit(i));
  }

  /// The warp's first row among its store group's, in the kernel's orientation.
  [[nodiscard]] constexpr int warp_row(const Lane& lane) const { return lane.warp % tile.store_warps() * 16; }

  [[nodiscard]] constexpr bool is_rs() const { return tile.mma_mode == MmaMode::RS; }

  // A subtile of an SS tile, along the tile's columns.
  [[nodiscard]] constexpr int subtile_n() const { return 2 * tile.subtile_values(dtype); }
  [[nodiscard]] constexpr int subtiles_across() const { return ceil_div(tile.n, subtile_n()); }
  [[nodiscard]] constexpr int first_column(int subtile) const {
    const int across = subtile % subtiles_across();
    return across == subtiles_across() - 1 ? tile.n - subtile_n() : across * subtile_n();
  }

  // Which of the thread's two rows and two columns, in the kernel's orientation, value i of an RS tile has.
  [[nodiscard]] constexpr int row_bit(int i) const { return swapped ? i % 2 : i / 2 % 2; }
  [[nodiscard]] constexpr int column_bit(int i) const { return swapped ? i / 2 % 2 : i % 2; }
};

}  // namespace fusekit::gemm

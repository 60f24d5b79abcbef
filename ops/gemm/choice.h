// The engine's kernels as the cost model and the user see them: a tile, and what a cluster of blocks shares.
#pragma once

#include <string>
#include <vector>

#include "gemm/tiles.h"

namespace fusekit {

inline constexpr int kMaxCluster = 8;

struct GemmChoice {
  int tile_index = 0;  ///< into kTiles
  int cluster_m = 1;   ///< blocks above one another, each of which loads a part of their common B tile for all
  int cluster_n = 1;   ///< blocks side by side, which do so with their A tile
  int split = 1;       ///< blocks or teams that share K, and add their sums through distributed shared memory

  [[nodiscard]] constexpr const Tile& tile() const { return kTiles.at(tile_index); }
  /// The number of blocks that fill their stages together: 1, 2, 4 or 8.
  [[nodiscard]] constexpr int team() const { return cluster_m * cluster_n; }
  [[nodiscard]] constexpr int cluster() const { return team() * split; }
  [[nodiscard]] constexpr bool multicasts() const { return team() > 1; }

  /// Such as "128x192_pingpong_2x1" or "128x64_split4".
  [[nodiscard]] std::string name() const;
};

/// The clusters that each tile comes with, in the order of their splits.
inline constexpr std::array<GemmChoice, 24> kClusters = {{
    {0, 1, 1, 1}, {0, 2, 1, 1}, {0, 1, 2, 1}, {0, 4, 1, 1}, {0, 1, 4, 1}, {0, 2, 2, 1}, {0, 4, 2, 1}, {0, 2, 4, 1},  //
    {0, 1, 1, 2}, {0, 2, 1, 2}, {0, 1, 2, 2}, {0, 4, 1, 2}, {0, 1, 4, 2}, {0, 2, 2, 2},                              //
    {0, 1, 1, 3}, {0, 2, 1, 3}, {0, 1, 2, 3},                                                                        //
    {0, 1, 1, 4}, {0, 2, 1, 4}, {0, 1, 2, 4},                                                                        //
    {0, 1, 1, 5}, {0, 1, 1, 6}, {0, 1, 1, 7}, {0, 1, 1, 8},
}};

const std::vector<GemmChoice>& all_gemm_choices();

/// What ForceGemmKernel has set: an index into `all_gemm_choices`, or one of these two.
inline constexpr int kAutomaticChoice = -1;
inline constexpr int kFallbackChoice = -2;
int forced_gemm_choice();

/// Returns what was set before.
int force_gemm_choice(int choice);

}  // namespace fusekit

// The engine's kernels as the cost model and the user see them: a tile, and what a cluster of blocks shares.
#pragma once

#include <string>
#include <vector>

#include "gemm/tiles.h"

namespace fusekit {

inline constexpr int kMaxCluster = 8;
inline constexpr std::array kSplits = {2, 3, 4, 6, kMaxCluster};

/// At most one of `cluster_m`, `cluster_n` and `split` is above 1.
struct GemmChoice {
  int tile_index = 0;  ///< into kTiles
  int cluster_m = 1;   ///< 2: blocks above one another each load half of their common B tile, for both
  int cluster_n = 1;   ///< 2: blocks side by side do so with their A tile
  int split = 1;       ///< blocks that share one tile's K, and add their sums through distributed shared memory

  [[nodiscard]] constexpr const Tile& tile() const { return kTiles.at(tile_index); }
  [[nodiscard]] constexpr int cluster() const { return cluster_m * cluster_n * split; }
  [[nodiscard]] constexpr bool multicasts() const { return cluster_m * cluster_n > 1; }

  /// Such as "128x192_pingpong_2x1" or "128x64_split4".
  [[nodiscard]] std::string name() const;
};

const std::vector<GemmChoice>& all_gemm_choices();

/// What ForceGemmKernel has set: an index into `all_gemm_choices`, or one of these two.
inline constexpr int kAutomaticChoice = -1;
inline constexpr int kFallbackChoice = -2;
int forced_gemm_choice();

/// Returns what was set before.
int force_gemm_choice(int choice);

}  // namespace fusekit

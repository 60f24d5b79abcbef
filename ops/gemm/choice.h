// The Hopper kernels as the cost model and the user see them: a tile, and what a cluster of CTAs shares.
#pragma once

#include <string>
#include <vector>

#include "gemm/tiles.h"

namespace fusekit {

inline constexpr int kMaxCluster = 8;
/// The limit on split-K through a workspace, and the slices that the second kernel loads at once.
inline constexpr int kMaxSlices = 33;
inline constexpr int kSlicesInFlight = 8;

struct GemmChoice {
  int tile_index = 0;      ///< into kTiles
  int cluster_m = 1;       ///< CTAs above one another, which multicast their common B tile
  int cluster_n = 1;       ///< CTAs side by side, which multicast their common A tile
  int split = 1;           ///< CTAs or multicast groups that split K, and reduce through distributed shared memory
  bool workspace = false;  ///< as many clusters as fit the device split K, and a second kernel reduces

  [[nodiscard]] constexpr const Tile& tile() const { return kTiles.at(tile_index); }
  /// The CTAs of a multicast group, which fill their stages together: 1, 2, 4 or 8.
  [[nodiscard]] constexpr int multicast_size() const { return cluster_m * cluster_n; }
  [[nodiscard]] constexpr int cluster() const { return multicast_size() * split; }
  [[nodiscard]] constexpr bool multicasts() const { return multicast_size() > 1; }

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

/// The clusters of a tile that splits K through a workspace.
inline constexpr std::array<GemmChoice, 8> kWorkspaceClusters = {{{0, 1, 1, 1, true},
                                                                  {0, 2, 1, 1, true},
                                                                  {0, 1, 2, 1, true},
                                                                  {0, 2, 2, 1, true},
                                                                  {0, 4, 1, 1, true},
                                                                  {0, 1, 4, 1, true},
                                                                  {0, 4, 2, 1, true},
                                                                  {0, 2, 4, 1, true}}};

const std::vector<GemmChoice>& all_gemm_choices();

/// What ForceGemmKernel has set: an index into `all_gemm_choices`, kAutomaticChoice or kFallbackChoice.
inline constexpr int kAutomaticChoice = -1;
inline constexpr int kFallbackChoice = -2;
int forced_gemm_choice();

/// Sets the forced choice, and returns the previous choice.
int force_gemm_choice(int choice);

}  // namespace fusekit

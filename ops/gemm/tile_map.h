// Which CTA computes which tile. The functions are constexpr, to run in the kernel and, for tests, on the CPU.
//
// TMA takes longer to fill a line with zeros than to load a line. So by default the last tiles move back inside the
// output, where they overlap their neighbours and store the same bits; a cluster's surplus CTAs repeat a whole tile.
// A GEMM that `needs_one_owner` keeps every tile in its place, and TMA clips what lies outside.
#pragma once

#include <algorithm>

#include "gemm/plan.h"

namespace fusekit::gemm {

/// value / divisor, for a `divisor` of 1, 2, 4 or 8.
constexpr int divided(int value, int divisor) { return value >> std::min(divisor >> 1, 3); }

/// A CTA's place in its cluster. The CTAs of a multicast group have neighbouring ranks, and the groups split K.
struct Rank {
  constexpr Rank(const GemmChoice& choice, int rank)
      : in_multicast_group(rank & (choice.multicast_size() - 1)),
        multicast_group_start(rank - in_multicast_group),
        m(rank & (choice.cluster_m - 1)),
        n(divided(in_multicast_group, choice.cluster_m)),
        k(divided(rank, choice.multicast_size())) {}

  /// The multicast mask of A: a bit for each CTA that has the same A tile as this CTA.
  [[nodiscard]] constexpr uint16_t same_a(const GemmChoice& choice) const {
    const int every_mth = choice.cluster_m == 1 ? 0xff : choice.cluster_m == 2 ? 0x55 : 0x11;
    return (every_mth & ((1 << choice.multicast_size()) - 1)) << (multicast_group_start + m);
  }

  /// The multicast mask of B.
  [[nodiscard]] constexpr uint16_t same_b(const GemmChoice& choice) const {
    return ((1 << choice.cluster_m) - 1) << (multicast_group_start + in_multicast_group - m);
  }

  int in_multicast_group;
  int multicast_group_start;  ///< the rank of the multicast group's first CTA
  int m, n, k;
};

/// A tile's first row and column, in the kernel's orientation.
struct Origin {
  int m;
  int n;
};

/// The order of the clusters' tiles: down the columns of one raster group after another. The tiles in flight then form
/// a rough square, which needs the fewest operand bytes from memory. `Divmod` is like cutlass::FastDivmod.
template <typename Divmod>
struct Raster {
  Raster() = default;
  explicit Raster(const GemmPlan& plan)
      : tiles(plan.cluster_tiles_m * plan.cluster_tiles_n),
        full_groups(plan.cluster_tiles_m / plan.raster_group_m),
        group_tiles(plan.raster_group_m * plan.cluster_tiles_n),
        group_m(plan.raster_group_m),
        last_group_m(std::max(1, plan.cluster_tiles_m % plan.raster_group_m)) {}

  /// The origin of the part of cluster tile number `number` that the CTA of `rank` computes.
  [[nodiscard]] constexpr Origin origin(int number, const Rank& rank, const GemmPlan& plan, int tile_m,
                                        int tile_n) const {
    int group = 0;
    int within = 0;
    Origin at{};
    group_tiles(group, within, number);
    (group == full_groups ? last_group_m : group_m)(at.n, at.m, within);
    at.m += group * group_m.divisor;
    return origin_of(at, rank, plan, tile_m, tile_n);
  }

  /// `origin`, in an output that has only the first `live_tiles_m` rows of cluster tiles.
  [[nodiscard]] constexpr Origin live_origin(int number, int live_tiles_m, const Rank& rank, const GemmPlan& plan,
                                             int tile_m, int tile_n) const {
    int group = 0;
    int within = 0;
    group_tiles(group, within, number);
    const int first = group * group_m.divisor;
    const int height = std::max(1, std::min(live_tiles_m - first, int{group_m.divisor}));
    return origin_of({first + within % height, within / height}, rank, plan, tile_m, tile_n);
  }

  /// `at` counts cluster tiles.
  static constexpr Origin origin_of(Origin at, const Rank& rank, const GemmPlan& plan, int tile_m, int tile_n) {
    return {std::min((at.m * plan.choice.cluster_m + rank.m) * tile_m, int{plan.last_tile_m}),
            std::min((at.n * plan.choice.cluster_n + rank.n) * tile_n, int{plan.last_tile_n})};
  }

  int tiles;
  int full_groups;
  Divmod group_tiles, group_m, last_group_m;
};

}  // namespace fusekit::gemm

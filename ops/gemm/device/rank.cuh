// A block's place in its cluster. The blocks of a team have neighbouring ranks, and the teams follow along K.
#pragma once

#include <cute/arch/cluster_sm90.hpp>

#include "gemm/device/config.cuh"

namespace fusekit::gemm {

/// For a `divisor` of 1, 2, 4 or 8.
__device__ inline int divided(int value, int divisor) { return value >> min(divisor >> 1, 3); }

struct Rank {
  __device__ explicit Rank(const GemmChoice& choice) {
    const int rank = cute::block_rank_in_cluster();
    in_team = rank & (choice.team() - 1);
    team_start = rank - in_team;
    m = rank & (choice.cluster_m - 1);
    n = divided(in_team, choice.cluster_m);
    k = divided(rank, choice.team());
  }

  /// A bit for each block of the team that has the same A tile, or the same B tile.
  __device__ uint16_t same_a(const GemmChoice& choice) const {
    const int every_mth = choice.cluster_m == 1 ? 0xff : choice.cluster_m == 2 ? 0x55 : 0x11;
    return (every_mth & ((1 << choice.team()) - 1)) << (team_start + m);
  }
  __device__ uint16_t same_b(const GemmChoice& choice) const {
    return ((1 << choice.cluster_m) - 1) << (team_start + in_team - m);
  }

  int m, n, k;
  int in_team;
  int team_start;  ///< the rank of the team's first block
};

}  // namespace fusekit::gemm

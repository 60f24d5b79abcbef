// A block's place in its cluster. The blocks of a team have neighbouring ranks, and the teams follow along K.
#pragma once

#include <cute/arch/cluster_sm90.hpp>

#include "gemm/device/config.cuh"

namespace fusekit::gemm {

/// For a `divisor` of 1, 2 or 4.
__device__ inline int divided(int value, int divisor) { return value >> (divisor >> 1); }

struct Rank {
  __device__ explicit Rank(const GemmChoice& choice) {
    const int rank = cute::block_rank_in_cluster();
    in_team = rank & (choice.team() - 1);
    team_start = rank - in_team;
    m = rank & (choice.cluster_m - 1);
    n = rank & (choice.cluster_n - 1);
    k = divided(rank, choice.team());
  }

  int m, n, k;
  int in_team;
  int team_start;  ///< the rank of the team's first block
};

}  // namespace fusekit::gemm

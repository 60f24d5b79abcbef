// A CTA's place in its cluster. The CTAs of a multicast group have neighbouring ranks, and the groups split K.
#pragma once

#include <cute/arch/cluster_sm90.hpp>

#include "gemm/device/config.cuh"

namespace fusekit::gemm {

/// value / divisor, for a `divisor` of 1, 2, 4 or 8.
__device__ inline int divided(int value, int divisor) { return value >> min(divisor >> 1, 3); }

struct Rank {
  __device__ explicit Rank(const GemmChoice& choice) {
    const int rank = cute::block_rank_in_cluster();
    in_multicast_group = rank & (choice.multicast_size() - 1);
    multicast_group_start = rank - in_multicast_group;
    m = rank & (choice.cluster_m - 1);
    n = divided(in_multicast_group, choice.cluster_m);
    k = divided(rank, choice.multicast_size());
  }

  /// The multicast masks: a bit for each CTA that has the same A tile as this CTA, or the same B tile.
  __device__ uint16_t same_a(const GemmChoice& choice) const {
    const int every_mth = choice.cluster_m == 1 ? 0xff : choice.cluster_m == 2 ? 0x55 : 0x11;
    return (every_mth & ((1 << choice.multicast_size()) - 1)) << (multicast_group_start + m);
  }
  __device__ uint16_t same_b(const GemmChoice& choice) const {
    return ((1 << choice.cluster_m) - 1) << (multicast_group_start + in_multicast_group - m);
  }

  int m, n, k;
  int in_multicast_group;
  int multicast_group_start;  ///< the rank of the multicast group's first CTA
};

}  // namespace fusekit::gemm

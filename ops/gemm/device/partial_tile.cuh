// Split-K through a workspace: a CTA leaves its accumulators in global memory, and a second kernel adds up the slices
// and applies the epilogue. Unlike a split within a cluster, this split leaves the whole cluster to multicast.
#pragma once

#include "gemm/device/staging.cuh"

namespace fusekit::gemm {

/// The slice of K is blockIdx.y. Four lanes store one 32-byte sector.
template <typename E>
__device__ void store_partial_tile(const typename E::Accumulators& acc, const KernelParams& params,
                                   const Staging<E>& staging) {
  const Partials& partials = params.partials;
  const auto rows = static_cast<int>(params.problem.m());
  const auto pitch = static_cast<int>(partials.pitch);
  float* const slice = partials.data + blockIdx.y * partials.slice_stride;
#pragma unroll
  for (int subtile = 0; subtile < E::kSubtiles; ++subtile) {
#pragma unroll
    for (int i = 0; i < E::kSubtileValues; i += 2) {
      const Position at = staging.corner_of(subtile) + staging.fragment.place(i);
      if (i < E::map().overlap(subtile) || at.row >= rows || at.column >= pitch) continue;
      *reinterpret_cast<float2*>(slice + (at.row * pitch + at.column)) = {acc[E::map().index(subtile, i)],
                                                                          acc[E::map().index(subtile, i + 1)]};
    }
  }
}

}  // namespace fusekit::gemm

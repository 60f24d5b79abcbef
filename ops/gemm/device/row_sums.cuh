// The sums of A's rows, taken from the stages while the tensor cores multiply those stages. In wgrad, A is the output's
// gradient, transposed, so the row sums are the bias's gradient without a pass over memory.
//
// The CTAs along N all load the same A, and share the work: in each CTA, a few warps sum the 16 rows that they have in
// one MMA-M iteration. More rows would take a warp so long that the tensor cores ran dry.
#pragma once

#include "gemm/device/fragment.cuh"

namespace fusekit::gemm {

template <typename C>
class RowSums {
 public:
  using T = typename C::T;
  using Part = Packed<T, C::kK / 2>;  ///< a thread's share of a k-tile

  /// `first_row` is the warpgroup's first row within the tile.
  __device__ RowSums(const KernelParams& params, Origin origin, int first_row) : problem_(params.problem) {
    const int ctas = C::kSumsRows ? params.plan.row_sum_ctas : 0;
#pragma unroll
    for (int i = 0; i < C::kMmaM; ++i) {
      const int mma_m = first_row / kWgmmaM + i;
      const int column = (mma_m * kWarpgroupWarps + (lane_.warp + mma_m) % kWarpgroupWarps) & (ctas - 1);
      if (ctas > 0 && column == ceil_div(origin.n, C::kN)) mma_m_ = mma_m;
    }
  }

  /// Whether this warp has rows to sum.
  __device__ bool any() const { return mma_m_ >= 0; }

  /// Shared memory is slow while wgmma reads it, so issue the k-tile's wgmmas between `load` and `add`.
  __device__ void load(const std::byte* stage, Part& part) const {
    const int k = lane_.index / 16 * 8 + lane_.index % 8;
    const int offset = swizzled<kTileKBytes>(k * kTileKBytes + (2 * lane_.warp + lane_.index / 8 % 2) * kVectorBytes);
#pragma unroll
    for (int i = 0; i < Part::kWords; i += 4) {
      const auto* source =
          reinterpret_cast<const cute::uint128_t*>(stage + (mma_m_ * C::kK + 4 * i) * kTileKBytes + offset);
      cute::SM75_U16x8_LDSM_T::copy(*source, part.words[i], part.words[i + 1], part.words[i + 2], part.words[i + 3]);
    }
  }

  __device__ void add(const Part& part) {
    const auto terms = unpack(part);
#pragma unroll
    for (int i = 0; i < terms.size(); ++i) values[i % 4] += terms[i];
  }

  __device__ void store(Origin origin) const {
    float sum = lane_.pair < 2 ? values[0] + values[1] : values[2] + values[3];
    sum += __shfl_xor_sync(~0U, lane_.pair < 2 ? values[2] + values[3] : values[0] + values[1], 2);
    sum += __shfl_xor_sync(~0U, sum, 1);
    const int row = origin.m + mma_m_ * kWgmmaM + lane_.warp * 16 + lane_.pair * 4 + lane_.group;
    if (lane_.pair % 2 == 0 && row < problem_.m()) static_cast<T*>(problem_.a_row_sums)[row] = sum;
  }

  Floats<4> values{};  ///< two partial sums of each of the thread's two rows

 private:
  const GemmProblem& problem_;
  const Lane lane_ = this_lane();
  int mma_m_ = -1;  ///< the tile's MMA-M iteration whose rows this warp sums, if any
};

}  // namespace fusekit::gemm

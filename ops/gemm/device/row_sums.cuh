// The sums of A's rows, taken from the stages while the tensor cores multiply them. In a weight's gradient A is the
// output's gradient, transposed, so these are the bias's gradient without a pass over memory.
//
// The tiles of a row all load the same A, so they share the work: in each, a few warps sum the 16 rows that they have
// in one band. More than that would take a warp so long that the tensor cores ran dry.
#pragma once

#include "gemm/device/fragment.cuh"

namespace fusekit::gemm {

template <typename C>
class RowSums {
 public:
  using T = typename C::T;
  using Part = Packed<T, C::kK / 2>;  ///< a thread's share of a step

  /// `first_row` is the warpgroup's, within the tile.
  __device__ RowSums(const KernelParams& params, Origin origin, int first_row) : problem_(params.problem) {
    const int sharers = C::kTile.sums_rows(C::kDType) ? params.plan.row_sum_sharers : 0;
#pragma unroll
    for (int i = 0; i < C::kBands; ++i) {
      const int band = first_row / kWgmmaM + i;
      const int column = (band * kWarpgroupWarps + (lane_.warp + band) % kWarpgroupWarps) & (sharers - 1);
      if (sharers > 0 && column == ceil_div(origin.n, C::kN)) band_ = band;
    }
  }

  /// Whether this warp has rows to sum.
  __device__ bool any() const { return band_ >= 0; }

  /// Shared memory is slow while wgmma reads it, so the step's instructions should be issued between this and `add`.
  __device__ void load(const std::byte* stage, Part& part) const {
    const int k = lane_.index / 16 * 8 + lane_.index % 8;
    const int offset = swizzled<kStepBytes>(k * kStepBytes + (2 * lane_.warp + lane_.index / 8 % 2) * kVectorBytes);
#pragma unroll
    for (int i = 0; i < Part::kWords; i += 4) {
      const auto* source =
          reinterpret_cast<const cute::uint128_t*>(stage + (band_ * C::kK + 4 * i) * kStepBytes + offset);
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
    const int row = origin.m + band_ * kWgmmaM + lane_.warp * 16 + lane_.pair * 4 + lane_.group;
    if (lane_.pair % 2 == 0 && row < problem_.m()) static_cast<T*>(problem_.a_row_sums)[row] = sum;
  }

  Floats<4> values{};  ///< two partial sums of each of the thread's two rows

 private:
  const GemmProblem& problem_;
  const Lane lane_;
  int band_ = -1;  ///< of the tile
};

}  // namespace fusekit::gemm

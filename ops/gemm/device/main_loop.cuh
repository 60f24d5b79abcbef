// A consumer warpgroup's loop over K. One batch of wgmma is always in flight while the next is issued.
#pragma once

#include "gemm/device/fragment.cuh"
#include "gemm/device/row_sums.cuh"
#include "gemm/device/shared_memory.cuh"
#include "gemm/device/wgmma.cuh"

namespace fusekit::gemm {

template <typename C>
class MainLoop {
 public:
  using Accumulators = typename C::Accumulators;

  /// `first_row` is the warpgroup's, within the tile.
  __device__ MainLoop(StageReader<C>& reader, RowSums<C>& row_sums, int first_row, int steps)
      : reader_(reader), row_sums_(row_sums), first_row_(first_row), steps_(steps) {}

  /// Calls `issued(step)` as soon as the tensor cores have been given a step's work.
  template <typename Callback>
  __device__ void run(Accumulators& sums, const GemmLayout& layout, Callback&& issued) {
    // The first instruction overwrites the sums. Left undefined, they would be defined among the instructions, and
    // ptxas would then run those one at a time.
#pragma unroll
    for (float& sum : sums) asm volatile("" : "=f"(sum));
    __builtin_assume(steps_ > 0);
    if constexpr (C::kFromRegisters) {
      through_registers(sums, issued);
    } else if constexpr (C::kDType == DType::Float) {
      from_shared_memory<true, true>(sums, issued);
    } else if constexpr (C::kTile.needs_k_major_b()) {
      layout.a_k_major ? from_shared_memory<true, true>(sums, issued) : from_shared_memory<false, true>(sums, issued);
    } else if (layout.a_k_major) {
      layout.b_k_major ? from_shared_memory<true, true>(sums, issued) : from_shared_memory<true, false>(sums, issued);
    } else {
      layout.b_k_major ? from_shared_memory<false, true>(sums, issued) : from_shared_memory<false, false>(sums, issued);
    }
  }

 private:
  template <bool kAKMajor, bool kBKMajor, typename Callback>
  __device__ void from_shared_memory(Accumulators& sums, Callback& issued) {
    const Descriptor<C, C::kM, kAKMajor> a(reader_.data(0) + first_row_ * kStepBytes);
    const Descriptor<C, C::kN, kBKMajor> b(reader_.data(0) + C::kM * kStepBytes);
    int previous = 0;
#pragma unroll 1
    for (int step = 0; step < steps_; ++step) {
      const int stage = reader_.acquire();
      const bool sums_rows = !kAKMajor && row_sums_.any();
      typename RowSums<C>::Part rows;
      if (sums_rows) row_sums_.load(reader_.data(stage), rows);
      cute::warpgroup_arrive();
#pragma unroll
      for (int slice = 0; slice < kSlicesPerStep; ++slice) {
#pragma unroll
        for (int band = 0; band < C::kBands; ++band) {
          wgmma<C, SharedMemoryInstruction<C, kAKMajor, kBKMajor>>(
              sums, band, step > 0 || slice > 0, a.at(stage, slice, band * kWgmmaM), b.at(stage, slice));
        }
      }
      cute::warpgroup_commit_batch();
      if (sums_rows) row_sums_.add(rows);
      cute::warpgroup_wait<1>();
      if (step > 0) reader_.release(previous);
      previous = stage;
      issued(step);
    }
    drain(sums, previous);
  }

  /// A warp reads its own slab of A, 32 wide, into two sets of registers that take turns.
  template <typename Callback>
  __device__ void through_registers(Accumulators& sums, Callback& issued) {
    static_assert(C::kBands == 2);
    const Descriptor<C, C::kN, true> b(reader_.data(0) + C::kM * kStepBytes);
    const Lane lane;
    const int slab = (first_row_ + lane.warp * kWarpSize) * kStepBytes;
    const auto read_pair = [&](int stage, int band, int k) {
      const int in_group = swizzled<kStepBytes>((k % 8 + lane.pair) * kStepBytes + interleaved_row(lane, band) * 4);
      return *reinterpret_cast<const uint2*>(reader_.data(stage) + slab + k / 8 * 8 * kStepBytes + in_group);
    };
    int previous = 0;
#pragma unroll 1
    for (int step = 0; step < steps_; ++step) {
      const int stage = reader_.acquire();
#pragma unroll
      for (int first = 0; first < kSlicesPerStep; first += 2) {
        uint2 a[2][2][2];
#pragma unroll
        for (int i = 0; i < 8; ++i)
          a[i / 4][i / 2 % 2][i % 2] = read_pair(stage, i / 2 % 2, (first + i / 4) * 8 + i % 2 * 4);
        cute::warpgroup_arrive();
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const uint2(&pairs)[2] = a[i / 2][i % 2];
          const int slice = first + i / 2;
          wgmma<C, typename Instructions<C::kN>::Tf32FromRegisters>(
              sums, i % 2, step > 0 || slice > 0, pairs[0].x, pairs[0].y, pairs[1].x, pairs[1].y, b.at(stage, slice));
        }
        cute::warpgroup_commit_batch();
        cute::warpgroup_wait<1>();
        if (first == 0 && step > 0) reader_.release(previous);
      }
      previous = stage;
      issued(step);
    }
    drain(sums, previous);
  }

  __device__ void drain(Accumulators& sums, int last_stage) {
    cute::warpgroup_wait<0>();
    reader_.release(last_stage);
    // The compiler does not know that the wait is what makes the sums valid.
#pragma unroll
    for (float& sum : sums) cute::warpgroup_fence_operand(sum);
  }

  StageReader<C>& reader_;
  RowSums<C>& row_sums_;
  const int first_row_;
  const int steps_;
};

}  // namespace fusekit::gemm

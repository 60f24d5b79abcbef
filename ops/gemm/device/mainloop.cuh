// A consumer warpgroup's loop over K. One batch of wgmma is always in flight while the next is issued.
#pragma once

#include "gemm/device/fragment.cuh"
#include "gemm/device/realigner.cuh"
#include "gemm/device/row_sums.cuh"
#include "gemm/device/shared_memory.cuh"
#include "gemm/device/wgmma.cuh"

namespace fusekit::gemm {

template <typename C>
class Mainloop {
 public:
  using Accumulators = typename C::Accumulators;

  /// `first_row` is the warpgroup's first row within the tile. `first_event` must be less than `k_tiles`.
  __device__ Mainloop(StageReader<C>& reader, const Realigner<C>& realigner, RowSums<C>& row_sums, int first_row,
                      int k_tiles, int first_event)
      : reader_(reader),
        realigner_(realigner),
        row_sums_(row_sums),
        first_row_(first_row),
        k_tiles_(k_tiles),
        first_event_(first_event) {}

  /// Calls `issued(k_tile)` as soon as the tensor cores have been given a k-tile's work. It may skip the k-tiles
  /// between the first and `first_event`.
  template <typename Callback>
  __device__ void run(Accumulators& acc, const GemmLayout& layout, Callback&& issued) {
    // The first wgmma overwrites the accumulators. Left undefined, the accumulators would be defined among the wgmmas,
    // and ptxas would then serialise the wgmmas.
#pragma unroll
    for (float& value : acc) ptx::define_register(value);
    __builtin_assume(k_tiles_ > 0);
    if constexpr (C::kRS) {
      through_registers(acc, issued);
    } else if constexpr (C::kDType == DType::Float) {
      from_shared_memory<true, true>(acc, issued);
    } else if constexpr (C::kTile.needs_k_major_b()) {
      layout.a_k_major ? from_shared_memory<true, true>(acc, issued) : from_shared_memory<false, true>(acc, issued);
    } else if (layout.a_k_major) {
      layout.b_k_major ? from_shared_memory<true, true>(acc, issued) : from_shared_memory<true, false>(acc, issued);
    } else {
      layout.b_k_major ? from_shared_memory<false, true>(acc, issued) : from_shared_memory<false, false>(acc, issued);
    }
  }

 private:
  template <bool kAKMajor, bool kBKMajor, typename Callback>
  __device__ void from_shared_memory(Accumulators& acc, Callback& issued) {
    const Descriptor<C, C::kM, kAKMajor> a(reader_.data(0) + first_row_ * kTileKBytes);
    const Descriptor<C, C::kN, kBKMajor> b(reader_.data(0) + C::kM * kTileKBytes);
    for_each_k_tile(acc, issued, [&](int k_tile, int stage, auto retire_previous) {
      realigner_.apply(reader_.data(stage));
      const bool sums_rows = !kAKMajor && row_sums_.any();
      typename RowSums<C>::Part rows;
      if (sums_rows) row_sums_.load(reader_.data(stage), rows);
      cute::warpgroup_arrive();
#pragma unroll
      for (int k_block = 0; k_block < kKBlocks; ++k_block) {
#pragma unroll
        for (int mma_m = 0; mma_m < C::kMmaM; ++mma_m) {
          wgmma<C, SharedMemoryInstruction<C, kAKMajor, kBKMajor>>(acc, mma_m, k_tile > 0 || k_block > 0,
                                                                   a.at(stage, k_block, mma_m * C::kMmaMStride),
                                                                   b.at(stage, k_block));
        }
      }
      cute::warpgroup_commit_batch();
      if (sums_rows) row_sums_.add(rows);
      retire_previous();
    });
  }

  /// The RS mainloop: a warp reads its own swizzle atom of A, 32 wide, into two sets of registers that take turns.
  template <typename Callback>
  __device__ void through_registers(Accumulators& acc, Callback& issued) {
    static_assert(C::kMmaM == 2);
    const Descriptor<C, C::kN, true> b(reader_.data(0) + C::kM * kTileKBytes);
    const Lane lane = this_lane();
    const int atom = (first_row_ + lane.warp * kWarpSize) * kTileKBytes;
    const auto read_pair = [&](int stage, int mma_m, int k) {
      const int in_group = swizzled<kTileKBytes>((k % 8 + lane.pair) * kTileKBytes + lane.interleaved_row(mma_m) * 4);
      return *reinterpret_cast<const uint2*>(reader_.data(stage) + atom + k / 8 * 8 * kTileKBytes + in_group);
    };
    for_each_k_tile(acc, issued, [&](int k_tile, int stage, auto retire_previous) {
#pragma unroll
      for (int first = 0; first < kKBlocks; first += 2) {
        uint2 a[2][2][2];
#pragma unroll
        for (int i = 0; i < 8; ++i)
          a[i / 4][i / 2 % 2][i % 2] = read_pair(stage, i / 2 % 2, (first + i / 4) * 8 + i % 2 * 4);
        cute::warpgroup_arrive();
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const uint2(&pairs)[2] = a[i / 2][i % 2];
          const int k_block = first + i / 2;
          wgmma<C, typename Instructions<C::kN>::Tf32FromRegisters>(acc, i % 2, k_tile > 0 || k_block > 0, pairs[0].x,
                                                                    pairs[0].y, pairs[1].x, pairs[1].y,
                                                                    b.at(stage, k_block));
        }
        cute::warpgroup_commit_batch();
        first == 0 ? retire_previous() : cute::warpgroup_wait<1>();
      }
    });
  }

  /// `multiply` issues a k-tile's wgmmas, and calls its last argument after their first batch.
  ///
  /// On a small tile, a warp's own instructions set the pace. So the inner loop runs only while stages are full, and
  /// leaves the branches for a wait and for `issued` to the outer loop.
  template <typename Callback, typename Multiply>
  __device__ void for_each_k_tile(Accumulators& acc, Callback& issued, Multiply multiply) {
    int previous = 0;
#pragma unroll 1
    for (int k_tile = 0, stop = 1; k_tile < k_tiles_; stop = max(k_tile, first_event_) + 1) {
      reader_.wait_for_next();
      bool full = false;
#pragma unroll 1
      do {
        const int stage = reader_.take_next();
        multiply(k_tile, stage, [&] {
          full = reader_.next_is_full();
          cute::warpgroup_wait<1>();
          if (k_tile > 0) reader_.release(previous);
        });
        previous = stage;
      } while (++k_tile < stop && full);
      issued(k_tile - 1);
    }
    cute::warpgroup_wait<0>();
    reader_.release(previous);
    // The compiler does not know that the wait is what makes the accumulators valid.
#pragma unroll
    for (float& value : acc) cute::warpgroup_fence_operand(value);
  }

  StageReader<C>& reader_;
  const Realigner<C> realigner_;
  RowSums<C>& row_sums_;
  const int first_row_;
  const int k_tiles_;
  const int first_event_;
};

}  // namespace fusekit::gemm

// The addend of one crew: fetched while the main loop runs, and added to the sums after it.
#pragma once

#include "gemm/device/producer.cuh"
#include "gemm/device/staging.cuh"
#include "gemm/device/wgmma.cuh"

namespace fusekit::gemm {

template <typename C>
class Addend {
 public:
  using Accumulators = typename C::Accumulators;
  __device__ Addend(const KernelParams& params, SharedMemory<C>& shared, const Staging<C>& staging, bool owns_sums)
      : params_(params),
        staging_(staging),
        bias_row_(shared.bias[staging.warp / kWarpgroupWarps]),
        full_(shared.addend_full[staging.crew()]),
        owns_sums_(owns_sums) {
    if (kind() == AddendKind::Tiled && staging.leads()) {
#pragma unroll
      for (int slot = 0; slot < min(C::kPieces, kMaxSlots); ++slot) full_[slot].init(1);
      cutlass::arch::fence_barrier_init();
    }
    staging.sync();
  }

  /// Before a tile's main loop.
  __device__ void begin() {
    requested_ = 0;
    next_step_ = kNever;
    if (kind() == AddendKind::Bias) {
      // All else that a consumer does to global memory comes after a stage, and so after the producers' wait.
      if (!params_.independent) ptx::wait_for_prior_kernel();
      next_step_ = 0;
#pragma unroll
      for (int i = 0; i < kBiasValues; ++i) {
        const int column = staging_.corner.column + i * kWarpgroupThreads + threadIdx.x % kWarpgroupThreads;
        if (column < params_.problem.n()) bias_[i] = element<T>(params_.problem.addend, {0, column});
      }
    } else if (kind() == AddendKind::Tiled && owns_sums_) {
      next_step_ = params_.order.addend_step;
    }
  }

  /// While the tensor cores work on `step`. A tiled addend comes a piece at a time: in one burst, it would hold up
  /// the operands for longer than the pipeline lasts.
  __device__ void during(int step) {
    if (step != next_step_) return;
    kind() == AddendKind::Bias ? share_bias() : request_next();
    next_step_ = kind() == AddendKind::Bias || requested_ == C::kPieces ? kNever : step + 1;
  }

  __device__ void add_to(Accumulators& sums) {
    if (kind() == AddendKind::Bias) {
      add_bias(sums);
    } else if (kind() == AddendKind::Tiled) {
      add_tiled(sums);
    } else if (C::kTile.moves_elements() && kind() == AddendKind::Strided) {
      add_strided(sums);
    }
  }

 private:
  using T = typename C::T;

  static constexpr int kNever = -1;
  static constexpr int kBiasValues = ceil_div(C::kSwapped ? C::kWarpgroupM : C::kN, kWarpgroupThreads);

  __device__ AddendKind kind() const { return params_.plan.layout.addend; }

  __device__ void share_bias() const {
    const int barrier = kWarpgroupBarrier + staging_.warp / kWarpgroupWarps;
    cutlass::arch::NamedBarrier::sync(kWarpgroupThreads, barrier);  // nobody still reads the last tile's
#pragma unroll
    for (int i = 0; i < kBiasValues; ++i) {
      bias_row_[i * kWarpgroupThreads + threadIdx.x % kWarpgroupThreads] = static_cast<float>(bias_[i]);
    }
    cutlass::arch::NamedBarrier::sync(kWarpgroupThreads, barrier);
  }

  __device__ void add_bias(Accumulators& sums) const {
    const Fragment<C>& fragment = staging_.fragment;
#pragma unroll
    for (int piece = 0; piece < C::kPieces; ++piece) {
#pragma unroll
      for (int i = 0; i < C::kPieceValues; i += 2) {
        if (i < Fragment<C>::overlap(piece)) continue;
        const float* const first = bias_row_ + (fragment.corner(piece) + fragment.place(i)).column;
        const float2 pair = C::kTile.swaps ? float2{*first, *first} : *reinterpret_cast<const float2*>(first);
        sums[Fragment<C>::index(piece, i)] += pair.x;
        sums[Fragment<C>::index(piece, i + 1)] += pair.y;
      }
    }
  }

  /// For one thread.
  __device__ void load(int piece, int slot) const {
    const Position at = staging_.corner_of(piece);
    full_[slot].arrive_and_expect_tx(C::kPieceBytes);
    cute::SM90_TMA_LOAD_2D::copy(&params_.addend, reinterpret_cast<uint64_t*>(full_ + slot), kNormalEviction,
                                 staging_.slot(slot), at.column, at.row);
  }

  /// Pieces that have no slot yet are brought as far as L2.
  __device__ void request_next() {
    if (staging_.leads()) {
      if (requested_ < staging_.slots()) {
        cute::tma_store_wait<0>();  // the last tile's stores have read the slots
        load(requested_, requested_);
      } else {
        const Position at = staging_.corner_of(requested_);
        cute::SM90_TMA_LOAD_2D::PREFETCH::copy(&params_.addend, at.column, at.row);
      }
    }
    __syncwarp();
    ++requested_;
  }

  __device__ void add_tiled(Accumulators& sums) {
#pragma unroll 1
    while (requested_ < staging_.slots()) request_next();
    int slot = 0;
#pragma unroll
    for (int piece = 0; piece < C::kPieces; ++piece) {
      full_[slot].wait(phases_ >> slot & 1);
      phases_ ^= 1 << slot;
      staging_.fragment.add(sums, piece, staging_.slot(slot));
      if (piece + staging_.slots() < C::kPieces) {
        cute::tma_store_fence();  // the slot has been read
        staging_.sync();
        if (staging_.leads()) load(piece + staging_.slots(), slot);
        __syncwarp();
      }
      if constexpr (C::kCrew > 1) {  // or the compiler puts the additions off, and spills their terms
#pragma unroll
        for (float& sum : sums) cute::warpgroup_fence_operand(sum);
      }
      slot = staging_.after(slot);
    }
  }

  __device__ void add_strided(Accumulators& sums) const {
    cute::tma_store_wait<0>();
#pragma unroll
    for (int piece = 0; piece < C::kPieces; ++piece) {
      staging_.for_each_element(piece, params_.problem.addend, [](T& staged, const T& global) { staged = global; });
      staging_.fragment.add(sums, piece, staging_.slot(0));
    }
  }

  const KernelParams& params_;
  const Staging<C>& staging_;
  float* const bias_row_;
  Barrier* const full_;
  const bool owns_sums_;
  T bias_[kBiasValues] = {};
  int next_step_ = kNever;
  int requested_ = 0;
  uint32_t phases_ = 0;
};

}  // namespace fusekit::gemm

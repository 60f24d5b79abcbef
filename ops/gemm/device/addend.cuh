// The addend (CUTLASS's source C) of one store group: loaded during the mainloop, and added to the accumulators after.
#pragma once

#include "gemm/device/producer.cuh"
#include "gemm/device/staging.cuh"
#include "gemm/device/wgmma.cuh"

namespace fusekit::gemm {

template <typename C>
class Addend {
 public:
  using Accumulators = typename C::Accumulators;
  __device__ Addend(const KernelParams& params, SharedMemory<C>& shared, const Staging<C>& staging, bool owns_output)
      : params_(params),
        staging_(staging),
        bias_row_(shared.bias[staging.warp / kWarpgroupWarps]),
        full_(shared.addend_full[staging.store_group()]),
        owns_output_(owns_output) {
    if (kind() == AddendKind::Tiled && staging.leads()) {
#pragma unroll
      for (int epilogue_stage = 0; epilogue_stage < min(C::kSubtiles, kMaxEpilogueStages); ++epilogue_stage)
        full_[epilogue_stage].init(1);
      cutlass::arch::fence_barrier_init();
    }
    staging.sync();
  }

  /// Before a tile's mainloop.
  __device__ void begin() {
    requested_ = 0;
    next_k_tile_ = kNever;
    if (kind() == AddendKind::Bias) {
      // The bias is read before any stage is full, and so before the producers' PDL wait.
      if (!params_.overtakes) ptx::pdl_wait();
      next_k_tile_ = 0;
#pragma unroll
      for (int i = 0; i < kBiasValues; ++i) {
        const int column = staging_.corner.column + i * kWarpgroupThreads + threadIdx.x % kWarpgroupThreads;
        if (column < params_.problem.n()) bias_[i] = element<T>(params_.problem.addend, {0, column});
      }
    } else if (kind() == AddendKind::Tiled && owns_output_) {
      next_k_tile_ = params_.order.addend_k_tile;
    }
  }

  /// Called while the tensor cores work on `k_tile`. A TMA-loaded addend comes a subtile at a time: in one burst, the
  /// addend would hold up A and B for longer than the pipeline lasts.
  __device__ void during(int k_tile) {
    if (k_tile != next_k_tile_) return;
    kind() == AddendKind::Bias ? share_bias() : request_next();
    next_k_tile_ = kind() == AddendKind::Bias || requested_ == C::kSubtiles ? kNever : k_tile + 1;
  }

  __device__ void add_to(Accumulators& acc) {
    if (kind() == AddendKind::Bias) {
      add_bias(acc);
    } else if (kind() == AddendKind::Tiled) {
      add_tiled(acc);
    } else if (C::kTile.moves_elements() && kind() == AddendKind::Strided) {
      add_strided(acc);
    }
  }

 private:
  using T = typename C::T;

  static constexpr int kNever = -1;
  static constexpr int kBiasValues = ceil_div(C::kSwapped ? C::kWarpgroupM : C::kN, kWarpgroupThreads);

  __device__ AddendKind kind() const { return params_.plan.layout.addend; }

  __device__ void share_bias() const {
    const int barrier = kWarpgroupBarrier + staging_.warp / kWarpgroupWarps;
    cutlass::arch::NamedBarrier::sync(kWarpgroupThreads, barrier);  // no warp still reads the last tile's bias
#pragma unroll
    for (int i = 0; i < kBiasValues; ++i) {
      bias_row_[i * kWarpgroupThreads + threadIdx.x % kWarpgroupThreads] = static_cast<float>(bias_[i]);
    }
    cutlass::arch::NamedBarrier::sync(kWarpgroupThreads, barrier);
  }

  __device__ void add_bias(Accumulators& acc) const {
    const Fragment<C>& fragment = staging_.fragment;
#pragma unroll
    for (int subtile = 0; subtile < C::kSubtiles; ++subtile) {
#pragma unroll
      for (int i = 0; i < C::kSubtileValues; i += 2) {
        if (i < Fragment<C>::overlap(subtile)) continue;
        const float* const first = bias_row_ + (fragment.corner(subtile) + fragment.place(i)).column;
        const float2 pair = C::kTile.swaps ? float2{*first, *first} : *reinterpret_cast<const float2*>(first);
        acc[Fragment<C>::index(subtile, i)] += pair.x;
        acc[Fragment<C>::index(subtile, i + 1)] += pair.y;
      }
    }
  }

  /// Starts one subtile's TMA load. One thread calls.
  __device__ void load(int subtile, int epilogue_stage) const {
    const Position at = staging_.corner_of(subtile);
    full_[epilogue_stage].arrive_and_expect_tx(C::kSubtileBytes);
    cute::SM90_TMA_LOAD_2D::copy(&params_.addend, reinterpret_cast<uint64_t*>(full_ + epilogue_stage), kNormalEviction,
                                 staging_.epilogue_stage(epilogue_stage), at.column, at.row);
  }

  /// Subtiles that have no epilogue stage yet are brought as far as L2.
  __device__ void request_next() {
    if (staging_.leads()) {
      if (requested_ < staging_.epilogue_stages()) {
        cute::tma_store_wait<0>();  // the last tile's stores have read the epilogue stages
        load(requested_, requested_);
      } else {
        const Position at = staging_.corner_of(requested_);
        cute::SM90_TMA_LOAD_2D::PREFETCH::copy(&params_.addend, at.column, at.row);
      }
    }
    __syncwarp();
    ++requested_;
  }

  __device__ void add_tiled(Accumulators& acc) {
#pragma unroll 1
    while (requested_ < staging_.epilogue_stages()) request_next();
    int epilogue_stage = 0;
#pragma unroll
    for (int subtile = 0; subtile < C::kSubtiles; ++subtile) {
      full_[epilogue_stage].wait(phases_ >> epilogue_stage & 1);
      phases_ ^= 1 << epilogue_stage;
      staging_.fragment.add(acc, subtile, staging_.epilogue_stage(epilogue_stage));
      if (subtile + staging_.epilogue_stages() < C::kSubtiles) {
        cute::tma_store_fence();  // the epilogue stage has been read
        staging_.sync();
        if (staging_.leads()) load(subtile + staging_.epilogue_stages(), epilogue_stage);
        __syncwarp();
      }
      if constexpr (C::kStoreWarps > 1) {  // or the compiler defers the additions, and spills their terms
#pragma unroll
        for (float& sum : acc) cute::warpgroup_fence_operand(sum);
      }
      epilogue_stage = staging_.after(epilogue_stage);
    }
  }

  __device__ void add_strided(Accumulators& acc) const {
    cute::tma_store_wait<0>();
#pragma unroll
    for (int subtile = 0; subtile < C::kSubtiles; ++subtile) {
      staging_.for_each_element(subtile, params_.problem.addend, [](T& staged, const T& global) { staged = global; });
      staging_.fragment.add(acc, subtile, staging_.epilogue_stage(0));
    }
  }

  const KernelParams& params_;
  const Staging<C>& staging_;
  float* const bias_row_;
  Barrier* const full_;
  const bool owns_output_;
  T bias_[kBiasValues] = {};
  int next_k_tile_ = kNever;
  int requested_ = 0;
  uint32_t phases_ = 0;
};

}  // namespace fusekit::gemm

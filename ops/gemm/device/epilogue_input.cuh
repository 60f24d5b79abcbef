// One input of the epilogue (CUTLASS's source C, or a bias) for one store group: loaded during the mainloop, and
// combined with the accumulators afterwards. The family's declaration says which ways of loading are compiled.
#pragma once

#include "gemm/device/producer.cuh"
#include "gemm/device/staging.cuh"
#include "gemm/device/wgmma.cuh"

namespace fusekit::gemm {

template <typename C, int kIndex>
class EpilogueInput {
 public:
  using E = InputTile<C>;
  using Accumulators = typename E::Accumulators;

  /// Under split-K, only the CTA that `owns_output` loads a matrix.
  __device__ EpilogueInput(const KernelParams& params, SharedMemory<C>& shared, const Staging<E>& staging,
                           bool owns_output)
      : params_(params),
        staging_(staging),
        shared_row_(shared.input_row[staging.warp / kWarpgroupWarps] + kRowOffset),
        full_(shared.input_full[staging.store_group()]),
        owns_output_(owns_output) {
    if (is(InputLoad::Tma) && staging.leads()) {
#pragma unroll
      for (int stage = 0; stage < min(E::kSubtiles, kMaxEpilogueStages); ++stage) full_[stage].init(1);
      cutlass::arch::fence_barrier_init();
    }
    if (kIsMatrix) staging.sync();
  }

  /// Called before a tile's mainloop. A matrix is first requested at `input_k_tile`.
  __device__ void begin(int input_k_tile) {
    requested_ = 0;
    next_k_tile_ = kNever;
    if (is(InputLoad::Row)) {
      // The row is read before any stage is full, and so before the producers' PDL wait.
      if (!params_.overtakes) ptx::pdl_wait();
      next_k_tile_ = 0;
#pragma unroll
      for (int i = 0; i < kRowValues; ++i) {
        const int column = staging_.corner.column + i * kWarpgroupThreads + threadIdx.x % kWarpgroupThreads;
        if (column < matrix().columns) row_[i] = matrix().template at<T>(0, column);
      }
    } else if (is(InputLoad::Tma) && owns_output_) {
      next_k_tile_ = input_k_tile;
    }
  }

  /// Called while the tensor cores work on `k_tile`. A matrix comes a subtile at a time: in one burst, the matrix would
  /// hold up A and B for longer than the pipeline lasts.
  __device__ void during(int k_tile) {
    if (k_tile != next_k_tile_) return;
    kIsRow ? share_row() : request_next();
    next_k_tile_ = kIsRow || requested_ == E::kSubtiles ? kNever : k_tile + 1;
  }

  /// acc = f(acc, input), unless the call leaves the input out.
  template <typename F>
  __device__ void combine(Accumulators& acc, F f) {
    if (is(InputLoad::Row)) {
      combine_row(acc, f);
    } else if (is(InputLoad::Tma)) {
      combine_from_tma(acc, f);
    } else if (E::kMovesElements && is(InputLoad::Elements)) {
      combine_elements(acc, f);
    }
  }

 private:
  using T = typename E::T;

  static constexpr bool kIsRow = C::kTraits.is_row(kIndex);
  static constexpr bool kIsMatrix = C::kTraits.is_matrix(kIndex);
  static constexpr int kNever = -1;
  static constexpr int kRowValues = ceil_div(C::kSwapped ? C::kWarpgroupM : E::kN, kWarpgroupThreads);
  static constexpr int kRowOffset = C::kTraits.products == Products::SideBySide ? kIndex * kWarpgroupThreads : 0;

  __device__ const Matrix& matrix() const { return params_.problem.inputs[kIndex]; }

  __device__ bool is(InputLoad load) const {
    return (load == InputLoad::Row ? kIsRow : kIsMatrix) && params_.plan.layout.inputs[kIndex] == load;
  }

  __device__ void share_row() const {
    const int barrier = kWarpgroupBarrier + staging_.warp / kWarpgroupWarps;
    cutlass::arch::NamedBarrier::sync(kWarpgroupThreads, barrier);  // no warp still reads the last tile's row
#pragma unroll
    for (int i = 0; i < kRowValues; ++i) {
      shared_row_[i * kWarpgroupThreads + threadIdx.x % kWarpgroupThreads] = static_cast<float>(row_[i]);
    }
    cutlass::arch::NamedBarrier::sync(kWarpgroupThreads, barrier);
  }

  template <typename F>
  __device__ void combine_row(Accumulators& acc, F f) const {
    const Fragment<E>& fragment = staging_.fragment;
#pragma unroll
    for (int subtile = 0; subtile < E::kSubtiles; ++subtile) {
#pragma unroll
      for (int i = 0; i < E::kSubtileValues; i += 2) {
        if (i < E::map().overlap(subtile)) continue;
        const float* const first = shared_row_ + (fragment.corner(subtile) + fragment.place(i)).column;
        const float2 pair = C::kTile.swaps ? float2{*first, *first} : *reinterpret_cast<const float2*>(first);
        float& low = acc[E::map().index(subtile, i)];
        float& high = acc[E::map().index(subtile, i + 1)];
        low = f(low, pair.x);
        high = f(high, pair.y);
      }
    }
  }

  /// Starts one subtile's TMA load. One thread calls.
  __device__ void load(int subtile, int stage) const {
    const Position at = staging_.corner_of(subtile);
    full_[stage].arrive_and_expect_tx(E::kSubtileBytes);
    cute::SM90_TMA_LOAD_2D::copy(&params_.inputs[kIndex], reinterpret_cast<uint64_t*>(full_ + stage), kNormalEviction,
                                 staging_.stage(stage), at.column, at.row);
  }

  /// Subtiles that have no epilogue stage yet are brought as far as L2.
  __device__ void request_next() {
    if (staging_.leads()) {
      if (requested_ < staging_.stages()) {
        cute::tma_store_wait<0>();  // the last tile's stores have read the epilogue stages
        load(requested_, requested_);
      } else {
        const Position at = staging_.corner_of(requested_);
        cute::SM90_TMA_LOAD_2D::PREFETCH::copy(&params_.inputs[kIndex], at.column, at.row);
      }
    }
    __syncwarp();
    ++requested_;
  }

  /// The compiler would otherwise defer a subtile's arithmetic, and spill its operands.
  __device__ static void finish_arithmetic(Accumulators& acc) {
#pragma unroll
    for (float& value : acc) cute::warpgroup_fence_operand(value);
  }

  template <typename F>
  __device__ void combine_from_tma(Accumulators& acc, F f) {
#pragma unroll 1
    while (requested_ < staging_.stages()) request_next();
    int stage = 0;
#pragma unroll
    for (int subtile = 0; subtile < E::kSubtiles; ++subtile) {
      full_[stage].wait(phases_ >> stage & 1);
      phases_ ^= 1 << stage;
      staging_.fragment.combine(acc, subtile, staging_.stage(stage), f);
      if (subtile + staging_.stages() < E::kSubtiles) {
        cute::tma_store_fence();  // the stage has been read
        staging_.sync();
        if (staging_.leads()) load(subtile + staging_.stages(), stage);
        __syncwarp();
      }
      if constexpr (C::kStoreWarps > 1 || C::kTraits.fp32_inputs) finish_arithmetic(acc);
      stage = staging_.after(stage);
    }
  }

  template <typename F>
  __device__ void combine_elements(Accumulators& acc, F f) const {
    cute::tma_store_wait<0>();
#pragma unroll
    for (int subtile = 0; subtile < E::kSubtiles; ++subtile) {
      staging_.load_elements(subtile, matrix());
      staging_.fragment.combine(acc, subtile, staging_.stage(0), f);
      finish_arithmetic(acc);
    }
  }

  const KernelParams& params_;
  const Staging<E>& staging_;
  float* const shared_row_;
  Barrier* const full_;
  const bool owns_output_;
  T row_[kRowValues] = {};
  int next_k_tile_ = kNever;
  int requested_ = 0;
  uint32_t phases_ = 0;
};

}  // namespace fusekit::gemm

// The epilogue of an `elementwise` family, whose inputs and outputs are too many to hold in registers:
//
//   template <typename Act> static std::array<float, outputs> element(Act activation, float product, float inputs...);
//
// A warp goes through its tile a subtile at a time. An epilogue stage has a buffer for each output. TMA loads the
// inputs into the first of those buffers, the warp overwrites them with the outputs, and TMA stores those. The first
// subtiles are loaded during the mainloop, and the others are brought as far as L2. Inputs and outputs pass
// through L2 evict-first, since they would otherwise push out A and B; prefetching them any earlier does just that.
#pragma once

#include "activation/formulas.cuh"
#include "common/ptx/store_tile.cuh"
#include "gemm/device/producer.cuh"
#include "gemm/device/staging.cuh"

namespace fusekit::gemm {

template <typename C>
class ElementwiseEpilogue {
 public:
  using E = OutputTile<C>;
  using Accumulators = typename C::Accumulators;

  /// Under split-K, only the CTA that `owns_output` loads the inputs.
  __device__ ElementwiseEpilogue(const KernelParams& params, SharedMemory<C>& shared,
                                 const Staging<E>& /*input_staging*/, const Staging<E>& staging, bool owns_output)
      : params_(params), staging_(staging), full_(shared.input_full[staging.warp]), owns_output_(owns_output) {
    if (staging.leads()) {
#pragma unroll
      for (int stage = 0; stage < min(E::kSubtiles, kMaxEpilogueStages); ++stage) full_[stage].init(1);
      cutlass::arch::fence_barrier_init();
    }
    __syncwarp();
  }

  __device__ void begin(int input_k_tile) {
    requested_ = 0;
    first_k_tile_ = input_k_tile;
  }

  /// Called while the tensor cores work on `k_tile`. In one burst, the inputs would hold up A and B.
  __device__ void during(int k_tile) {
    if (owns_output_ && k_tile >= first_k_tile_ && requested_ < E::kSubtiles) request_next();
  }

  __device__ void apply(Accumulators& /*acc*/) {}

  /// The loop is not unrolled, which keeps the code of nine activations within the instruction cache.
  __device__ void finish(Accumulators& acc) {
#pragma unroll 1
    while (requested_ < staging_.stages()) request_next();
    int stage = 0;
#pragma unroll 1
    for (int subtile = 0; subtile < E::kSubtiles; ++subtile) {
      full_[stage].wait(phases_ >> stage & 1);
      phases_ ^= 1 << stage;
      with_activation_functions<Accuracy::Fast>(params_.problem.activation, [&](auto activation) {
        transform(activation, acc, stage, std::make_integer_sequence<int, kInputs>{});
      });
      cute::tma_store_fence();
      __syncwarp();
      if (staging_.leads()) store_and_refill(subtile, stage);
      __syncwarp();
      move_to_front(acc, subtile + 1);
      stage = staging_.after(stage);
    }
  }

 private:
  static constexpr int kInputs = C::kTraits.inputs[1] == InputShape::Absent ? 1 : 2;
  static constexpr int kOutputs = C::kTraits.outputs;
  static_assert(kInputs <= kOutputs && !E::kSwapped && E::kSubtiles * E::kSubtileValues == C::kAccumulators);

  __device__ std::byte* buffer(int stage, int index) const { return staging_.stage(stage) + index * E::kSubtileBytes; }

  /// From the first subtile of `acc` and the stage's inputs to the stage's outputs.
  template <typename Act, int... kInputIndices>
  __device__ void transform(Act activation, const Accumulators& acc, int stage,
                            std::integer_sequence<int, kInputIndices...>) const {
#pragma unroll
    for (int first = 0; first < E::kSubtileValues; first += 8) {
      const Floats<8> inputs[] = {staging_.fragment.read_eight(buffer(stage, kInputIndices), first)...};
      Floats<8> outputs[kOutputs];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const auto results = C::Family::element(activation, acc[first + i], inputs[kInputIndices][i]...);
#pragma unroll
        for (int output = 0; output < kOutputs; ++output) outputs[output][i] = results[output];
      }
#pragma unroll
      for (int output = 0; output < kOutputs; ++output) {
        staging_.fragment.write_eight(outputs[output], buffer(stage, output), first);
      }
    }
  }

  /// Registers cannot be indexed at run time, so each subtile in turn takes the place of the first.
  __device__ static void move_to_front(Accumulators& acc, int subtile) {
#pragma unroll
    for (int source = 1; source < E::kSubtiles; ++source) {
      if (source != subtile) continue;
#pragma unroll
      for (int i = 0; i < E::kSubtileValues; ++i) acc[i] = ptx::moved(acc[source * E::kSubtileValues + i]);
    }
  }

  /// One thread calls, once the stage's last stores have read the stage.
  __device__ void load(int subtile, int stage) const {
    const Position at = staging_.corner_of(subtile);
    full_[stage].arrive_and_expect_tx(kInputs * E::kSubtileBytes);
#pragma unroll
    for (int input = 0; input < kInputs; ++input) {
      cute::SM90_TMA_LOAD_2D::copy(&params_.inputs[input], reinterpret_cast<uint64_t*>(full_ + stage), kEvictFirst,
                                   buffer(stage, input), at.column, at.row);
    }
  }

  __device__ void request_next() {
    if (staging_.leads()) {
      if (requested_ < staging_.stages()) {
        cute::tma_store_wait<0>();
        load(requested_, requested_);
      } else {
        const Position at = staging_.corner_of(requested_);
#pragma unroll
        for (int input = 0; input < kInputs; ++input) {
          cute::SM90_TMA_LOAD_2D::PREFETCH::copy(&params_.inputs[input], at.column, at.row);
        }
      }
    }
    __syncwarp();
    ++requested_;
  }

  /// One thread calls.
  __device__ void store_and_refill(int subtile, int stage) const {
    const Position at = staging_.corner_of(subtile);
#pragma unroll
    for (int output = 0; output < kOutputs; ++output) {
      if (params_.problem.outputs[output].data == nullptr) continue;
      ptx::store_tile(&params_.outputs[output], buffer(stage, output), at.column, at.row, kEvictFirst);
    }
    cute::tma_store_arrive();
    if (subtile + staging_.stages() >= E::kSubtiles) return;
    cute::tma_store_wait<0>();
    load(subtile + staging_.stages(), stage);
  }

  const KernelParams& params_;
  const Staging<E>& staging_;
  Barrier* const full_;
  const bool owns_output_;
  int first_k_tile_ = 0;
  int requested_ = 0;
  uint32_t phases_ = 0;
};

}  // namespace fusekit::gemm

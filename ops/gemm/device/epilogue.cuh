// A consumer warpgroup's epilogue: runs the family's `apply` (gemm/epilogue.h) on a tile's accumulators.
//
// Each of `apply`'s calls goes over all accumulators. Every run-time choice is then one branch a tile, followed by
// straight code; a branch for each subtile would cost more than the subtile's arithmetic.
#pragma once

#include "activation/formulas.cuh"
#include "gemm/device/epilogue_input.cuh"

namespace fusekit::gemm {

template <typename C>
class Epilogue {
 public:
  using Accumulators = typename C::Accumulators;

  __device__ Epilogue(const KernelParams& params, SharedMemory<C>& shared, const Staging<C>& staging, bool owns_output)
      : params_(params),
        staging_(staging),
        first_(params, shared, staging, owns_output),
        second_(params, shared, staging, owns_output) {}

  /// Called before a tile's mainloop.
  __device__ void begin() {
    first_.begin();
    second_.begin();
  }

  /// Called while the tensor cores work on `k_tile`.
  __device__ void during(int k_tile) {
    if (kTraits.inputs[0] != InputShape::Absent) first_.during(k_tile);
    if (kTraits.inputs[1] != InputShape::Absent) second_.during(k_tile);
  }

  __device__ void apply(Accumulators& acc) {
    Values values{*this, acc};
    C::Family::apply(values);
  }

  template <int kOutput>
  __device__ void store(const Accumulators& acc) const {
    staging_.store(acc, params_.problem.outputs[kOutput], params_.outputs[kOutput]);
  }

 private:
  static constexpr EpilogueTraits kTraits = C::Family::kTraits;
  static_assert(kMaxEpilogueInputs == 2);
  static_assert(!(kTraits.may_be_row(0) && kTraits.may_be_row(1)), "shared memory has room for one row");
  static_assert(!(kTraits.may_be_matrix(0) && kTraits.may_be_matrix(1)), "the epilogue stages hold one matrix");

  struct Values {
    Epilogue& epilogue;
    Accumulators& acc;

    template <typename F>
    __device__ void map(F f) {
#pragma unroll
      for (float& value : acc) value = f(value);
    }

    template <typename F>
    __device__ void combine(Input<0>, F f) {
      epilogue.first_.combine(acc, f);
    }

    template <typename F>
    __device__ void combine(Input<1>, F f) {
      epilogue.second_.combine(acc, f);
    }

    template <int kOutput>
    __device__ void activate(Output<kOutput>) {
      const GemmProblem& problem = epilogue.params_.problem;
      if (epilogue.params_.phases.beyond_relu) {
        if (problem.outputs[kOutput].data != nullptr) epilogue.template store<kOutput>(acc);
        if (problem.activation != Activation::Relu) fusekit::activate<Accuracy::Fast>(problem.activation, acc);
      }
      if (problem.activation == Activation::Relu) fusekit::activate<Accuracy::Fast>(Activation::Relu, acc);
    }
  };

  const KernelParams& params_;
  const Staging<C>& staging_;
  EpilogueInput<C, 0> first_;
  EpilogueInput<C, 1> second_;
};

}  // namespace fusekit::gemm

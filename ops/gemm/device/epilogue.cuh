// A consumer warpgroup's epilogue: runs the family's `apply` (gemm/epilogue.h) on a tile's accumulators.
//
// Each of `apply`'s calls goes over all accumulators. Every run-time choice is then one branch a tile, followed by
// straight code; a branch for each subtile would cost more than the subtile's arithmetic.
#pragma once

#include "activation/formulas.cuh"
#include "gemm/device/epilogue_input.cuh"
#include "gemm/device/row_segments.cuh"

namespace fusekit::gemm {

template <typename C>
class Epilogue {
 public:
  using E = OutputTile<C>;

  __device__ Epilogue(const KernelParams& params, SharedMemory<C>& shared, const Staging<InputTile<C>>& input_staging,
                      const Staging<E>& staging, bool owns_output)
      : params_(params),
        staging_(staging),
        first_(params, shared, input_staging, owns_output),
        second_(params, shared, input_staging, owns_output) {}

  /// Called before a tile's mainloop.
  __device__ void begin(int input_k_tile) {
    first_.begin(input_k_tile);
    second_.begin(input_k_tile);
  }

  /// Called while the tensor cores work on `k_tile`.
  __device__ void during(int k_tile) {
    if (kTraits.inputs[0] != InputShape::Absent) first_.during(k_tile);
    if (kTraits.inputs[1] != InputShape::Absent) second_.during(k_tile);
  }

  /// Runs `apply`, which the consumer may skip if it has nothing to do.
  __device__ void apply(typename C::Accumulators& acc) {
    if constexpr (!kSideBySide) {
      Values values{*this, acc};
      C::Family::apply(values);
    }
  }

  /// Stores output 0.
  __device__ void finish(typename C::Accumulators& acc) {
    if constexpr (kSideBySide) {
      Accumulators first = product(acc, 0);
      Accumulators second = product(acc, 1);
      Values values{*this, first};
      Values others{*this, second};
      C::Family::apply(values, others);
      keep<0>(first);
    } else {
      kTraits.hopper_only ? keep<0>(acc) : store<0>(acc);
    }
  }

 private:
  using Accumulators = typename E::Accumulators;

  static constexpr EpilogueTraits kTraits = C::kTraits;
  static constexpr bool kSideBySide = kTraits.products == Products::SideBySide;
  static_assert(kMaxEpilogueInputs == 2);
  static_assert(kSideBySide || !(kTraits.is_row(0) && kTraits.is_row(1)), "shared memory has room for one row");
  static_assert(!(kTraits.is_matrix(0) && kTraits.is_matrix(1)), "the epilogue stages hold one matrix");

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

    template <typename F>
    __device__ void combine(const Values& others, F f) {
#pragma unroll
      for (int i = 0; i < acc.size(); ++i) acc[i] = f(acc[i], others.acc[i]);
    }

    template <int kOutput>
    __device__ void keep(Output<kOutput>) {
      epilogue.template keep<kOutput>(acc);
    }

    template <int kOutput>
    __device__ void activate(Output<kOutput> output) {
      const Activation activation = epilogue.params_.problem.activation;
      if (epilogue.params_.phases.beyond_relu) {
        keep(output);
        if (activation != Activation::Relu) fusekit::activate<Accuracy::Fast>(activation, acc);
      }
      if (activation == Activation::Relu) fusekit::activate<Accuracy::Fast>(Activation::Relu, acc);
    }

    __device__ RowSegments<E> rows() { return {acc, epilogue.staging_}; }

    __device__ const auto& arguments() const {
      return epilogue.params_.problem.family_arguments.template as<typename C::Family::Arguments>();
    }
  };

  /// One of two products side by side. For each 64 rows of the output tile, the first's values come before the
  /// second's.
  __device__ static Accumulators product(const typename C::Accumulators& acc, int which) {
    constexpr int kRun = E::kN / 2;
    Accumulators values;
#pragma unroll
    for (int i = 0; i < values.size(); ++i) values[i] = acc[(i / kRun * 2 + which) * kRun + i % kRun];
    return values;
  }

  template <int kOutput>
  __device__ void store(const Accumulators& acc) const {
    const GemmProblem& problem = params_.problem;
    staging_.store(acc, problem.outputs[kOutput], params_.outputs[kOutput],
                   kTraits.fp32_outputs && problem.accumulates);
  }

  template <int kOutput>
  __device__ void keep(const Accumulators& acc) const {
    if (params_.problem.outputs[kOutput].data != nullptr) store<kOutput>(acc);
  }

  const KernelParams& params_;
  const Staging<E>& staging_;
  EpilogueInput<C, 0> first_;
  EpilogueInput<C, 1> second_;
};

}  // namespace fusekit::gemm

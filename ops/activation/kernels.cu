// dz = grad * activation'(z), and dz's column sums (a bias's gradient), in one pass over grad.
// Threads walk down strips of columns (common/strip_plan.h) and keep the sums in registers.
#include "activation/kernels.h"

#include "activation/formulas.cuh"
#include "common/strip.cuh"

namespace fusekit {
namespace {

template <typename T, bool kVectorized>
__global__ void __launch_bounds__(StripPlan::kThreads, kVectorized ? StripPlan::kResidentBlocks : 1)
    activation_backward(const __grid_constant__ ActivationBackward p, const __grid_constant__ StripPlan plan) {
  using Values = Floats<kVectorLength<T>>;
  const Strip<T, kVectorized> strip(plan, p.rows, p.width);
  strip.prefetch(p.grad, p.saved);
  ptx::wait_for_prior_kernel();
  ptx::let_next_kernel_start();

  Values sums{};
  strip.for_each_row(
      [&](int64_t row, Values dz, const Values& saved) {
        backpropagate<kAccuracyFor<T>>(p.activation, dz, saved);
        strip.store(p.dz, row, dz);
#pragma unroll
        for (int i = 0; i < dz.size(); ++i) sums[i] += dz[i];
      },
      p.grad, p.saved);
  strip.store_sums(p.sums, sums);
}

}  // namespace

void launch_activation_backward(const ActivationBackward& problem, const StripPlan& plan, const Stream& stream) {
  with_type(problem.dtype, [&](auto type) {
    with_flag(all_vectorized(problem.grad, problem.saved, problem.dz), [&](auto vectorized) {
      launch<activation_backward<decltype(type), vectorized.value>>(launch_shape(plan), stream, problem, plan);
    });
  });
  finish_column_sums(problem.sums, stream);
}

}  // namespace fusekit

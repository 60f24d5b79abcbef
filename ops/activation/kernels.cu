// dz = grad * activation'(z), and dz's column sums (a bias's gradient), in one pass over grad.
// Threads walk down strips of columns (common/strip_plan.h) and keep the sums in registers. The inputs are
// streamed, which leaves L2 to dz, as two products are about to read it.
#include "activation/kernels.h"

#include "activation/formulas.cuh"
#include "common/strip.cuh"

namespace fusekit {
namespace {

template <typename T, bool kSimple, Accuracy kAccuracy>
__global__ void __launch_bounds__(StripPlan::kThreads, kSimple ? 4 : 1)
    activation_backward(const __grid_constant__ ActivationBackward p, const __grid_constant__ StripPlan plan) {
  using Values = Floats<kVectorLength<T>>;
  const Strip<T, kSimple, ptx::Caching::Stream> strip(plan, p.rows, p.width);
  strip.prefetch(p.grad, p.saved);
  p.prior == Prior::Unknown ? ptx::wait_for_prior_kernel() : ptx::see_completed_kernels();
  ptx::let_next_kernel_start();

  Values sums{};
  const auto walk = [&](auto activation, const auto&... saved) {
    strip.for_each_row(
        [&](int64_t row, Values dz, const auto&... values) {
#pragma unroll
          for (int i = 0; i < dz.size(); ++i) {
            ((dz[i] = backpropagate<decltype(activation)::value, kAccuracy>(dz[i], values[i])), ...);
            sums[i] += dz[i];
          }
          strip.store(p.dz, row, dz);
        },
        p.grad, saved...);
  };
  if (p.activation == Activation::None) {
    walk(std::integral_constant<Activation, Activation::None>{});
  } else {
    with_activation(p.activation, [&](auto activation) { walk(activation, p.saved); });
  }
  strip.store_sums(p.sums, sums);
  // Later kernels wait for this one alone, so it must not end before the one that it overtook.
  if (p.prior != Prior::Unknown && blockIdx.x == 0) ptx::wait_for_prior_kernel();
}

}  // namespace

void launch_activation_backward(const ActivationBackward& problem, const StripPlan& plan, const Stream& stream) {
  with_type(problem.dtype, [&](auto type) {
    with_flag(all_simple(problem.grad, problem.saved, problem.dz), [&](auto simple) {
      using T = decltype(type);
      constexpr bool kSimple = decltype(simple)::value;
      if (kSimple && problem.after_tf32) {
        launch<activation_backward<T, true, Accuracy::Fast>>(launch_shape(plan), stream, problem, plan);
      } else {
        launch<activation_backward<T, kSimple, kAccuracyFor<T>>>(launch_shape(plan), stream, problem, plan);
      }
    });
  });
  finish_column_sums(problem.sums, stream);
}

}  // namespace fusekit

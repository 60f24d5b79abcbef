// The norms' backward: the choice of a kernel, and the resident kernels for aligned rows.
#include "rms_norm/backward_kernels.cuh"

namespace fusekit {
namespace {

void launch_aligned(const NormBackward& problem, const NormBackwardPlan& plan, const Stream& stream) {
  with_norm_types(problem, [&](auto t, auto s, auto w, auto centered) {
    using T = decltype(t);
    using S = decltype(s);
    using W = decltype(w);
    with_constant<1, 2, 4>(plan.rows.vectors, [&](auto vectors) {
      launch_resident_backward<T, S, W, decltype(centered)::value, decltype(vectors)::value, true>(problem, plan,
                                                                                                   stream);
    });
  });
}

}  // namespace

void launch_norm_backward(const NormBackward& problem, const NormBackwardPlan& plan, const Stream& stream) {
  if (plan.rows.vectors == 0) {
    launch_norm_backward_streaming(problem, plan, stream);
  } else {
    plan.rows.unaligned ? launch_norm_backward_unaligned(problem, plan, stream) : launch_aligned(problem, plan, stream);
  }
  finish_column_sums(problem.dweight, problem.dbias, stream);
}

}  // namespace fusekit

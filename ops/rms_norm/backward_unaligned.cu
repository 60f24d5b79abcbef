// The resident kernels of the norms' backward for rows that are not whole, aligned vectors.
#include "rms_norm/backward_kernels.cuh"

namespace fusekit {

void launch_norm_backward_unaligned(const NormBackward& problem, const NormBackwardPlan& plan, const Stream& stream) {
  with_type(problem.dtype, [&](auto t) {
    using T = decltype(t);
    with_type_or_float<T>(problem.weight_dtype, [&](auto w) {
      using W = decltype(w);
      with_flag(problem.centered, [&](auto centered) {
        constexpr bool kCentered = decltype(centered)::value;
        with_constant<1, NormBackwardPlan::kUnalignedVectors>(plan.rows.vectors, [&](auto vectors) {
          launch_resident_backward<T, T, W, kCentered, decltype(vectors)::value, false>(problem, plan, stream);
        });
      });
    });
  });
}

}  // namespace fusekit

// dz = grad * activation'(z), and dz's column sums (a bias's gradient), in one pass over grad.
// Threads walk down column tiles (common/column_tile_plan.h) and keep the sums in registers. The inputs are loaded
// evict-first, which leaves L2 to dz, as dgrad and wgrad are about to read dz.
#include "activation/kernels.h"

#include "activation/formulas.cuh"
#include "common/column_tile.cuh"

namespace fusekit {
namespace {

template <typename T, bool kSimple, Accuracy kAccuracy>
__global__ void __launch_bounds__(ColumnTilePlan::kThreads, kSimple ? 4 : 1)
    activation_backward(const __grid_constant__ ActivationBackward p, const __grid_constant__ ColumnTilePlan plan) {
  using Values = Floats<kVectorLength<T>>;
  const ColumnTile<T, kSimple, ptx::Caching::Stream> column_tile(plan, p.rows, p.width);
  column_tile.prefetch(p.grad, p.saved);
  p.dependency == PdlDependency::Waits ? ptx::pdl_wait() : ptx::pdl_acquire_without_wait();
  ptx::pdl_launch_dependents();

  Values sums{};
  const auto finish = [&](int64_t row, const Values& dz) {
#pragma unroll
    for (int i = 0; i < dz.size(); ++i) sums[i] += dz[i];
    column_tile.store(p.dz, row, dz);
  };
  // `choose(body)` calls `body` with the activation as a constant.
  const auto walk = [&](auto choose) {
    column_tile.for_each_row(
        [&](int64_t row, Values dz, const Values& saved) {
          choose([&](auto activation) {
#pragma unroll
            for (int i = 0; i < dz.size(); ++i)
              dz[i] = backpropagate<decltype(activation)::value, kAccuracy>(dz[i], saved[i]);
          });
          finish(row, dz);
        },
        p.grad, p.saved);
  };
  if (p.activation == Activation::None) {
    column_tile.for_each_row(finish, p.grad);
  } else if constexpr (kSimple) {
    with_activation(p.activation, [&](auto activation) { walk([=](auto body) { body(activation); }); });
  } else {  // The code for any layout is too long to repeat for each activation.
    walk([&](auto body) { with_activation(p.activation, body); });
  }
  column_tile.store_sums(p.sums, sums);
  // The next kernel waits only for this kernel, so this kernel must not end before the GEMM that it overtook.
  if (p.dependency != PdlDependency::Waits && blockIdx.x == 0) ptx::pdl_wait();
}

}  // namespace

void launch_activation_backward(const ActivationBackward& problem, const ColumnTilePlan& plan, const Stream& stream) {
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

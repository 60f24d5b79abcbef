// out = k * (1 + (a - 1) * ka), and its three gradients in one pass.
//
// Threads walk down column tiles (common/column_tile_plan.h), so ka and its gradient stay in registers, and each
// element of the large tensors crosses the memory bus once.
#include "k_update/kernels.h"

#include "common/column_tile.cuh"

namespace fusekit {
namespace {

template <typename T, bool kSimple>
__global__ void __launch_bounds__(ColumnTilePlan::kThreads)
    k_update_forward(const __grid_constant__ KUpdateInputs in, const __grid_constant__ Rows out,
                     const __grid_constant__ ColumnTilePlan plan) {
  using Values = Floats<kVectorLength<T>>;
  const ColumnTile<T, kSimple> column_tile(plan, in.rows, in.width);
  column_tile.prefetch(in.k, in.a);
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  const Packed<T> packed_ka = column_tile.load(in.ka, 0);
  column_tile.for_each_row(
      [&](int64_t row, const Values& k, const Values& a) {
        const Values ka = unpack(packed_ka);
        Values result;
#pragma unroll
        for (int i = 0; i < result.size(); ++i) result[i] = k[i] * fmaf(a[i] - 1.0f, ka[i], 1.0f);
        column_tile.store(out, row, result);
      },
      in.k, in.a);
}

template <typename T, bool kSimple>
__global__ void __launch_bounds__(ColumnTilePlan::kThreads, kSimple ? ColumnTilePlan::kResidentCtas : 1)
    k_update_backward(const __grid_constant__ KUpdateInputs in, const __grid_constant__ KUpdateGradients grad,
                      const __grid_constant__ ColumnTilePlan plan) {
  using Values = Floats<kVectorLength<T>>;
  const ColumnTile<T, kSimple> column_tile(plan, in.rows, in.width);
  column_tile.prefetch(grad.out, in.k, in.a);
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  const Packed<T> packed_ka = column_tile.load(in.ka, 0);
  Values dka{};
  column_tile.for_each_row(
      [&](int64_t row, const Values& dout, const Values& k, const Values& a) {
        const Values ka = unpack(packed_ka);
        Values dk, da;
#pragma unroll
        for (int i = 0; i < dk.size(); ++i) {
          const float dfactor = dout[i] * k[i];
          dk[i] = dout[i] * fmaf(a[i] - 1.0f, ka[i], 1.0f);
          da[i] = dfactor * ka[i];
          dka[i] = fmaf(dfactor, a[i] - 1.0f, dka[i]);
        }
        column_tile.store(grad.k, row, dk);
        column_tile.store(grad.a, row, da);
      },
      grad.out, in.k, in.a);
  column_tile.store_sums(grad.ka, dka);
}

}  // namespace

void launch_k_update(const KUpdateInputs& inputs, const Rows& out, const ColumnTilePlan& plan, const Stream& stream) {
  with_type(inputs.dtype, [&](auto type) {
    with_flag(all_simple(inputs.k, inputs.a, inputs.ka, out), [&](auto simple) {
      launch<k_update_forward<decltype(type), simple.value>>(launch_shape(plan), stream, inputs, out, plan);
    });
  });
}

void launch_k_update_backward(const KUpdateInputs& inputs, const KUpdateGradients& gradients,
                              const ColumnTilePlan& plan, const Stream& stream) {
  const bool all = all_simple(inputs.k, inputs.a, inputs.ka, gradients.out, gradients.k, gradients.a);
  with_type(inputs.dtype, [&](auto type) {
    with_flag(all, [&](auto simple) {
      launch<k_update_backward<decltype(type), simple.value>>(launch_shape(plan), stream, inputs, gradients, plan);
    });
  });
  finish_column_sums(gradients.ka, stream);
}

}  // namespace fusekit

// out = x + (shifted - x) * mix for every mix, from one read of x.
//
// A thread holds a short strip of x and of its differences in registers, and goes through the mixes, which L1 serves.
// Nearly all traffic is stores, so the kernel needs many short threads more than it needs loads in flight.
#include "token_mix/strip.cuh"

namespace fusekit::shift {
namespace {

template <typename T, bool kSimple>
__global__ void __launch_bounds__(Plan::kForwardThreads)
    token_mix_forward(const __grid_constant__ KernelInputs in, const __grid_constant__ RowsOfMixes outputs,
                      const __grid_constant__ Plan plan) {
  constexpr int kRows = Plan::kForwardRows;
  using Values = Floats<kVectorLength<T>>;
  const Strip<T, kSimple> strip(in, plan);
  if (blockIdx.x < plan.first_wave) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) strip.prefetch(in.x, strip.begin + r);
  }
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();
  if (strip.end <= strip.begin) return;

  typename Strip<T, kSimple>::Loaded x[kRows], shifted[kRows];
  bool covered[kRows];
  Stretch stretch;
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    const int64_t row = strip.begin + r;
    if (row >= stretch.rows.end && row < strip.end) stretch = in.sequences.around(row);
    covered[r] = row < strip.end && stretch.covered();
    x[r] = strip.load(in.x, row, covered[r]);
    shifted[r] = strip.load_shifted(stretch, row, covered[r]);
  }

#pragma unroll 1
  for (int m = 0; m < in.mix_count; ++m) {
    const Values mix = strip.load_mix(m);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const Values now = unpack(x[r]);
      const Values before = unpack(shifted[r]);
      Values result;
#pragma unroll
      for (int i = 0; i < result.size(); ++i) result[i] = covered[r] ? fmaf(before[i] - now[i], mix[i], now[i]) : 0.0f;
      strip.store(outputs[m], strip.begin + r, strip.begin + r < strip.end, result);
    }
  }
}

}  // namespace

void launch_forward(const KernelInputs& inputs, const RowsOfMixes& outputs, const Plan& plan, const Stream& stream) {
  with_type(inputs.dtype, [&](auto type) {
    with_flag(is_simple(inputs) && is_simple(outputs), [&](auto simple) {
      launch<token_mix_forward<decltype(type), simple.value>>(launch_shape(plan), stream, inputs, outputs, plan);
    });
  });
}

}  // namespace fusekit::shift

// Copies each token of each head into a record in fp32, with what all lines of the state would otherwise work out for
// themselves. A warp takes a record.
#include "rwkv7/recurrent/line.cuh"

namespace fusekit::rwkv7::recurrent {
namespace {

constexpr int kWarps = 8;

__global__ void __launch_bounds__(kWarps* kWarpSize)
    wkv7_records(const __grid_constant__ Problem problem, const __grid_constant__ Strided dy) {
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();
  const Plan& plan = problem.plan;
  const int64_t number = int64_t{blockIdx.x} * kWarps + threadIdx.y;
  if (number >= plan.records()) return;
  const int64_t row = number / plan.heads, head = number % plan.heads;
  const int64_t batch = row / plan.segments.sequences.length, time = row % plan.segments.sequences.length;
  float* const record = problem.scratch + plan.record_offset(row, head);

  // A sequence's first y is r.k times v. Where that sum cancels, rwkv7_mix's norm scales its rounding up.
  double r_dot_k = 0, r_dot_b = 0;
#pragma unroll 1
  for (int channel = threadIdx.x; channel < plan.padded_size; channel += kWarpSize) {
    const auto input = [&](const Strided& tensor) {
      return load(tensor, {batch, time, problem.first_head + head, channel}, channel < plan.size);
    };
    const auto put = [&](Vector vector, float value) {
      record[floats_before(vector, plan.padded_size) + channel] = value;
    };
    const auto& in = problem.inputs;
    const float r = input(in[kR]), w = input(in[kW]), k = input(in[kK]), v = input(in[kV]);
    const float a = input(in[kA]), b = input(in[kB]), gradient = input(dy);
    const Decay decay = Decay::of(w);
    r_dot_k += static_cast<double>(r) * k;
    r_dot_b += static_cast<double>(r) * b;
    put(kQuery, r);
    put(kKey, k);
    put(kValue, v);
    put(kErase, a);
    put(kAdd, b);
    put(kDecayHigh, decay.high);
    put(kDecayLow, decay.low);
    if (!plan.backward) continue;
    put(kDy, gradient);
    put(kU, 0);
    put(kDu, 0);
  }
  const Floats<kScalars> scalars = {static_cast<float>(sum_over_lanes<1, kWarpSize>(r_dot_k)),
                                    static_cast<float>(sum_over_lanes<1, kWarpSize>(r_dot_b))};
  if (threadIdx.x == 0) store_packed(record, pack<float>(scalars));
}

}  // namespace

void launch_records(const Problem& problem, const Strided& dy, const Stream& stream) {
  const auto ctas = static_cast<unsigned>(ceil_div(problem.plan.records(), kWarps));
  launch<wkv7_records>({dim3(ctas), dim3(kWarpSize, kWarps)}, stream, problem, dy);
}

}  // namespace fusekit::rwkv7::recurrent

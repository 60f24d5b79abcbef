// rope in both directions for heads of any size, stride and alignment; forward.cu and backward.cu have the formulas.
//
// Warps loop over the heads, and lane l takes channels l, l + 32 and so on. A lane reads its channel's partner too, and
// a norm reads the head twice; L1 serves both. A head may be too wide for registers, so each warp keeps its sums of
// dweight in a partial row of its own, where each column belongs to one lane.
#include "rms_norm/row_sum.cuh"
#include "rope/grid.cuh"

namespace fusekit {
namespace {

using Head = Bundle<1, uint64_t>;

/// One head of a tensor whose elements are T, or fp32 if `dtype` says so.
template <typename T>
class Channels {
 public:
  __device__ Channels(const HeadTensor& tensor, DType dtype, const Head& head)
      : tensor_(tensor), is_fp32_(dtype == DType::Float), offset_(head.offset_in(tensor)) {}

  __device__ float operator()(int64_t channel) const {
    const int64_t index = offset_ + channel * tensor_.channel_stride;
    return is_fp32_ ? static_cast<const float*>(tensor_.data)[index]
                    : static_cast<float>(static_cast<const T*>(tensor_.data)[index]);
  }

 private:
  const HeadTensor& tensor_;
  const bool is_fp32_;
  const int64_t offset_;
};

/// One channel of the turn of a head whose channels `source` gives.
template <typename T, typename Source>
__device__ float turned(const RopeProblem& p, const Head& head, const Source& source, int64_t channel) {
  if (channel >= 2 * p.pairs) return source(channel);
  const bool second = p.interleaved ? (channel & 1) != 0 : channel >= p.pairs;
  const int64_t distance = p.interleaved ? 1 : p.pairs;
  const int64_t pair = p.interleaved ? channel >> 1 : channel - (second ? p.pairs : 0);
  const float cos = Channels<T>(p.cos, p.angle_dtype, head)(pair);
  const float sin = Channels<T>(p.sin, p.angle_dtype, head)(pair) * (second ? p.direction : -p.direction);
  return fmaf(source(channel), cos, source(second ? channel - distance : channel + distance) * sin);
}

template <typename Body>
__device__ void for_each_channel(int64_t end, Body&& body) {
#pragma unroll 1
  for (int64_t channel = threadIdx.x; channel < end; channel += kWarpSize) body(channel);
}

/// The mean of `term(channel)` over a head. The whole warp must call.
template <typename Term>
__device__ float mean_over_head(const RopeProblem& p, Term&& term) {
  float total = 0.0f;
  for_each_channel(p.dim, [&](int64_t channel) { total += term(channel); });
  return sum_over_lanes(total, kWarpSize) * p.inverse_dim;
}

template <typename T>
__device__ float inverse_rms(const RopeProblem& p, const Channels<T>& x) {
  return rsqrtf(mean_over_head(p, [&](int64_t channel) { return x(channel) * x(channel); }) + p.eps);
}

__device__ unsigned warp_of_side(const SideOfCta& cta) { return cta.index * blockDim.y + threadIdx.y; }

template <typename Body>
__device__ void for_each_head(const RopeProblem& p, const SideOfCta& cta, Body&& body) {
  for (uint64_t number = warp_of_side(cta); number < Head::count(p, cta.side); number += cta.ctas * blockDim.y) {
    body(Head(p, cta.side, number));
  }
}

template <typename T>
__global__ void __launch_bounds__(RopePlan::kScalarThreads)
    rope_forward_scalar(const __grid_constant__ RopePlan plan, const __grid_constant__ RopeProblem p) {
  const SideOfCta cta(p, plan);
  const RopeSide& side = cta.side;
  const bool normed = side.weight.data != nullptr;
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  for_each_head(p, cta, [&](const Head& head) {
    const Channels<T> x(side.x, p.dtype, head);
    const Channels<T> weight(side.weight, p.weight_dtype, head);
    const float scale = normed ? inverse_rms(p, x) : 1.0f;
    const auto normalized = [&](int64_t channel) { return normed ? x(channel) * scale * weight(channel) : x(channel); };
    T* const y = head.result<T>(p, side);
    for_each_channel(p.dim, [&](int64_t channel) { y[channel] = turned<T>(p, head, normalized, channel); });
  });
}

template <typename T>
__global__ void __launch_bounds__(RopePlan::kScalarThreads, RopePlan::kScalarBackwardCtasPerSm)
    rope_backward_scalar(const __grid_constant__ RopePlan plan, const __grid_constant__ RopeProblem p) {
  const SideOfCta cta(p, plan);
  const RopeSide& side = cta.side;
  const bool sums = side.dweight.result != nullptr;
  float* const dweight = side.dweight.partials + warp_of_side(cta) * side.dweight.pitch();
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  if (sums) for_each_channel(side.dweight.pitch(), [&](int64_t channel) { dweight[channel] = 0.0f; });
  for_each_head(p, cta, [&](const Head& head) {
    const Channels<T> dy(side.dy, p.dtype, head);
    const auto u = [&](int64_t channel) { return turned<T>(p, head, dy, channel); };
    T* const dx = head.result<T>(p, side);
    if (side.weight.data == nullptr) return for_each_channel(p.dim, [&](int64_t channel) { dx[channel] = u(channel); });

    const Channels<T> x(side.x, p.dtype, head);
    const Channels<T> weight(side.weight, p.weight_dtype, head);
    const float scale = inverse_rms(p, x);
    const float mean = mean_over_head(p, [&](int64_t channel) { return u(channel) * weight(channel) * x(channel); });
    const float slope = mean * scale * scale;
    for_each_channel(p.dim, [&](int64_t channel) {
      const float gradient = u(channel);
      const float input = x(channel);
      if (side.result != nullptr) dx[channel] = scale * fmaf(-slope, input, gradient * weight(channel));
      if (sums) dweight[channel] = fmaf(gradient, input * scale, dweight[channel]);
    });
  });
}

}  // namespace

void launch_rope_forward_scalar(const RopeProblem& problem, const RopePlan& plan, const Stream& stream) {
  with_type(problem.dtype,
            [&](auto t) { launch<rope_forward_scalar<decltype(t)>>(rope_launch_shape(plan), stream, plan, problem); });
}

void launch_rope_backward_scalar(const RopeProblem& problem, const RopePlan& plan, const Stream& stream) {
  with_type(problem.dtype,
            [&](auto t) { launch<rope_backward_scalar<decltype(t)>>(rope_launch_shape(plan), stream, plan, problem); });
}

}  // namespace fusekit

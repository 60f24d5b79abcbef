// rope's forward for aligned heads: y = turn(x * rsqrt(mean(x^2) + eps) * weight), or y = turn(x) without a norm.
// Turning the other way, the kernel is also the backward of a rope without norms.
//
// A few lanes hold a bundle of heads in registers (plan.h, head_share.cuh), so there is no barrier and no shared
// memory. All addresses are ready before the PDL wait, and all loads are issued before the first is used.
#include "rope/head_share.cuh"

namespace fusekit {
namespace {

/// The CTAs on an SM. fp32 weights beside 16-bit heads take the registers of one, and so do a bundle's unpacked angles.
template <typename T, typename W, typename A, int kBundle>
constexpr int kCtasPerSm = RopePlan::kForwardCtasPerSm - (sizeof(W) > sizeof(T)) - (sizeof(A) == 2 && kBundle > 1);

template <typename T, typename W, typename A, int kBundle>
__global__ void __launch_bounds__(RopePlan::kForwardThreads, kCtasPerSm<T, W, A, kBundle>)
    rope_forward(const __grid_constant__ RopePlan plan, const __grid_constant__ RopeProblem p) {
  if (plan.releases_at_once) ptx::pdl_launch_dependents();
  const SideOfCta cta(p, plan);
  const RopeSide& side = cta.side;
  const HeadShare<T> share(p);
  const Bundle<kBundle, unsigned> bundle(p, side, cta.index * blockDim.y + threadIdx.y);
  const T* const x = computed_now(bundle.template in<T>(side.x));
  const A* const cos = computed_now(bundle.template in<A>(p.cos));
  const A* const sin = computed_now(bundle.template in<A>(p.sin));
  const auto* const weight = static_cast<const W*>(side.weight.data);
  T* const y = computed_now(bundle.template result<T>(p, side));
  const bool normed = weight != nullptr;

  if (blockIdx.x < plan.first_wave) {
#pragma unroll
    for (int h = 0; h < kBundle; ++h) share.prefetch(h < bundle.heads, x + h * side.x.head_stride);
    share.prefetch(normed && bundle.row == 0, weight);
    share.prefetch_angles(bundle.heads > 0 && bundle.first_head == 0, cos, sin);
  }
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  const auto weights = share.load(normed, weight);
  const auto angles = share.load_angles(bundle.heads > 0, cos, sin);
  Packed<T, 2 * kVectorLength<T>> heads[kBundle];
#pragma unroll
  for (int h = 0; h < kBundle; ++h) heads[h] = share.load(h < bundle.heads, x + h * side.x.head_stride);

#pragma unroll
  for (int h = 0; h < kBundle; ++h) {
    auto values = unpack(heads[h]);
    if (normed) {
      const float scale = share.inverse_rms(values);
      const auto factors = unpack(kBundle > 1 ? kept_packed(weights) : weights);
#pragma unroll
      for (int i = 0; i < values.size(); ++i) values[i] = values[i] * scale * factors[i];
    }
    share.turn(values, angles);
    share.store(h < bundle.heads, y + h * p.dim, values);
  }
}

}  // namespace

void launch_rope_forward(const RopeProblem& problem, const RopePlan& plan, const Stream& stream) {
  if (!plan.vectorized) return launch_rope_forward_scalar(problem, plan, stream);
  with_rope_types(problem, plan, [&](auto t, auto w, auto a, auto bundle) {
    launch<rope_forward<decltype(t), decltype(w), decltype(a), decltype(bundle)::value>>(rope_launch_shape(plan),
                                                                                         stream, plan, problem);
  });
}

}  // namespace fusekit

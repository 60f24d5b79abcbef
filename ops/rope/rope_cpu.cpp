// rope's kernels for the CPU and for Meta tensors. The CPU does the CUDA kernels' arithmetic through ATen.
#include "common/record_path.h"
#include "rope/rope.h"

namespace fusekit::rope_host {
namespace {

struct Turn {
  const at::Tensor& cos;
  const at::Tensor& sin;
  bool interleaved;
  double direction;  ///< 1, or -1 to turn back

  /// `heads` is in the type of the arithmetic.
  at::Tensor operator()(const at::Tensor& heads) const {
    const int64_t pairs = cos.size(-1);
    const auto member = [&](const at::Tensor& tensor, int64_t which) {
      return interleaved ? tensor.slice(-1, which, 2 * pairs, 2) : tensor.narrow(-1, which * pairs, pairs);
    };
    const at::Tensor cosine = cos.to(heads.scalar_type()).unsqueeze(-2);
    const at::Tensor sine = sin.to(heads.scalar_type()).mul(direction).unsqueeze(-2);
    const at::Tensor a = member(heads, 0);
    const at::Tensor b = member(heads, 1);
    at::Tensor turned = heads.clone(at::MemoryFormat::Contiguous);
    member(turned, 0).copy_(a.mul(cosine).sub(b.mul(sine)));
    member(turned, 1).copy_(b.mul(cosine).add(a.mul(sine)));
    return turned;
  }
};

at::Tensor inverse_rms(const at::Tensor& x, double eps) {
  return x.square().mean(-1, /*keepdim=*/true).add(eps).rsqrt();
}

at::Tensor forward_side(const at::Tensor& heads, const OptionalTensor& weight, const Turn& turn, double eps) {
  if (heads.is_meta()) return contiguous_empty_like(heads);
  const at::Tensor x = widened(heads);
  return rounded_like(heads, turn(given(weight) ? x.mul(inverse_rms(x, eps)).mul(*weight) : x));
}

/// The gradients of a side's heads and of its norm weight, each if wanted.
TensorPair backward_side(const RopeBackwardSide& side, const Turn& turn_back, double eps) {
  if (!side.wanted()) return {};
  const at::Tensor& dy = side.dy.value();
  const at::Tensor dx = side.wants_dx ? contiguous_empty_like(dy) : at::Tensor();
  const at::Tensor dweight = side.wants_dweight ? contiguous_empty_like(side.weight.value()) : at::Tensor();
  if (dy.is_meta()) return {dx, dweight};

  const at::Tensor u = turn_back(widened(dy));
  if (!given(side.weight)) return {dx.copy_(u), dweight};
  const at::Tensor x = widened(side.x.value());
  const at::Tensor scale = inverse_rms(x, eps);
  const at::Tensor normalized = x.mul(scale);
  if (dx.defined()) {
    const at::Tensor g = u.mul(side.weight.value());
    dx.copy_(g.sub(normalized.mul(g.mul(normalized).mean(-1, /*keepdim=*/true))).mul(scale));
  }
  if (dweight.defined()) dweight.copy_(u.mul(normalized).sum_to_size(dweight.sizes()));
  return {dx, dweight};
}

}  // namespace

TensorPair forward(const at::Tensor& q, const at::Tensor& k, const at::Tensor& cos, const at::Tensor& sin,
                   bool interleaved, const OptionalTensor& q_norm_weight, const OptionalTensor& k_norm_weight,
                   double eps) {
  check_rope(q, k, cos, sin, q_norm_weight, k_norm_weight, eps);
  if (!q.is_meta()) record_path("cpu");
  const Turn turn{cos, sin, interleaved, 1};
  return {forward_side(q, q_norm_weight, turn, eps), forward_side(k, k_norm_weight, turn, eps)};
}

RopeGradients backward(const OptionalTensor& q_dy, const OptionalTensor& k_dy, const OptionalTensor& q,
                       const OptionalTensor& k, const at::Tensor& cos, const at::Tensor& sin, bool interleaved,
                       const OptionalTensor& q_norm_weight, const OptionalTensor& k_norm_weight, double eps,
                       std::array<bool, 4> wanted) {
  const RopeBackwardSide q_side{q_dy, q, q_norm_weight, wanted[0], wanted[2]};
  const RopeBackwardSide k_side{k_dy, k, k_norm_weight, wanted[1], wanted[3]};
  check_rope_backward(q_side, k_side, cos, sin);
  if (!cos.is_meta()) record_path("cpu");
  const Turn turn_back{cos, sin, interleaved, -1};
  const auto [dq, dq_weight] = backward_side(q_side, turn_back, eps);
  const auto [dk, dk_weight] = backward_side(k_side, turn_back, eps);
  return {dq, dk, dq_weight, dk_weight};
}

}  // namespace fusekit::rope_host

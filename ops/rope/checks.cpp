// rope's argument checks, shared by its Meta, CPU and CUDA kernels.
#include "common/checks.h"

#include "rope/rope.h"

namespace fusekit {
namespace {

void check_heads(const Checks& checks, Argument heads) {
  checks.floating(heads);
  checks.rank(heads, 4);
}

/// `other` differs from `heads` in the number of heads at most.
void check_other_heads(const Checks& checks, Argument other, Argument heads) {
  checks.same_device(other, heads);
  checks.same_dtype(other, heads);
  checks.rank(other, 4);
  const c10::SymIntArrayRef sizes = heads.tensor.sym_sizes();
  checks.shape(other, {sizes[0], sizes[1], other.tensor.sym_size(2), sizes[3]});
}

void check_angles(const Checks& checks, const at::Tensor& cos, const at::Tensor& sin, Argument heads) {
  checks.same_device({"cos", cos}, heads);
  heads.tensor.scalar_type() == at::kFloat ? checks.same_dtype({"cos", cos}, heads)
                                           : checks.same_dtype_or_fp32({"cos", cos}, heads);
  const c10::SymIntArrayRef sizes = heads.tensor.sym_sizes();
  const bool batch_fits = cos.dim() == 2 || (cos.dim() == 3 && (cos.sym_size(0) == 1 || cos.sym_size(0) == sizes[0]));
  checks.that(batch_fits && cos.sym_size(-2) == sizes[1] && 2 * cos.sym_size(-1) <= sizes[3],
              "cos must have shape [T, R/2], [1, T, R/2] or [B, T, R/2] with R <= D, where ", heads.name,
              " is [B, T, H, D] = ", sizes, "; got ", cos.sym_sizes());
  checks.alike({"sin", sin}, {"cos", cos});
}

void check_norm_weight(const Checks& checks, const char* name, const OptionalTensor& weight, Argument heads) {
  if (!given(weight)) return;
  checks.same_device({name, *weight}, heads);
  heads.tensor.scalar_type() == at::kFloat ? checks.same_dtype({name, *weight}, heads)
                                           : checks.same_dtype_or_fp32({name, *weight}, heads);
  checks.shape({name, *weight}, {heads.tensor.sym_size(3)});
}

void check_backward_side(const Checks& checks, const RopeBackwardSide& side, const at::Tensor& cos,
                         const at::Tensor& sin) {
  if (!side.wanted()) return;
  const at::Tensor dy = side.dy.value_or(at::Tensor());
  check_heads(checks, {"dy", dy});
  check_angles(checks, cos, sin, {"dy", dy});
  check_norm_weight(checks, "a norm weight", side.weight, {"dy", dy});
  checks.that(!side.wants_dweight || given(side.weight), "a norm weight must be given for its gradient");
  if (given(side.weight)) checks.alike({"the norm's input", side.x.value_or(at::Tensor())}, {"dy", dy});
}

}  // namespace

void check_rope(const at::Tensor& q, const at::Tensor& k, const at::Tensor& cos, const at::Tensor& sin,
                const OptionalTensor& q_norm_weight, const OptionalTensor& k_norm_weight, double eps) {
  constexpr Checks kChecks("rope");
  check_heads(kChecks, {"q", q});
  check_other_heads(kChecks, {"k", k}, {"q", q});
  check_angles(kChecks, cos, sin, {"q", q});
  check_norm_weight(kChecks, "q_norm_weight", q_norm_weight, {"q", q});
  check_norm_weight(kChecks, "k_norm_weight", k_norm_weight, {"k", k});
  kChecks.that(eps >= 0, "eps must be at least 0, got ", eps);
}

void check_rope_backward(const RopeBackwardSide& q, const RopeBackwardSide& k, const at::Tensor& cos,
                         const at::Tensor& sin) {
  constexpr Checks kChecks("_rope_backward");
  check_backward_side(kChecks, q, cos, sin);
  check_backward_side(kChecks, k, cos, sin);
  if (q.wanted() && k.wanted()) check_other_heads(kChecks, {"k_dy", k.dy.value()}, {"q_dy", q.dy.value()});
}

}  // namespace fusekit

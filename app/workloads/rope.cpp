#include "workloads/rope.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <cmath>

#include "common/tensors.h"
#include "run/checker/magnitude.h"
#include "run/workload.h"

namespace fusekit::app {
namespace {

enum Input : std::uint8_t { kQ, kK, kCos, kSin, kFirstWeight };

OptionalTensor weight_of(const Rope& rope, const Tensors& in, Input side) {
  if (!(side == kQ ? rope.q_norm : rope.k_norm)) return std::nullopt;
  return side == kQ ? in[kFirstWeight] : in.back();
}

/// Each pair `(a, b)` of `x` becomes `(a cos + b minus_sin, b cos + a sin)`.
at::Tensor mix_pairs(const Rope& rope, const at::Tensor& x, const at::Tensor& cos, const at::Tensor& sin,
                     const at::Tensor& minus_sin) {
  const auto per_head = [&](const at::Tensor& angles) { return angles.to(x.scalar_type()).unsqueeze(-2); };
  const std::int64_t member_dim = rope.interleaved ? -1 : -2;
  const Shape split = rope.interleaved ? Shape{rope.pairs, 2} : Shape{2, rope.pairs};
  const Tensors members = x.narrow(-1, 0, 2 * rope.pairs).unflatten(-1, split).unbind(member_dim);
  const at::Tensor a = members[0].mul(per_head(cos)).add(members[1].mul(per_head(minus_sin)));
  const at::Tensor b = members[1].mul(per_head(cos)).add(members[0].mul(per_head(sin)));
  const at::Tensor turned = at::stack({a, b}, member_dim).flatten(-2);
  return 2 * rope.pairs == rope.dim ? turned : at::cat({turned, x.slice(-1, 2 * rope.pairs)}, -1);
}

at::Tensor inverse_rms(const at::Tensor& x, double eps) {
  return x.square().mean(-1, /*keepdim=*/true).add(eps).rsqrt();
}

Tensors fused(const Rope& options, const Tensors& in) {
  const auto [q, k] = rope(in[kQ], in[kK], in[kCos], in[kSin], options.interleaved, weight_of(options, in, kQ),
                           weight_of(options, in, kK), options.eps);
  return {q, k};
}

/// The composite formula: the `torch` baseline, and in fp64 the reference. `aten` takes ATen's fused norm.
Tensors formula(const Rope& rope, bool aten, const Tensors& in) {
  Tensors out;
  for (const Input side : {kQ, kK}) {
    at::Tensor x = widened(in[side]);
    if (const OptionalTensor weight = weight_of(rope, in, side)) {
      x = aten ? at::rms_norm(x, {rope.dim}, widened(*weight), rope.eps) : x.mul(inverse_rms(x, rope.eps)).mul(*weight);
    }
    out.push_back(mix_pairs(rope, x, in[kCos], in[kSin], in[kSin].neg()).to(in[side].scalar_type()));
  }
  return out;
}

Tensors magnitude(const Rope& rope, const Tensors& in) {
  Tensors out;
  for (const Input side : {kQ, kK}) {
    at::Tensor x = rising_abs(in[side]);
    if (const OptionalTensor weight = weight_of(rope, in, side)) {
      const at::Tensor factor = inverse_rms(x, rope.eps);
      x = x.mul(with_slope_of(factor, factor.neg())).mul(rising_abs(*weight));  // the factor falls as the head grows
    }
    out.push_back(mix_pairs(rope, x, in[kCos].abs(), in[kSin].abs(), in[kSin].abs()));
  }
  return out;
}

std::string objection(const config::Case& item) {
  const std::int64_t turned = item.params.integer("rotary_dim");
  return turned % 2 != 0 || turned > item.params.integer("dim") ? "rotary_dim must be even, and at most dim" : "";
}

Problem describe(const config::Case& item, c10::Device /*device*/) {
  const std::int64_t dim = item.params.integer("dim");
  const std::int64_t turned = item.params.integer("rotary_dim");
  return rope_problem({.batch = item.params.integer("batch"),
                       .length = item.params.integer("seq_len"),
                       .q_heads = item.params.integer("q_heads"),
                       .k_heads = item.params.integer("k_heads"),
                       .dim = dim,
                       .pairs = (turned > 0 ? turned : dim) / 2,
                       .interleaved = item.params.flag("interleaved"),
                       .q_norm = item.params.flag("norm"),
                       .k_norm = item.params.flag("norm")},
                      parse_dtype(item.dtype));
}

const RegisterWorkload kRegistered({{.name = "rope",
                                     .axes = {"batch", "seq_len", "q_heads", "k_heads", "dim"},
                                     .options = {{"norm", config::OptionType::Bool, true},
                                                 {"interleaved", config::OptionType::Bool, false},
                                                 {"rotary_dim", config::OptionType::Int, std::int64_t{0}}},
                                     .objection = objection},
                                    describe});

}  // namespace

Problem rope_problem(const Rope& rope, at::ScalarType dtype) {
  const at::ScalarType wide = at::toOpMathType(dtype);
  const Operand q{.shape = {rope.batch, rope.length, rope.q_heads, rope.dim}, .dtype = dtype, .slice_dim = 1};
  const Operand k{.shape = {rope.batch, rope.length, rope.k_heads, rope.dim}, .dtype = dtype, .slice_dim = 1};
  const Operand weight{.shape = {rope.dim}, .dtype = rope.fp32_weights ? wide : dtype};
  // The op is linear in `cos` and `sin`, so they need not be those of one angle.
  Operand angles{.shape = {rope.length, rope.pairs},
                 .dtype = rope.fp32_angles ? wide : dtype,
                 .slice_dim = 0,
                 .generator = uniform_values(-1, 1),
                 .has_gradient = false};
  if (rope.angles != Rope::Angles::Shared) {
    angles.shape.insert(angles.shape.begin(), rope.angles == Rope::Angles::PerSequence ? rope.batch : 1);
    angles.slice_dim = 1;
  }

  const auto dim = static_cast<double>(rope.dim);
  const double heads = std::max(row_count(q.shape), row_count(k.shape));
  const bool normed = rope.q_norm || rope.k_norm;
  Problem problem{
      .inputs = {q.as("q", 1), k.as("k", 1), angles.as("cos"), angles.as("sin")},
      .outputs = {q.as("the turned q"), k.as("the turned k")},
      .providers = {{"fused", std::bind_front(fused, rope)},
                    baseline("torch", std::bind_front(formula, rope, false), "composite")},
      .reference = std::bind_front(formula, rope, false),
      .magnitude = std::bind_front(magnitude, rope),
      .tolerance = {.forward = arithmetic_error(dtype, normed ? dim : 2),
                    .backward = arithmetic_error(dtype, normed ? heads + dim : 2),
                    .norm_is_meaningful = !normed || dim >= 8},  // in a short head, the two terms of dx all but cancel
      .longest_sum = normed ? std::max(heads, dim) : 2,
      .backward_bytes = 2 * (q.bytes() + k.bytes() + angles.bytes()),
  };
  if (normed)
    problem.providers.push_back(baseline("aten", std::bind_front(formula, rope, true), "at::rms_norm + composite"));
  const auto add_norm = [&](const Operand& x, std::string name) {
    problem.inputs.push_back(weight.as(std::move(name), std::sqrt(row_count(x.shape))));
    problem.backward_bytes += x.bytes() + 2 * weight.bytes();
  };
  if (rope.q_norm) add_norm(q, "q_norm_weight");
  if (rope.k_norm) add_norm(k, "k_norm_weight");
  return problem;
}

}  // namespace fusekit::app

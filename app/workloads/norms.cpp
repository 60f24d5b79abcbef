#include "workloads/norms.h"

#include <ATen/ops/layer_norm.h>
#include <ATen/ops/rms_norm.h>

#include <algorithm>
#include <cmath>

#include "common/tensors.h"
#include "run/checker/magnitude.h"
#include "run/workload.h"

namespace fusekit::app {
namespace {

using Form = Norm::Form;
using Weight = Norm::Weight;

at::ScalarType weight_dtype(Weight weight, at::ScalarType dtype) {
  if (weight == Weight::Same || dtype == at::kDouble) return dtype;
  return weight == Weight::Other && dtype == at::kFloat ? at::kBFloat16 : at::kFloat;
}

OptionalTensor weight_in(const Norm& norm, const Tensors& in) {
  return norm.weight == Weight::None ? std::nullopt
                                     : std::optional(in[in.size() - (norm.bias == Weight::None ? 1 : 2)]);
}

OptionalTensor bias_in(const Norm& norm, const Tensors& in) {
  return norm.bias == Weight::None ? std::nullopt : std::optional(in.back());
}

at::Tensor plus(const at::Tensor& tensor, double offset) { return offset == 0 ? tensor : tensor.add(offset); }

at::Tensor row_mean(const at::Tensor& x) { return x.mean(-1, /*keepdim=*/true); }

at::Tensor inverse_rms(const at::Tensor& x, double eps) { return row_mean(x.square()).add(eps).rsqrt(); }

Tensors fused_layer_norm(const Norm& norm, const Tensors& in) {
  if (!norm.adds()) return {layer_norm(in[0], weight_in(norm, in), bias_in(norm, in), norm.eps)};
  const auto [y, sum] = add_layer_norm(in[0], in[1], weight_in(norm, in), bias_in(norm, in), norm.eps);
  return {y, sum};
}

Tensors fused(const Norm& norm, const Tensors& in) {
  if (norm.centered) return fused_layer_norm(norm, in);
  if (norm.form == Form::Plain) return {rms_norm(in[0], weight_in(norm, in), norm.eps, norm.offset)};
  if (norm.form == Form::Out) {
    const at::Tensor& out = in[norm.onto_x ? 0 : 1];
    rms_norm_out(out, in[0], weight_in(norm, in), norm.eps, norm.offset);
    return {out};
  }
  if (norm.form == Form::Add) {
    const auto [y, sum] = add_rms_norm(in[0], in[1], weight_in(norm, in), norm.eps, norm.offset);
    return {y, sum};
  }
  add_rms_norm_(in[0], in[1], weight_in(norm, in), norm.eps, norm.offset);
  return {in[0], in[1]};
}

/// The composite formula: the `torch` baseline, and in fp64 the reference. ATen has no in-place norm, so the baselines
/// return new tensors rather than pay for a copy.
Tensors formula(const Norm& norm, const Tensors& in) {
  const at::Tensor sum = norm.adds() ? widened(in[0]).add(in[1]) : widened(in[0]);
  const at::Tensor centered = norm.centered ? sum.sub(row_mean(sum)) : sum;
  at::Tensor y = centered.mul(inverse_rms(centered, norm.eps));
  if (const OptionalTensor weight = weight_in(norm, in)) y = y.mul(plus(weight->to(y.scalar_type()), norm.offset));
  if (const OptionalTensor bias = bias_in(norm, in)) y = y.add(*bias);
  y = y.to(in[0].scalar_type());
  return norm.adds() ? Tensors{y, sum.to(in[1].scalar_type())} : Tensors{y};
}

Tensors with_aten(const Norm& norm, const Tensors& in) {
  // Beside fp32 parameters, autocast gives ATen's layer norm an fp32 input.
  const at::Tensor x = norm.centered && norm.weight == Weight::Fp32 ? widened(in[0]) : in[0];
  const at::Tensor sum = norm.adds() ? x.add(in[1]) : x;
  const OptionalTensor weight = weight_in(norm, in);
  const OptionalTensor factor = weight ? plus(weight->to(sum.scalar_type()), norm.offset) : weight;
  OptionalTensor bias = bias_in(norm, in);
  if (bias) bias = bias->to(sum.scalar_type());
  const at::Tensor normalized = norm.centered ? at::layer_norm(sum, {sum.size(-1)}, factor, bias, norm.eps)
                                              : at::rms_norm(sum, {sum.size(-1)}, factor, norm.eps);
  const at::Tensor y = normalized.to(in[0].scalar_type());
  return norm.adds() ? Tensors{y, sum} : Tensors{y};
}

Tensors magnitude(const Norm& norm, const Tensors& in) {
  const at::Tensor exact = norm.adds() ? in[0].add(in[1]) : in[0];
  const at::Tensor sum = rising_abs(exact);
  const at::Tensor centered = norm.centered ? sum.add(row_mean(sum)) : sum;
  // The factor is the true one. It falls as the row spreads, by half its cube for each unit of the mean square.
  const at::Tensor factor = inverse_rms(norm.centered ? exact.sub(row_mean(exact)) : exact, norm.eps).detach();
  at::Tensor y = centered.mul(with_slope_of(factor, row_mean(centered.square()).mul(factor.pow(3)).div(2)));
  if (const OptionalTensor weight = weight_in(norm, in)) y = y.mul(rising_abs(*weight).add(std::abs(norm.offset)));
  if (const OptionalTensor bias = bias_in(norm, in)) y = y.add(rising_abs(*bias));
  return norm.adds() ? Tensors{y, sum} : Tensors{y};
}

std::string objection(const config::Case& item) {
  const bool in_place = item.params.contains("in_place") && item.params.flag("in_place");
  if (in_place && item.pass != "fwd") return "an in-place norm has no backward, only the pass fwd";
  return item.params.number("eps") < 0 ? "eps must not be negative" : "";
}

Workload norm_workload(std::string name, Form form, Form in_place_form) {
  using enum config::OptionType;
  std::vector<config::OptionSpec> options = {
      {"in_place", Bool, false}, {"eps", Float, kDefaultEps}, {"weight_offset", Float, 0.0}};
  if (form == Form::Add) options.push_back({.name = "fp32_residual", .type = Bool, .omitted_at_default = true});
  return {{.name = std::move(name), .axes = {"rows", "hidden"}, .options = std::move(options), .objection = objection},
          [=](const config::Case& item, c10::Device /*device*/) {
            const Norm norm{
                .form = item.params.flag("in_place") ? in_place_form : form,
                .eps = item.params.number("eps"),
                .offset = item.params.number("weight_offset"),
                .onto_x = true,
                .fp32_residual = item.params.contains("fp32_residual") && item.params.flag("fp32_residual")};
            const Shape shape = {item.params.integer("rows"), item.params.integer("hidden")};
            return norm_problem(norm, shape, parse_dtype(item.dtype));
          }};
}

Workload layer_norm_workload(std::string name, Form form) {
  using enum config::OptionType;
  std::vector<config::OptionSpec> options = {
      {"eps", Float, kDefaultLayerNormEps}, {"bias", Bool, true}, {"mixed_precision", Bool, false}};
  return {{.name = std::move(name), .axes = {"rows", "hidden"}, .options = std::move(options), .objection = objection},
          [=](const config::Case& item, c10::Device /*device*/) {
            const bool mixed = item.params.flag("mixed_precision");
            const Weight parameters = mixed ? Weight::Fp32 : Weight::Same;
            const Norm norm{.form = form,
                            .weight = parameters,
                            .eps = item.params.number("eps"),
                            .fp32_residual = mixed,
                            .centered = true,
                            .bias = item.params.flag("bias") ? parameters : Weight::None};
            const Shape shape = {item.params.integer("rows"), item.params.integer("hidden")};
            return norm_problem(norm, shape, parse_dtype(item.dtype));
          }};
}

const RegisterWorkload kLayer(layer_norm_workload("layer_norm", Form::Plain));
const RegisterWorkload kAddLayer(layer_norm_workload("add_layer_norm", Form::Add));
const RegisterWorkload kPlain(norm_workload("rms_norm", Form::Plain, Form::Out));
const RegisterWorkload kAdd(norm_workload("add_rms_norm", Form::Add, Form::AddInPlace));

}  // namespace

Problem norm_problem(const Norm& norm, const Shape& shape, at::ScalarType dtype) {
  const double rows = row_count(shape);
  const auto width = static_cast<double>(shape.back());
  const bool writes_x = norm.form == Form::AddInPlace || (norm.form == Form::Out && norm.onto_x);
  const Operand x{.shape = shape,
                  .dtype = dtype,
                  .slice_dim = longest_dim_besides(shape, std::ssize(shape) - 1),
                  .has_gradient = !norm.writes(),
                  .written = writes_x};
  Operand residual = x;
  if (norm.adds() && norm.fp32_residual && dtype != at::kDouble) residual.dtype = at::kFloat;
  const Operand weight{
      .shape = {shape.back()}, .dtype = weight_dtype(norm.weight, dtype), .has_gradient = x.has_gradient};
  const Operand bias{.shape = weight.shape, .dtype = weight_dtype(norm.bias, dtype)};
  const std::string aten_path = norm.centered ? "at::layer_norm" : "at::rms_norm";

  // With a residual, the backward reads the rounded sum, which enters a term twice, and three more times through the
  // row's statistic, where the roundings average out.
  const double saved_sum = norm.adds() ? (2 + 3 / std::sqrt(width + 1)) * unit_roundoff(residual.dtype) : 0;
  // The backward reads x or the sum, and each incoming gradient. A residual of x's dtype shares x's gradient.
  const int residual_passes = norm.adds() ? (residual.dtype == dtype ? 2 : 3) : 1;
  Problem problem{
      .inputs = {x.as("x", 1)},
      .outputs = {x.as("the norm")},
      .providers = {{"fused", std::bind_front(fused, norm)},
                    baseline("torch", std::bind_front(formula, norm), "composite"),
                    baseline("aten", std::bind_front(with_aten, norm), norm.adds() ? "add + " + aten_path : aten_path)},
      .reference = std::bind_front(formula, norm),
      .magnitude = std::bind_front(magnitude, norm),
      .tolerance = {.forward = arithmetic_error(dtype, width),
                    .backward = arithmetic_error(dtype, rows + width) + saved_sum,
                    .norm_is_meaningful = width >= 8},  // in a short row, the two terms of dx all but cancel
      .longest_sum = std::max(rows, width),
      .in_place = norm.writes(),
      .backward_bytes = 2 * x.bytes() + residual_passes * residual.bytes() + 2 * weight.bytes(),
  };
  if (norm.form == Form::Out && !norm.onto_x) problem.inputs.emplace_back(x.as("out")).written = true;
  if (norm.adds()) {
    problem.inputs.push_back(residual.as("residual", 1));
    problem.outputs.push_back(residual.as("the sum"));
  }
  for (Operand& output : problem.outputs) output.written = false;
  if (norm.weight != Weight::None) problem.inputs.push_back(weight.as("weight", std::sqrt(rows)));
  if (norm.bias != Weight::None) {
    problem.inputs.push_back(bias.as("bias", std::sqrt(rows)));
    problem.backward_bytes += bias.bytes();
  }
  return problem;
}

}  // namespace fusekit::app

#include "workloads/common/product.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <cmath>

#include "activation/formula.h"
#include "fusekit/kernel_paths.h"
#include "run/checker/magnitude.h"
#include "run/outcome.h"
#include "run/tf32_switch.h"
#include "workloads/common/cublaslt.h"

namespace fusekit::app {
namespace {

using Preactivation = at::Tensor (*)(const Tensors&);

bool has_kink(Activation activation) { return activation == Activation::Relu || activation == Activation::LeakyRelu; }

Function plain(Preactivation preactivation, Activation activation) {
  return [=](const Tensors& in) -> Tensors { return {formula::activate(preactivation(in), activation)}; };
}

at::Tensor slope(const at::Tensor& z, Activation activation) {
  const at::AutoGradMode enabled(true);
  const at::Tensor leaf = z.detach().requires_grad_();
  formula::activate(leaf, activation).sum().backward();
  return leaf.grad();
}

at::Tensor magnitude(Preactivation preactivation, Activation activation, const Tolerance& tolerance, Tensors in) {
  Tensors positive;
  for (at::Tensor& input : in) {
    positive.push_back(rising_abs(input));
    input = input.detach();
  }
  at::Tensor terms = preactivation(positive);
  if (activation == Activation::None || (has_kink(activation) && !terms.requires_grad())) return terms;
  const at::Tensor z = preactivation(in);
  const at::Tensor steepness = slope(z, activation).abs();
  if (has_kink(activation)) return with_slope_of(terms, terms.mul(steepness));
  // On a curve, an error in z moves the slope too: z's own error in the forward, and its rounding when z is saved.
  constexpr double kMostCurvature = 2.0;
  const at::Tensor z_error = terms.detach().add(1).mul(tolerance.forward / tolerance.backward).add(z.abs());
  return with_slope_of(steepness.add(1).mul(terms).add(1), terms.mul(steepness.add(z_error, kMostCurvature)));
}

Tolerance tolerance_of(double m, double k, double n, at::ScalarType dtype, const ProductOptions& options) {
  const double rounded_operands = dtype == at::kFloat && options.tf32 ? 2 * unit_roundoff(at::kHalf) : 0;
  // The pre-activation's gradient is stored in the dtype, and so is the value that this gradient is computed from.
  const double stored = options.activation == Activation::None ? 0 : 2 * unit_roundoff(dtype);
  return {.forward = arithmetic_error(dtype, k) + rounded_operands,
          .backward = arithmetic_error(dtype, m + k + n) + rounded_operands + stored,
          .norm_is_meaningful = m >= 8 && n >= 8};
}

Provider fused_provider(std::string name, const Product& product, Activation activation, const std::string& kernel) {
  Provider provider{std::move(name), [fused = product.fused, activation](const Tensors& in) -> Tensors {
                      return {fused(in, activation)};
                    }};
  if (!kernel.empty()) provider.scope = [kernel] { return std::make_shared<ForceGemmKernel>(kernel); };
  return provider;
}

/// `function` of all inputs but the last, plus `term` of the last.
Function plus_last(const Function& function, at::Tensor (*term)(const at::Tensor&)) {
  return [=](const Tensors& in) -> Tensors { return {function({in.begin(), in.end() - 1})[0].add(term(in.back()))}; };
}

void add_residual(Problem& problem, Activation activation) {
  const auto itself = [](const at::Tensor& residual) { return residual; };
  problem.inputs.push_back(problem.outputs[0].as("residual", 1));
  problem.providers.back().call = plus_last(problem.providers.back().call, itself);
  problem.reference = plus_last(problem.reference, itself);
  problem.magnitude = plus_last(problem.magnitude, rising_abs);
  if (const Function distance = problem.distance_to_kink) {
    problem.distance_to_kink = [=](const Tensors& in) { return distance({in.begin(), in.end() - 1}); };
  }
  // After an activation, the residual is added by a kernel of its own.
  if (activation != Activation::None) problem.intermediate_roundings = 1;
}

/// The engine's kernels that can run the forward product.
std::vector<std::string> kernel_choices(const Product& product, c10::Device device, bool tf32) {
  const Tf32Switch tf32_switch(tf32);
  const auto options = at::device(device).dtype(product.a.dtype);
  const at::Tensor b = at::empty(product.b.shape, options);
  return gemm_kernels(at::empty(product.a.shape, options).flatten(0, -2), product.b_transposed ? b.t() : b);
}

/// Only the engine knows its kernels' names.
std::string objection(const config::Case& item) {
  const std::string& kernel = item.params.text("kernel");
  if (kernel == "all" || attempt([&] { const ForceGemmKernel force(kernel); }).ok()) return "";
  return "kernel must be auto, fallback, all, or a name that kernel=all gives, such as 128x256_2x1";
}

}  // namespace

Problem product_problem(Product product, const ProductOptions& options) {
  const Activation activation = options.activation;
  Operand y = product.a.as("the output", 1);
  y.shape.back() = product.b.shape.at(product.b_transposed ? 0 : 1);
  const double m = row_count(y.shape);
  const auto k = static_cast<double>(product.a.shape.back());
  const auto n = static_cast<double>(y.shape.back());

  // As in a trained layer, the product has a deviation of 1, so that its square still fits in fp16.
  product.b.deviation = 1 / std::sqrt(std::max(k, 1.0));
  product.a.usual_size = std::sqrt(n) * product.b.deviation;
  product.b.usual_size = std::sqrt(m);

  const Preactivation z = product.preactivation;
  const Preactivation eager = product.faster_preactivation != nullptr ? product.faster_preactivation : z;
  const Tolerance tolerance = tolerance_of(m, k, n, y.dtype, options);
  Problem problem{
      .inputs = {product.a, product.b},
      .outputs = {y},
      .providers = {fused_provider("fused", product, activation, options.kernel),
                    baseline("torch", plain(eager, activation), "ATen")},
      .reference = plain(z, activation),
      .magnitude = [=](const Tensors& in) -> Tensors { return {magnitude(z, activation, tolerance, in)}; },
      .tolerance = tolerance,
      .longest_sum = std::max({m, n, k, 1.0}),
      .tf32 = options.tf32,
      // Reads a, b, the gradient and what the activation saved; writes da and db.
      .backward_bytes =
          2 * (product.a.bytes() + product.b.bytes()) + (activation == Activation::None ? 1 : 2) * y.bytes(),
      .forward_flops = 2 * m * k * n,
      .backward_flops = 4 * m * k * n,
  };
  if (product.addend) {
    const bool whole = product.addend->shape == y.shape;
    problem.inputs.push_back(product.addend->as(product.addend->name, whole ? 1 : std::sqrt(m)));
    // Without an activation, a whole addend's gradient is the incoming gradient itself.
    if (!whole || activation != Activation::None) problem.backward_bytes += product.addend->bytes();
  }
  if (has_kink(activation)) problem.distance_to_kink = plain(z, Activation::None);
  if (product.has_residual) add_residual(problem, activation);
  return problem;
}

config::OpSpec product_spec(std::string name, std::vector<std::string> axes, const std::string& addend_option) {
  using enum config::OptionType;
  return {.name = std::move(name),
          .axes = std::move(axes),
          .options = {{addend_option, Bool, false},
                      {"activation", Enum, "none", {kActivationNames.begin(), kActivationNames.end()}},
                      {"tf32", Bool, false},
                      {"kernel", String, "auto"}},
          .dtypes = {"fp16", "bf16", "fp32"},
          .objection = objection};
}

Problem product_problem(const Product& product, const config::Case& item, c10::Device device) {
  const std::string& kernel = item.params.text("kernel");
  const ProductOptions options{.activation = parse_activation(item.params.text("activation")),
                               .tf32 = item.params.flag("tf32"),
                               .kernel = kernel == "auto" || kernel == "all" ? "" : kernel};
  Problem problem = product_problem(product, options);
  std::vector<Provider>& providers = problem.providers;
  if (kernel == "all") {
    for (const std::string& choice : kernel_choices(product, device, options.tf32)) {
      providers.insert(providers.end() - 1, fused_provider("fused:" + choice, product, options.activation, choice));
    }
  }
#ifdef FUSEKIT_WITH_CUDA
  if (device.is_cuda()) {
    std::ranges::move(cublaslt_providers(product, options.activation, options.tf32), std::back_inserter(providers));
  }
#endif
  return problem;
}

}  // namespace fusekit::app

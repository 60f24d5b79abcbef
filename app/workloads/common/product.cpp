#include "workloads/common/product.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/silu.h>

#include <algorithm>
#include <cmath>

#include "fusekit/kernel_paths.h"
#include "run/outcome.h"
#include "run/tf32_switch.h"
#include "workloads/common/cublaslt.h"

namespace fusekit::app {
namespace {

/// The engine's kernels that can run the forward product.
std::vector<std::string> kernel_choices(const Product& product, c10::Device device, bool tf32) {
  const Tf32Switch tf32_switch(tf32);
  const auto options = at::device(device).dtype(product.a.dtype);
  const at::Tensor b = at::empty(product.b.shape, options);
  return gemm_kernels(at::empty(product.a.shape, options).flatten(0, -2), product.b_transposed ? b.t() : b);
}

Provider forced(std::string name, Function call, const std::string& kernel) {
  return {.name = std::move(name), .call = std::move(call), .scope = [kernel] {
            return std::make_shared<ForceGemmKernel>(kernel);
          }};
}

/// `kernel` is "auto", "all", "fallback" or the name of one of the engine's kernels.
std::vector<Provider> our_providers(const config::Case& item, c10::Device device, const Product& product) {
  const Function call = [fused = product.fused, activation = parse_activation(item.params.text("activation"))](
                            const Tensors& in) -> Tensors { return {fused(in, activation)}; };
  const std::string& kernel = item.params.text("kernel");
  if (kernel != "auto" && kernel != "all") return {forced("fused", call, kernel)};

  std::vector<Provider> providers = {{"fused", call}};
  if (kernel == "all") {
    for (const std::string& choice : kernel_choices(product, device, item.params.flag("tf32"))) {
      providers.push_back(forced("fused:" + choice, call, choice));
    }
  }
  return providers;
}

/// Only the engine knows its kernels' names.
std::string objection(const config::Case& item) {
  const std::string& kernel = item.params.text("kernel");
  if (kernel == "all" || attempt([&] { const ForceGemmKernel force(kernel); }).ok()) return "";
  return "kernel must be auto, fallback, all, or a name that kernel=all gives, such as 128x256_2x1";
}

}  // namespace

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

at::Tensor activate(const at::Tensor& z, Activation activation) {
  switch (activation) {
    case Activation::None:
      break;
    case Activation::Relu:
      return z.relu();
    case Activation::LeakyRelu:
      return at::leaky_relu(z, 0.01);
    case Activation::Gelu:
      return at::gelu(z);
    case Activation::GeluTanh:
      return at::gelu(z, "tanh");
    case Activation::SquaredRelu:
      return z.relu().square();
    case Activation::StarRelu:
      return 0.8944 * z.relu().square() - 0.4472;
    case Activation::Smelu:
      return z.where(z >= 2, (z + 2).relu().square() / 8);
    case Activation::Silu:
      return at::silu(z);
  }
  return z;
}

Problem product_problem(const config::Case& item, c10::Device device, Product product) {
  const Activation activation = parse_activation(item.params.text("activation"));
  Operand y = product.a.as("the output", 1);
  y.shape.back() = product.b.shape.at(product.b_transposed ? 0 : 1);
  const auto k = std::max(1.0, static_cast<double>(product.a.shape.back()));
  const auto n = std::max(1.0, static_cast<double>(y.shape.back()));
  const double m = y.elements() / n;

  // As in a trained layer, the product has a deviation of 1, so that its square still fits in fp16.
  product.b.deviation = 1 / std::sqrt(k);
  product.a.usual_size = std::sqrt(n / k);
  product.b.usual_size = std::sqrt(m);

  const Function plain = [activation, z = product.preactivation](const Tensors& in) -> Tensors {
    return {activate(z(in), activation)};
  };
  Problem problem{
      .inputs = {product.a, product.b},
      .outputs = {y},
      .providers = our_providers(item, device, product),
      .reference = plain,
      .longest_sum = std::max({m, n, k}),
      .tf32 = item.params.flag("tf32"),
      // Reads a, b, the gradient and what the activation saved; writes da and db.
      .backward_bytes =
          2 * (product.a.bytes() + product.b.bytes()) + (activation == Activation::None ? 1 : 2) * y.bytes(),
      .forward_flops = 2 * y.elements() * static_cast<double>(product.a.shape.back()),
  };
  problem.backward_flops = 2 * problem.forward_flops;

  if (product.addend) {
    const bool whole = product.addend->shape == y.shape;
    problem.inputs.push_back(product.addend->as(product.addend->name, whole ? 1 : std::sqrt(m)));
    // Without an activation, a whole addend's gradient is the incoming one.
    if (!whole || activation != Activation::None) problem.backward_bytes += product.addend->bytes();
  }
  if (activation == Activation::Relu || activation == Activation::LeakyRelu) {
    problem.distance_to_kink = [z = product.preactivation](const Tensors& in) -> Tensors { return {z(in)}; };
  }

  problem.providers.push_back({"torch", plain, "ATen"});
#ifdef FUSEKIT_WITH_CUDA
  if (device.is_cuda()) {
    std::ranges::move(cublaslt_providers(product, activation, problem.tf32), std::back_inserter(problem.providers));
  }
#endif
  return problem;
}

}  // namespace fusekit::app

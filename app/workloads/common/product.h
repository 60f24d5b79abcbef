// What the workloads of linear and matmul share: `activation(a @ b + addend)`, its costs, bounds and providers.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "fusekit/activation.h"
#include "run/workload.h"

namespace fusekit::app {

/// The inputs are `a`, `b`, the addend if there is one (a bias, or anything that broadcasts to the output), and the
/// residual if there is one.
struct Product {
  Operand a;  ///< [..., K]
  Operand b;  ///< [K, N], or [N, K] if `b_transposed`
  std::optional<Operand> addend = std::nullopt;
  bool b_transposed = false;

  /// Whether a tensor like the output is added after the activation.
  bool has_residual = false;

  /// The op before its activation, in plain ATen calls. The residual is not among the arguments.
  at::Tensor (*preactivation)(const Tensors&) = nullptr;

  /// If set, a form of `preactivation` that eager PyTorch runs faster, for the `torch` baseline.
  at::Tensor (*faster_preactivation)(const Tensors&) = nullptr;

  std::function<at::Tensor(const Tensors&, Activation)> fused;
};

struct ProductOptions {
  Activation activation = Activation::None;
  bool tf32 = false;

  /// A name for ForceGemmKernel, or empty to force nothing.
  std::string kernel = {};
};

/// `x` is `[..., K]`.
Product linear_product(const Shape& x, std::int64_t out_features, bool has_bias, at::ScalarType dtype,
                       bool has_residual = false);

Product matmul_product(std::int64_t m, std::int64_t k, std::int64_t n, const std::optional<Shape>& addend,
                       at::ScalarType dtype);

/// The providers are `fused` and `torch`.
Problem product_problem(Product product, const ProductOptions& options);

/// The options are a flag for the addend, `activation`, `tf32` and `kernel`.
config::OpSpec product_spec(std::string name, std::vector<std::string> axes, const std::string& addend_option);

/// The problem for a case of `product_spec`, with every provider that the device has.
Problem product_problem(const Product& product, const config::Case& item, c10::Device device);

}  // namespace fusekit::app

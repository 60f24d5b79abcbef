// What the workloads of linear and matmul share: `activation(a @ b + addend)`, its costs and its providers.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "fusekit/activation.h"
#include "run/workload.h"

namespace fusekit::app {

/// The options are a flag for the addend, `activation`, `tf32` and `kernel`.
config::OpSpec product_spec(std::string name, std::vector<std::string> axes, const std::string& addend_option);

/// The inputs are `a`, `b` and, if there is one, the addend: a bias or a whole matrix.
struct Product {
  Operand a;  ///< [..., K]
  Operand b;  ///< [K, N], or [N, K] if `b_transposed`
  std::optional<Operand> addend = std::nullopt;
  bool b_transposed = false;

  /// The op before its activation, in plain ATen calls.
  std::function<at::Tensor(const Tensors&)> preactivation;

  std::function<at::Tensor(const Tensors&, Activation)> fused;
};

Problem product_problem(const config::Case& item, c10::Device device, Product product);

/// In plain ATen calls.
at::Tensor activate(const at::Tensor& z, Activation activation);

}  // namespace fusekit::app

// torch::nn modules on the fused ops. They work with torch::optim, torch::save, clone() and nn::Sequential.
#pragma once

#include <torch/nn/cloneable.h>
#include <torch/nn/init.h>
#include <torch/nn/options/linear.h>
#include <torch/nn/pimpl.h>

#include <cmath>
#include <cstdint>
#include <optional>
#include <ostream>
#include <tuple>

#include "fusekit/ops.h"

namespace fusekit {
namespace detail {

inline std::optional<at::Tensor> if_defined(const at::Tensor& parameter) {
  return parameter.defined() ? std::optional(parameter) : std::nullopt;
}

}  // namespace detail

/// torch::nn::Linear followed by an activation, in one kernel. It has the same parameter names and draws the same
/// initial values from the same seed, so each loads the other's checkpoints.
///
///     fusekit::Linear up(1024, 4096, fusekit::Activation::Gelu);
///     fusekit::Linear down(torch::nn::LinearOptions(4096, 1024).bias(false));
class LinearImpl : public torch::nn::Cloneable<LinearImpl> {
 public:
  LinearImpl(std::int64_t in_features, std::int64_t out_features, Activation then = Activation::None)
      : LinearImpl(torch::nn::LinearOptions(in_features, out_features), then) {}

  explicit LinearImpl(const torch::nn::LinearOptions& linear_options, Activation then = Activation::None)
      : options(linear_options), activation(then) {
    LinearImpl::reset();
  }

  void reset() override {
    weight = register_parameter("weight", torch::empty({options.out_features(), options.in_features()}));
    bias = register_parameter("bias", options.bias() ? torch::empty({options.out_features()}) : at::Tensor(),
                              /*requires_grad=*/options.bias());
    reset_parameters();
  }

  /// Draws both parameters uniformly from within `1 / sqrt(in_features)` of zero.
  void reset_parameters() {
    const std::int64_t fan_in = options.in_features();
    if (weight.numel() > 0) torch::nn::init::kaiming_uniform_(weight, std::sqrt(5.0));
    const double bound = fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0.0;
    if (bias.defined()) torch::nn::init::uniform_(bias, -bound, bound);
  }

  at::Tensor forward(const at::Tensor& x) { return fusekit::linear(x, weight, detail::if_defined(bias), activation); }

  void pretty_print(std::ostream& stream) const override {
    stream << "fusekit::Linear(in_features=" << options.in_features() << ", out_features=" << options.out_features()
           << ", bias=" << (options.bias() ? "true" : "false") << ", activation=" << to_string(activation) << ")";
  }

  torch::nn::LinearOptions options;
  Activation activation;
  /// `[out_features, in_features]`
  at::Tensor weight;
  /// `[out_features]`, or undefined without a bias.
  at::Tensor bias;
};

TORCH_MODULE(Linear);

struct MLPOptions {
  MLPOptions(std::int64_t width, std::int64_t hidden, Activation activation)
      : width_(width), hidden_(hidden), activation_(activation) {}

  /// The size of the input's and the output's last dimension.
  TORCH_ARG(std::int64_t, width);
  TORCH_ARG(std::int64_t, hidden);
  TORCH_ARG(Activation, activation);
  TORCH_ARG(bool, gated) = false;
  /// Whether each projection has a bias.
  TORCH_ARG(bool, bias) = false;
  /// Keeps only the input for the backward, which then repeats the first product.
  TORCH_ARG(bool, recompute) = false;
};

/// `mlp`, with its parameters in the submodules `gate_proj`, `up_proj` and `down_proj`, as Llama's checkpoints have
/// them.
///
///     fusekit::MLP swiglu(fusekit::MLPOptions(1024, 3072, fusekit::Activation::Silu).gated(true));
class MLPImpl : public torch::nn::Cloneable<MLPImpl> {
 public:
  MLPImpl(std::int64_t width, std::int64_t hidden, Activation activation)
      : MLPImpl(MLPOptions(width, hidden, activation)) {}

  explicit MLPImpl(const MLPOptions& mlp_options) : options(mlp_options) { MLPImpl::reset(); }

  void reset() override {
    const auto projection = [&](const char* name, std::int64_t in, std::int64_t out) {
      return register_module(name, Linear(torch::nn::LinearOptions(in, out).bias(options.bias())));
    };
    if (options.gated()) gate_proj = projection("gate_proj", options.width(), options.hidden());
    up_proj = projection("up_proj", options.width(), options.hidden());
    down_proj = projection("down_proj", options.hidden(), options.width());
  }

  at::Tensor forward(const at::Tensor& x) { return forward_with_residual(x, std::nullopt); }

  /// The block's output plus `residual`, which the last product adds.
  at::Tensor forward_with_residual(const at::Tensor& x, const std::optional<at::Tensor>& residual) {
    using detail::if_defined;
    return fusekit::mlp(x, up_proj->weight, down_proj->weight, options.activation(),
                        gate_proj ? if_defined(gate_proj->weight) : std::nullopt, if_defined(up_proj->bias),
                        gate_proj ? if_defined(gate_proj->bias) : std::nullopt, if_defined(down_proj->bias), residual,
                        options.recompute());
  }

  void pretty_print(std::ostream& stream) const override {
    stream << "fusekit::MLP(activation=" << to_string(options.activation())
           << ", recompute=" << (options.recompute() ? "true" : "false") << ")";
  }

  MLPOptions options;
  Linear gate_proj{nullptr};  ///< empty unless `gated`
  Linear up_proj{nullptr};
  Linear down_proj{nullptr};
};

TORCH_MODULE(MLP);

struct RMSNormOptions {
  RMSNormOptions(std::int64_t width) : width_(width) {}  // NOLINT(google-explicit-constructor): as in torch::nn

  /// The size of the input's last dimension.
  TORCH_ARG(std::int64_t, width);
  TORCH_ARG(double, eps) = kDefaultEps;
  /// Whether there is a weight.
  TORCH_ARG(bool, elementwise_affine) = true;
  /// Added to the weight, which starts at `1 - weight_offset`.
  TORCH_ARG(double, weight_offset) = 0.0;
};

/// `rms_norm` over the last dimension, with a parameter named `weight`.
///
///     fusekit::RMSNorm norm(4096);
///     fusekit::RMSNorm centred(fusekit::RMSNormOptions(4096).eps(1e-5).weight_offset(1.0));
class RMSNormImpl : public torch::nn::Cloneable<RMSNormImpl> {
 public:
  explicit RMSNormImpl(const RMSNormOptions& norm_options) : options(norm_options) { RMSNormImpl::reset(); }

  void reset() override {
    const bool affine = options.elementwise_affine();
    weight = register_parameter("weight", affine ? torch::empty({options.width()}) : at::Tensor(), affine);
    reset_parameters();
  }

  void reset_parameters() {
    if (weight.defined()) torch::nn::init::constant_(weight, 1.0 - options.weight_offset());
  }

  at::Tensor forward(const at::Tensor& x) {
    return fusekit::rms_norm(x, detail::if_defined(weight), options.eps(), options.weight_offset());
  }

  /// `add_rms_norm`: the norm of `x + residual`, and that sum.
  std::tuple<at::Tensor, at::Tensor> forward_with_residual(const at::Tensor& x, const at::Tensor& residual) {
    return fusekit::add_rms_norm(x, residual, detail::if_defined(weight), options.eps(), options.weight_offset());
  }

  void pretty_print(std::ostream& stream) const override {
    stream << "fusekit::RMSNorm(" << options.width() << ", eps=" << options.eps()
           << ", elementwise_affine=" << (options.elementwise_affine() ? "true" : "false")
           << ", weight_offset=" << options.weight_offset() << ")";
  }

  RMSNormOptions options;
  /// `[width]`, or undefined without `elementwise_affine`.
  at::Tensor weight;
};

TORCH_MODULE(RMSNorm);

struct LayerNormOptions {
  LayerNormOptions(std::int64_t width) : width_(width) {}  // NOLINT(google-explicit-constructor): as in torch::nn

  /// The size of the input's last dimension.
  TORCH_ARG(std::int64_t, width);
  TORCH_ARG(double, eps) = kDefaultLayerNormEps;
  /// Whether there are parameters.
  TORCH_ARG(bool, elementwise_affine) = true;
  /// Whether the parameters include a bias.
  TORCH_ARG(bool, bias) = true;
};

/// `layer_norm` over the last dimension. It has the parameters of torch::nn::LayerNorm, so each loads the other's
/// checkpoints.
///
///     fusekit::LayerNorm norm(768);
///     fusekit::LayerNorm unbiased(fusekit::LayerNormOptions(768).bias(false));
class LayerNormImpl : public torch::nn::Cloneable<LayerNormImpl> {
 public:
  explicit LayerNormImpl(const LayerNormOptions& norm_options) : options(norm_options) { LayerNormImpl::reset(); }

  void reset() override {
    const bool affine = options.elementwise_affine();
    const bool biased = affine && options.bias();
    weight = register_parameter("weight", affine ? torch::empty({options.width()}) : at::Tensor(), affine);
    bias = register_parameter("bias", biased ? torch::empty({options.width()}) : at::Tensor(), biased);
    reset_parameters();
  }

  void reset_parameters() {
    if (weight.defined()) torch::nn::init::ones_(weight);
    if (bias.defined()) torch::nn::init::zeros_(bias);
  }

  at::Tensor forward(const at::Tensor& x) {
    return fusekit::layer_norm(x, detail::if_defined(weight), detail::if_defined(bias), options.eps());
  }

  /// `add_layer_norm`: the norm of `x + residual`, and that sum.
  std::tuple<at::Tensor, at::Tensor> forward_with_residual(const at::Tensor& x, const at::Tensor& residual) {
    return fusekit::add_layer_norm(x, residual, detail::if_defined(weight), detail::if_defined(bias), options.eps());
  }

  void pretty_print(std::ostream& stream) const override {
    stream << "fusekit::LayerNorm(" << options.width() << ", eps=" << options.eps()
           << ", elementwise_affine=" << (options.elementwise_affine() ? "true" : "false")
           << ", bias=" << (bias.defined() ? "true" : "false") << ")";
  }

  LayerNormOptions options;
  /// `[width]`, or undefined without `elementwise_affine`.
  at::Tensor weight;
  /// `[width]`, or undefined without `elementwise_affine` or `bias`.
  at::Tensor bias;
};

TORCH_MODULE(LayerNorm);

}  // namespace fusekit

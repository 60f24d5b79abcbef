// Fused ops with autograd. Each is also a dispatcher op, `torch.ops.fusekit.NAME`.
//
// All take bf16, fp16 or fp32 on a GPU, and fp64 too on the CPU. They compute in fp32 and round once, give the same
// bits on every run, and can be captured in a CUDA graph. A wrong argument throws c10::Error.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>

#include "fusekit/activation.h"

namespace fusekit {

inline constexpr double kDefaultEps = 1e-6;
inline constexpr double kDefaultLayerNormEps = 1e-5;

/// `x * rsqrt(mean(x^2) + eps) * (weight + weight_offset)` over the last dimension.
/// `weight` has x's dtype or fp32, or any dtype beside an fp32 x. Without one the last factor is 1.
at::Tensor rms_norm(const at::Tensor& x, const std::optional<at::Tensor>& weight, double eps = kDefaultEps,
                    double weight_offset = 0.0);

/// `rms_norm` into `out`, which may be `x` itself. Refuses tensors that need a gradient.
void rms_norm_out(const at::Tensor& out, const at::Tensor& x, const std::optional<at::Tensor>& weight,
                  double eps = kDefaultEps, double weight_offset = 0.0);

/// `(rms_norm(s), s)` with `s = x + residual`. The norm takes `s` in fp32, before it is rounded.
/// `residual` and `s` have x's dtype or fp32.
std::tuple<at::Tensor, at::Tensor> add_rms_norm(const at::Tensor& x, const at::Tensor& residual,
                                                const std::optional<at::Tensor>& weight, double eps = kDefaultEps,
                                                double weight_offset = 0.0);

/// `add_rms_norm` in place: `x` gets the norm and `residual` the sum. Refuses tensors that need a gradient.
void add_rms_norm_(const at::Tensor& x, const at::Tensor& residual, const std::optional<at::Tensor>& weight,
                   double eps = kDefaultEps, double weight_offset = 0.0);

/// `(x - mean(x)) * rsqrt(variance(x) + eps) * weight + bias` over the last dimension.
/// `weight` and `bias` each have x's dtype or fp32, or any dtype beside an fp32 x.
at::Tensor layer_norm(const at::Tensor& x, const std::optional<at::Tensor>& weight,
                      const std::optional<at::Tensor>& bias, double eps = kDefaultLayerNormEps);

/// `(layer_norm(s), s)` with `s = x + residual`, under the rules of `add_rms_norm`.
std::tuple<at::Tensor, at::Tensor> add_layer_norm(const at::Tensor& x, const at::Tensor& residual,
                                                  const std::optional<at::Tensor>& weight,
                                                  const std::optional<at::Tensor>& bias,
                                                  double eps = kDefaultLayerNormEps);

/// Rotary position embedding of `q`, `[B, T, Hq, D]`, and `k`, `[B, T, Hk, D]`. `cos` and `sin` are `[T, R/2]`,
/// `[1, T, R/2]` or `[B, T, R/2]`, and get no gradient. Pair i of a head is channels `(i, i + R/2)`, or with
/// `interleaved` `(2i, 2i + 1)`, and channels from R on pass. A norm weight `[D]` first applies `rms_norm` to each
/// head.
std::tuple<at::Tensor, at::Tensor> rope(const at::Tensor& q, const at::Tensor& k, const at::Tensor& cos,
                                        const at::Tensor& sin, bool interleaved = false,
                                        const std::optional<at::Tensor>& q_norm_weight = std::nullopt,
                                        const std::optional<at::Tensor>& k_norm_weight = std::nullopt,
                                        double eps = kDefaultEps);

/// RWKV-7's key update, `k * (1 + (a - 1) * ka)`. `k` and `a` are `[..., D]`; `ka` is `[D]` or `[1, ..., 1, D]`.
at::Tensor k_update(const at::Tensor& k, const at::Tensor& a, const at::Tensor& ka);

/// `activation(x @ weight^T + bias) + residual`. `x` is `[..., K]`, `weight` is `[N, K]`, `bias` is `[N]` and
/// `residual` is `[..., N]`. An fp32 residual beside a 16-bit `x` makes the result fp32. fp32 products use TF32 only
/// while LibTorch's TF32 switch is on.
at::Tensor linear(const at::Tensor& x, const at::Tensor& weight, const std::optional<at::Tensor>& bias = std::nullopt,
                  Activation activation = Activation::None, const std::optional<at::Tensor>& residual = std::nullopt);

/// `activation(a @ b + addend)`. `a` is `[M, K]`, `b` is `[K, N]`, and `addend` is `[M, N]` or broadcasts to it.
/// fp32 products use TF32 only while LibTorch's TF32 switch is on.
at::Tensor matmul(const at::Tensor& a, const at::Tensor& b, const std::optional<at::Tensor>& addend = std::nullopt,
                  Activation activation = Activation::None);

/// `activation(gate) * up`. The two have one shape, and may be the halves of one tensor.
at::Tensor gated_activation(const at::Tensor& gate, const at::Tensor& up, Activation activation = Activation::Silu);

/// A feed-forward block, `linear(h, down_weight, down_bias) + residual`. `h` is `activation(linear(x, up_weight,
/// up_bias))`, or with a gate `activation(linear(x, gate_weight, gate_bias)) * linear(x, up_weight, up_bias)`. The
/// backward keeps `x` and the pre-activations, or with `recompute` only `x`.
at::Tensor mlp(const at::Tensor& x, const at::Tensor& up_weight, const at::Tensor& down_weight, Activation activation,
               const std::optional<at::Tensor>& gate_weight = std::nullopt,
               const std::optional<at::Tensor>& up_bias = std::nullopt,
               const std::optional<at::Tensor>& gate_bias = std::nullopt,
               const std::optional<at::Tensor>& down_bias = std::nullopt,
               const std::optional<at::Tensor>& residual = std::nullopt, bool recompute = false);

/// The cross entropy of `logit_scale * linear(x, weight, bias)`, whose logits never exist whole. `x` is `[..., D]`,
/// `weight` is `[V, D]` and `target` is `[...]`. `reduction` is "mean", "sum" or "none". `softcap` bounds the logits by
/// a tanh, and `z_loss` weighs the square of their log-sum-exp. The result is fp32, or fp64 for fp64.
at::Tensor linear_cross_entropy(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& target,
                                const std::optional<at::Tensor>& bias = std::nullopt,
                                std::string_view reduction = "mean", std::int64_t ignore_index = -100,
                                double label_smoothing = 0.0, double logit_scale = 1.0,
                                std::optional<double> softcap = std::nullopt, double z_loss = 0.0);

}  // namespace fusekit

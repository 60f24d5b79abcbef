// RWKV-7's ops, under the rules of fusekit/ops.h. Each is also a dispatcher op, `torch.ops.fusekit.NAME`.
//
// Inputs are `[B, T, ...]`, and hold N = B sequences. With `cu_seqlens`, B is 1 and T holds N packed sequences:
// sequence i is `[cu_seqlens[i], cu_seqlens[i + 1])`, and positions that none covers give 0.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <tuple>
#include <vector>

namespace fusekit {

inline constexpr double kDefaultRwkv7Eps = 64e-5;

/// `x + (shifted - x) * mix` for each of one to eight mixes. `x` is `[B, T, C]`, and a mix is `[C]` or `[1, 1, C]`, in
/// x's dtype or fp32. `shifted` is the token before. For a sequence's first token it is that sequence's row of
/// `previous`, `[N, C]`, or 0.
std::vector<at::Tensor> token_mix(const at::Tensor& x, at::TensorList mixes,
                                  const std::optional<at::Tensor>& previous = std::nullopt,
                                  const std::optional<at::Tensor>& cu_seqlens = std::nullopt);

/// The recurrence of each head, on six tensors of `[B, T, H, D]`. Returns `y` and the last state.
///
///     S_t = diag(exp(w_t)) S_(t-1) + b_t (a_t^T S_(t-1)) + k_t v_t^T        y_t = r_t^T S_t
///
/// `w` is at most 0, and has r's dtype or fp32. `state` is fp32 `[N, H, D, D]`, key by value, and 0 if left out.
std::tuple<at::Tensor, at::Tensor> wkv7(const at::Tensor& r, const at::Tensor& w, const at::Tensor& k,
                                        const at::Tensor& v, const at::Tensor& a, const at::Tensor& b,
                                        const std::optional<at::Tensor>& state = std::nullopt,
                                        const std::optional<at::Tensor>& cu_seqlens = std::nullopt);

/// All that lies between a time-mixing block's projections and its output projection. Returns `out` and the last state.
///
///     kk = k * k_k / max(norm(k * k_k), 1e-12)        k' = k_update(k, a, k_a)
///     y, S = wkv7(r, w, k', v, -kk, kk * a)
///     out = (layer_norm(y, norm_weight, norm_bias, eps) + sum(r * k' * r_k) * v) * g
///
/// Norms and sums run over a head. Each of the five parameters is `[H, D]` or `[H * D]`, in r's dtype or fp32.
std::tuple<at::Tensor, at::Tensor> rwkv7_mix(const at::Tensor& r, const at::Tensor& w, const at::Tensor& k,
                                             const at::Tensor& v, const at::Tensor& a, const at::Tensor& g,
                                             const at::Tensor& k_k, const at::Tensor& k_a, const at::Tensor& r_k,
                                             const at::Tensor& norm_weight, const at::Tensor& norm_bias,
                                             const std::optional<at::Tensor>& state = std::nullopt,
                                             const std::optional<at::Tensor>& cu_seqlens = std::nullopt,
                                             double eps = kDefaultRwkv7Eps);

}  // namespace fusekit

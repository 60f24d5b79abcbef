// RWKV-7's layers for the kits of kits.h: fusekit's, or plain LibTorch's with the same parameters.
#pragma once

#include <cmath>
#include <cstdint>
#include <tuple>
#include <vector>

#include "kits.h"

namespace example {

template <typename Kit>
struct Rwkv7Layers;

template <>
struct Rwkv7Layers<FusedKit> {
  using LayerNorm = fusekit::LayerNormImpl;
  using TimeMix = fusekit::Rwkv7TimeMixImpl;

  static Tensor channel_mix(const Tensor& x, const Tensor& mix, const Tensor& up, const Tensor& down) {
    return fusekit::mlp(fusekit::token_mix(x, {mix})[0], up, down, fusekit::Activation::SquaredRelu);
  }
};

template <>
struct Rwkv7Layers<PlainKit> {
  /// The token before, less the token.
  static Tensor step_back(const Tensor& x) { return torch::constant_pad_nd(x, {0, 0, 1, -1}) - x; }

  /// fusekit's module lends its parameters and their initial values, here and in `TimeMix`.
  struct LayerNorm : fusekit::LayerNormImpl {
    using LayerNormImpl::LayerNormImpl;

    // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the model calls it by this type
    std::tuple<Tensor, Tensor> forward_with_residual(const Tensor& x, const Tensor& residual) {
      const Tensor sum = x + residual;
      return {torch::layer_norm(sum, weight.sizes(), weight, bias).to(x.dtype()), sum};
    }
  };

  struct TimeMix : fusekit::Rwkv7TimeMixImpl {
    using Rwkv7TimeMixImpl::Rwkv7TimeMixImpl;

    std::tuple<Tensor, Tensor> forward(const Tensor& x, const Tensor& first_value) {
      const auto mixed = [&, step = step_back(x)](const Tensor& mix) { return x + step * mix; };
      const auto heads = [&](const Tensor& tokens) { return tokens.to(torch::kFloat).unflatten(-1, r_k.sizes()); };
      const Tensor r = heads(torch::linear(mixed(x_r), receptance->weight));
      const Tensor w = heads((w0 + mixed(x_w).matmul(w1).tanh().matmul(w2)).sigmoid() * -std::exp(-0.5));
      const Tensor a = heads((a0 + mixed(x_a).matmul(a1).matmul(a2)).sigmoid());
      const Tensor g = mixed(x_g).matmul(g1).sigmoid().matmul(g2);
      const Tensor raw_k = heads(torch::linear(mixed(x_k), key->weight));
      const Tensor scaled = raw_k * heads(k_k);
      const Tensor kk = scaled / scaled.norm(2, -1, /*keepdim=*/true).clamp_min(1e-12);
      const Tensor k = raw_k * (1 + (a - 1) * heads(k_a));
      const Tensor xv = mixed(x_v);
      Tensor v = torch::linear(xv, value->weight);
      if (first_value.defined()) v = v + (first_value - v) * (v0 + xv.matmul(v1).matmul(v2)).sigmoid();

      const Tensor y = ln_x(recur(r, w, k, heads(v), -kk, kk * a).flatten(2).flatten(0, 1)).view_as(x);
      const Tensor bonus = ((r * k * r_k).sum(-1, /*keepdim=*/true) * heads(v)).flatten(2);
      return {torch::linear((y + bonus) * g, output->weight), first_value.defined() ? first_value : v};
    }
  };

  static Tensor channel_mix(const Tensor& x, const Tensor& mix, const Tensor& up, const Tensor& down) {
    return torch::linear(torch::linear(x + step_back(x) * mix, up).relu().square(), down);
  }

 private:
  /// The recurrence, token by token.
  static Tensor recur(const Tensor& r, const Tensor& w, const Tensor& k, const Tensor& v, const Tensor& a,
                      const Tensor& b) {
    std::vector<Tensor> y;
    Tensor state = r.new_zeros({r.size(0), r.size(2), r.size(3), r.size(3)});
    for (const Tensor& token : torch::stack({r, w.exp(), k, v, a, b}).unsqueeze(-1).unbind(2)) {
      enum : std::uint8_t { kR, kDecay, kK, kV, kA, kB };
      const std::vector<Tensor> in = token.unbind();
      state = in[kDecay] * state + in[kB] * (in[kA] * state).sum(-2, /*keepdim=*/true) + in[kK] * in[kV].mT();
      y.push_back((in[kR] * state).sum(-2));
    }
    return torch::stack(y, 1);
  }
};

}  // namespace example

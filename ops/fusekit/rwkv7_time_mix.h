// RWKV-7's time-mixing block as a torch::nn module.
#pragma once

#include <torch/nn/modules/normalization.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <tuple>

#include "fusekit/modules.h"
#include "fusekit/rwkv7.h"

namespace fusekit {

struct Rwkv7TimeMixOptions {
  /// The block is number `layer`, from 0, of a model's `layers`.
  Rwkv7TimeMixOptions(std::int64_t width, std::int64_t layer, std::int64_t layers)
      : width_(width), layer_(layer), layers_(layers) {}

  TORCH_ARG(std::int64_t, width);
  TORCH_ARG(std::int64_t, layer);
  TORCH_ARG(std::int64_t, layers);
  TORCH_ARG(std::int64_t, head_size) = 64;
  /// The widths of the low-rank projections: the second dimensions of a checkpoint's w1, a1, v1 and g1.
  TORCH_ARG(std::int64_t, decay_rank) = usual_rank(2.5);
  TORCH_ARG(std::int64_t, rate_rank) = usual_rank(2.5);
  TORCH_ARG(std::int64_t, value_rank) = usual_rank(1.7);
  TORCH_ARG(std::int64_t, gate_rank) = usual_rank(5);

 private:
  [[nodiscard]] std::int64_t usual_rank(double factor) const {
    return 32 * std::max<std::int64_t>(1, std::llrint(factor * std::sqrt(std::max<std::int64_t>(width_, 0)) / 32));
  }
};

/// What a block remembers of N sequences. An undefined tensor stands for zeros.
struct Rwkv7State {
  at::Tensor previous;  ///< `[N, C]`, the last input
  at::Tensor wkv;       ///< fp32 `[N, H, D, D]`, key by value
};

/// The parameters have the names and shapes of an official checkpoint's `blocks.N.att`.
///
///     fusekit::Rwkv7TimeMix att(768, /*layer=*/0, /*layers=*/12);
///     auto [y, first_value] = att->forward(x);
class Rwkv7TimeMixImpl : public torch::nn::Cloneable<Rwkv7TimeMixImpl> {
 public:
  Rwkv7TimeMixImpl(std::int64_t width, std::int64_t layer, std::int64_t layers)
      : Rwkv7TimeMixImpl(Rwkv7TimeMixOptions(width, layer, layers)) {}

  explicit Rwkv7TimeMixImpl(const Rwkv7TimeMixOptions& block_options) : options(block_options) {
    Rwkv7TimeMixImpl::reset();
  }

  void reset() override {
    const std::int64_t width = options.width();
    const std::int64_t size = options.head_size();
    TORCH_CHECK(size > 0 && width > 0 && width % size == 0,
                "fusekit::Rwkv7TimeMix: width must be a positive multiple of head_size, ", size, ", got ", width);
    TORCH_CHECK(options.layer() >= 0 && options.layer() < options.layers(),
                "fusekit::Rwkv7TimeMix: layer must be in [0, ", options.layers(), "), got ", options.layer());
    const auto matrix = [&](const char* name, std::int64_t rows, std::int64_t columns) {
      return register_parameter(name, torch::empty({rows, columns}));
    };
    const auto vector = [&](const char* name) { return register_parameter(name, torch::empty({1, 1, width})); };
    const auto projection = [&](const char* name) {
      return register_module(name, Linear(torch::nn::LinearOptions(width, width).bias(false)));
    };
    x_r = vector("x_r");
    x_w = vector("x_w");
    x_k = vector("x_k");
    x_v = vector("x_v");
    x_a = vector("x_a");
    x_g = vector("x_g");
    w1 = matrix("w1", width, options.decay_rank());
    w2 = matrix("w2", options.decay_rank(), width);
    w0 = vector("w0");
    a1 = matrix("a1", width, options.rate_rank());
    a2 = matrix("a2", options.rate_rank(), width);
    a0 = vector("a0");
    v1 = matrix("v1", width, options.value_rank());
    v2 = matrix("v2", options.value_rank(), width);
    v0 = vector("v0");
    g1 = matrix("g1", width, options.gate_rank());
    g2 = matrix("g2", options.gate_rank(), width);
    k_k = vector("k_k");
    k_a = vector("k_a");
    r_k = matrix("r_k", width / size, size);
    receptance = projection("receptance");
    key = projection("key");
    value = projection("value");
    output = projection("output");
    ln_x = register_module(
        "ln_x", torch::nn::GroupNorm(torch::nn::GroupNormOptions(width / size, width).eps(kDefaultRwkv7Eps)));
    reset_parameters();
  }

  /// The official block's initial values, which depend on the channel and on the block's depth.
  void reset_parameters() {
    const torch::NoGradGuard no_grad;
    const auto share = [](const auto& part, std::int64_t whole) {
      return part / std::max(static_cast<double>(whole), 1.0);
    };
    const at::Tensor channel = torch::arange(options.width(), torch::kDouble);
    const at::Tensor across = share(channel, options.width() - 1);  // from 0 to 1
    const at::Tensor in_head = share(2 * channel.remainder(options.head_size()), options.head_size() - 1) - 1;
    const at::Tensor signed_square = in_head * in_head.abs();
    const double depth = share(options.layer(), options.layers() - 1);
    const double remaining = 1 - share(options.layer(), options.layers());

    for (const auto& [mix, power] : {std::pair(x_r, 0.2), {x_w, 0.9}, {x_k, 0.7}, {x_v, 0.7}, {x_a, 0.9}, {x_g, 0.2}}) {
      mix.copy_(1 - share(channel, options.width()).pow(power * remaining));
    }
    w0.copy_(6 * across.pow(1 + std::pow(depth, 0.3)) - 5.5 + 2.5 * signed_square);
    a0.copy_(0.4 * across - 0.39 + 0.3 * signed_square);
    v0.copy_(0.93 - 0.4 * across);
    k_k.copy_(0.76 - 0.1 * across);
    k_a.fill_(1.02);
    r_k.fill_(-0.04);
    for (const at::Tensor& down : {w1, a1, v1, g1}) down.zero_();
    for (const at::Tensor& up : {w2, a2, v2, g2}) {
      const double gain = 0.1 * std::sqrt(std::max(share(up.size(0), up.size(1)), 1.0));
      up.copy_(torch::nn::init::orthogonal_(torch::empty(up.sizes(), torch::kFloat), gain));
    }
    const double bound = 0.5 / std::sqrt(options.width());
    receptance->weight.uniform_(-bound, bound);
    key->weight.uniform_(-bound / 10, bound / 10);
    value->weight.uniform_(-bound, bound);
    output->weight.zero_();
    ln_x->reset_parameters();
  }

  /// `x` is `[B, T, C]`. Returns the block's output and layer 0's value, which every later layer takes as
  /// `first_value`.
  std::tuple<at::Tensor, at::Tensor> forward(const at::Tensor& x, const at::Tensor& first_value = {},
                                             const std::optional<at::Tensor>& cu_seqlens = std::nullopt) {
    Rwkv7State zeros;
    return mix(x, first_value, zeros, cu_seqlens);
  }

  /// `forward` on sequences that continue from `state`, which then moves on to their ends.
  std::tuple<at::Tensor, at::Tensor> forward_with_state(const at::Tensor& x, const at::Tensor& first_value,
                                                        Rwkv7State& state,
                                                        const std::optional<at::Tensor>& cu_seqlens = std::nullopt) {
    auto result = mix(x, first_value, state, cu_seqlens);
    if (x.size(1) > 0) state.previous = last_tokens(x, state.previous, cu_seqlens.value_or(at::Tensor()));
    return result;
  }

  void pretty_print(std::ostream& stream) const override {
    stream << "fusekit::Rwkv7TimeMix(width=" << options.width() << ", layer=" << options.layer()
           << ", layers=" << options.layers() << ", head_size=" << options.head_size() << ")";
  }

  Rwkv7TimeMixOptions options;
  at::Tensor x_r, x_w, x_k, x_v, x_a, x_g;  ///< the token mixes
  at::Tensor w0, w1, w2;                    ///< the decay
  at::Tensor a0, a1, a2;                    ///< the learning rate
  at::Tensor v0, v1, v2;                    ///< the share of layer 0's value; layer 0 does not use them
  at::Tensor g1, g2;                        ///< the gate
  at::Tensor k_k, k_a, r_k;
  Linear receptance{nullptr}, key{nullptr}, value{nullptr}, output{nullptr};
  torch::nn::GroupNorm ln_x{nullptr};

 private:
  /// Reads all of `state`, and replaces `state.wkv`.
  std::tuple<at::Tensor, at::Tensor> mix(const at::Tensor& x, const at::Tensor& first_value, Rwkv7State& state,
                                         const std::optional<at::Tensor>& cu_seqlens) {
    const bool first = options.layer() == 0;
    TORCH_CHECK(first || first_value.defined(), "fusekit::Rwkv7TimeMix: layer ", options.layer(),
                " needs first_value, the second result of layer 0");
    enum : std::uint8_t { kR, kW, kK, kV, kA, kG };
    const auto mixed = token_mix(x, {x_r, x_w, x_k, x_v, x_a, x_g}, detail::if_defined(state.previous), cu_seqlens);
    const auto times = [](const at::Tensor& in, const at::Tensor& matrix, const at::Tensor& bias = {}) {
      return fusekit::linear(in, matrix.t(), bias.defined() ? std::optional(bias.flatten()) : std::nullopt);
    };
    const at::Tensor w = times(times(mixed[kW], w1).tanh(), w2, w0).sigmoid() * -std::exp(-0.5);
    const at::Tensor a = times(times(mixed[kA], a1), a2, a0).sigmoid();
    const at::Tensor g = times(times(mixed[kG], g1).sigmoid(), g2);
    at::Tensor v = value(mixed[kV]);
    if (!first) v = v.lerp(first_value, times(times(mixed[kV], v1), v2, v0).sigmoid());

    const auto heads = [&](const at::Tensor& tokens) { return tokens.unflatten(-1, r_k.sizes()); };
    const auto [y, last_state] = rwkv7_mix(heads(receptance(mixed[kR])), heads(w), heads(key(mixed[kK])), heads(v),
                                           heads(a), heads(g), k_k.flatten(), k_a.flatten(), r_k, ln_x->weight,
                                           ln_x->bias, detail::if_defined(state.wkv), cu_seqlens, ln_x->options.eps());
    state.wkv = last_state;
    return {output(y.flatten(2)), first ? v : first_value};
  }

  /// A copy of each sequence's last token. A packed sequence without tokens keeps its row of `previous`.
  static at::Tensor last_tokens(const at::Tensor& x, const at::Tensor& previous, const at::Tensor& cu_seqlens) {
    if (!cu_seqlens.defined()) return x.select(1, -1).clone();
    const at::Tensor ends = cu_seqlens.slice(0, 1);
    const at::Tensor empty = ends.eq(cu_seqlens.slice(0, 0, -1)).unsqueeze(1);
    const at::Tensor last = x[0].index_select(0, (ends - 1).clamp(0, x.size(1) - 1));
    return previous.defined() ? previous.where(empty, last) : last.masked_fill(empty, 0);
  }
};

TORCH_MODULE(Rwkv7TimeMix);

}  // namespace fusekit

// The end of rwkv7_mix, by tokens: out = (group_norm(y) + bonus * v) * gate, and the way back.
#pragma once

#include "rwkv7/chunked/stage.cuh"

namespace fusekit::rwkv7::chunked {

template <int kDim>
__device__ inline float sum_of_products(const Channels& x, const Channels& y) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < kOwnChannels; ++i) sum = fmaf(x[i], y[i], sum);
  return ByTokens<kDim>::sum(sum);
}

template <typename Element>
__device__ inline Channels make_channels(Element element) {
  Channels channels;
#pragma unroll
  for (int i = 0; i < kOwnChannels; ++i) channels[i] = element(i);
  return channels;
}

template <int kDim>
__device__ inline float sum_of(const Channels& x) {
  float sum = 0;
#pragma unroll
  for (const float value : x) sum += value;
  return ByTokens<kDim>::sum(sum);
}

template <int kDim>
struct GroupNorm {
  Channels normalised;
  float inverse_deviation;
  float inverse_size;

  /// The padding has weights of 0, so only the variance must leave it out.
  __device__ GroupNorm(const Channels& y, const Norm& settings) : inverse_size(settings.inverse_size) {
    const float mean = sum_of<kDim>(y) * inverse_size;
    const Channels centred = make_channels([&](int i) { return y[i] - mean; });
    const float squares = fabsf(sum_of_products<kDim>(centred, centred) - settings.padding * mean * mean);
    inverse_deviation = rsqrtf(squares * inverse_size + settings.eps);
    normalised = make_channels([&](int i) { return centred[i] * inverse_deviation; });
  }

  /// The gradient of y from that of the norm's affine output.
  __device__ Channels gradient(const Channels& grad, const Parameters<kDim>& parameters) const {
    const Channels weight = parameters.own(kNormWeight);
    const Channels weighted = make_channels([&](int i) { return grad[i] * weight[i]; });
    const float mean = sum_of<kDim>(weighted) * inverse_size;
    const float along = sum_of_products<kDim>(weighted, normalised) * inverse_size;
    return make_channels([&](int i) { return (weighted[i] - mean - along * normalised[i]) * inverse_deviation; });
  }
};

/// What the gate multiplies.
template <int kDim>
__device__ inline Channels ungated(const GroupNorm<kDim>& norm, float bonus, const Channels& v,
                                   const Parameters<kDim>& parameters) {
  const Channels weight = parameters.own(kNormWeight), bias = parameters.own(kNormBias);
  return make_channels([&](int i) { return fmaf(bonus, v[i], fmaf(norm.normalised[i], weight[i], bias[i])); });
}

template <typename C>
struct OutputGradient {
  Tile<typename C::T, C::kDim> out;  ///< for rwkv7_mix: the gradient of the op's output
  /// The gradient of the recurrence's output. For rwkv7_mix, y itself until `open`.
  Tile<std::conditional_t<C::kMix, Bf16, typename C::T>, C::kDim> y;

  __device__ void fetch(const Tokens& grad_out, const Saved& saved, const Place& place) {
    if constexpr (C::kMix) out.fetch(grad_out, place);
    y.fetch(C::kMix ? saved.y : grad_out, place);
  }

  /// For rwkv7_mix. Calls `more(norm, gradient of what the gate multiplies)`.
  template <typename More>
  __device__ void open(const Stage<C>& stage, const Parameters<C::kDim>& parameters, Norm settings, bool exists,
                       More more) {
    if (!exists) settings.eps = 1;  // a missing token stays finite with an eps of 0
    const GroupNorm<C::kDim> norm(y.own(), settings);
    const Channels grad = out.own(), gate = stage.b.own();
    const Channels gated = make_channels([&](int i) { return grad[i] * gate[i]; });
    y.set_own(norm.gradient(gated, parameters));
    more(norm, gated);
  }
};

}  // namespace fusekit::rwkv7::chunked

// The activations and their derivatives in fp32. NaN and infinity behave as in ATen.
#pragma once

#include <type_traits>

#include "activation/properties.h"
#include "common/ptx/math.cuh"
#include "common/vector.cuh"

namespace fusekit {

/// `Fast` is good to 4e-7, far below the rounding of 16-bit outputs and TF32 inputs. `Full` is for true fp32.
enum class Accuracy { Fast, Full };

namespace detail {

inline constexpr float kLog2E = 1.44269504f;

using ptx::exp2_approximate;
using ptx::relu;

template <Accuracy kAccuracy>
__device__ inline float exponential(float x) {
  return kAccuracy == Accuracy::Full ? expf(x) : exp2_approximate(x * kLog2E);
}

template <Accuracy kAccuracy>
__device__ inline float sigmoid(float x) {
  const float denominator = 1.0f + exponential<kAccuracy>(-x);
  return kAccuracy == Accuracy::Full ? 1.0f / denominator : __fdividef(1.0f, denominator);
}

/// The coefficients start with the highest power's.
template <typename... Coefficients>
__device__ inline float polynomial(float x, float highest, Coefficients... lower) {
  ((highest = fmaf(highest, x, lower)), ...);
  return highest;
}

/// The normal distribution's CDF, from a minimax fit to log2 of the tail, which falls steadily and so needs no clamp.
/// The fast fit takes under half the instructions of erff, so the epilogue still hides behind a short mainloop. The
/// full one keeps the tail's digits, which 1 + erff loses, in a third of the instructions of erfcf.
template <Accuracy kAccuracy>
__device__ inline float normal_cdf(float z) {
  const float x = fabsf(z);
  const float log_tail =
      kAccuracy == Accuracy::Fast
          ? polynomial(x, -1.11948802e-6f, 4.71474765e-5f, -8.21307399e-4f, 8.12561955e-3f, -5.33321783e-2f,
                       -0.458915216f, -1.15113764f, -1.0f)
          : polynomial(x, -1.22463265e-13f, 1.13517884e-11f, -4.72517303e-10f, 1.16681544e-8f, -1.90108679e-7f,
                       2.14623515e-6f, -1.70573203e-5f, 9.32005714e-5f, -3.03250912e-4f, 6.43847488e-6f, 6.97236415e-3f,
                       -5.24730273e-2f, -0.459207684f, -1.15110576f, -1.0f);
  const float tail = exp2_approximate(log_tail);
  return z < 0.0f ? tail : 1.0f - tail;
}

inline constexpr float kTanhLinear = 2 * kGeluTanhScale;
inline constexpr float kTanhCubic = 2 * kGeluTanhScale * kGeluTanhCubic;

/// gelu_tanh(z) / z. The fast form has the exponential's change of base in its constants.
template <Accuracy kAccuracy>
__device__ inline float gelu_tanh_gate(float z) {
  if (kAccuracy == Accuracy::Full) return sigmoid<kAccuracy>(z * fmaf(kTanhCubic, z * z, kTanhLinear));
  return __fdividef(1.0f, 1.0f + exp2_approximate(z * fmaf(-kLog2E * kTanhCubic, z * z, -kLog2E * kTanhLinear)));
}

template <Activation kActivation, Accuracy kAccuracy>
__device__ inline float activate(float z) {
  switch (kActivation) {
    case Activation::Relu:
      return relu(z);
    case Activation::LeakyRelu:
      return fmaxf(z, z * float{kLeakySlope});
    case Activation::Gelu:
      return z * normal_cdf<kAccuracy>(z);
    case Activation::GeluTanh:
      return z * gelu_tanh_gate<kAccuracy>(z);
    case Activation::SquaredRelu:
      return relu(z) * relu(z);
    case Activation::StarRelu:
      return fmaf(float{kStarScale} * relu(z), relu(z), float{kStarShift});
    case Activation::Smelu:
      return z >= 2.0f ? z : relu(z + 2.0f) * relu(z + 2.0f) * 0.125f;
    case Activation::Silu:
      return z * sigmoid<kAccuracy>(z);
    default:
      return z;
  }
}

/// `saved` is the output or the pre-activation, as `needs_preactivation` says.
template <Activation kActivation, Accuracy kAccuracy>
__device__ inline float backpropagate(float grad, float saved) {
  const float z = saved;
  switch (kActivation) {
    case Activation::Relu:
      return saved <= 0.0f ? 0.0f : grad;
    case Activation::LeakyRelu:
      return saved > 0.0f ? grad : grad * float{kLeakySlope};
    case Activation::Gelu:
      return grad * fmaf(z * 0.398942280f, exponential<kAccuracy>(-0.5f * z * z), normal_cdf<kAccuracy>(z));
    case Activation::GeluTanh: {
      const float gate = gelu_tanh_gate<kAccuracy>(z);
      const float output = z * gate;
      return grad * fmaf(fmaf(-output, gate, output), fmaf(3 * kTanhCubic, z * z, kTanhLinear), gate);
    }
    case Activation::SquaredRelu:
      return z <= 0.0f ? 0.0f : grad * 2.0f * z;
    case Activation::StarRelu:
      return z <= 0.0f ? 0.0f : grad * float{2 * kStarScale} * z;
    case Activation::Smelu:
      return saved <= 0.0f ? 0.0f : saved >= 2.0f ? grad : grad * sqrtf(0.5f * saved);
    case Activation::Silu: {
      const float gate = sigmoid<kAccuracy>(z);
      return grad * gate * fmaf(z, 1.0f - gate, 1.0f);
    }
    default:
      return grad;
  }
}

/// Calls `body` with `activation` as a compile-time constant, unless `activation` is None. The branch is uniform and is
/// taken once for many values, so one kernel serves all activations at no cost.
template <int kIndex = 1, typename Body>
__device__ inline void with_activation(Activation activation, Body&& body) {
  if (activation == static_cast<Activation>(kIndex)) {
    body(std::integral_constant<Activation, static_cast<Activation>(kIndex)>{});
  } else if constexpr (kIndex < static_cast<int>(Activation::Silu)) {
    with_activation<kIndex + 1>(activation, body);
  }
}

}  // namespace detail

using detail::backpropagate;
using detail::with_activation;

template <Accuracy kAccuracy, size_t N>
__device__ inline void activate(Activation activation, Floats<N>& values) {
  if (activation == Activation::None) return;
  detail::with_activation(activation, [&](auto constant) {
#pragma unroll
    for (float& value : values) value = detail::activate<decltype(constant)::value, kAccuracy>(value);
  });
}

/// An activation and its derivative, both from the pre-activation `z`.
template <Activation kActivation, Accuracy kAccuracy>
struct ActivationFunctions {
  __device__ float operator()(float z) const { return detail::activate<kActivation, kAccuracy>(z); }

  /// The gradient of `z`. ReLU's and leaky ReLU's outputs have the sign of `z`, which is all that their derivatives
  /// need.
  __device__ float backward(float grad, float z) const {
    if (kActivation == Activation::Smelu) return z <= -2.0f ? 0.0f : z >= 2.0f ? grad : grad * fmaf(z, 0.25f, 0.5f);
    return backpropagate<kActivation, kAccuracy>(grad, z);
  }
};

/// Calls `body` with the ActivationFunctions of `activation`, which may be None.
template <Accuracy kAccuracy, typename Body>
__device__ inline void with_activation_functions(Activation activation, Body&& body) {
  with_activation<0>(activation,
                     [&](auto constant) { body(ActivationFunctions<decltype(constant)::value, kAccuracy>{}); });
}

/// The accuracy for a kernel whose fp32 inputs have not been through TF32.
template <typename T>
inline constexpr Accuracy kAccuracyFor = std::is_same_v<T, float> ? Accuracy::Full : Accuracy::Fast;

}  // namespace fusekit

// Every epilogue family. The build compiles the Hopper kernels of each header in epilogues/ by themselves.
#pragma once

#include <tuple>

#include "gemm/epilogues/activation_gradient.h"
#include "gemm/epilogues/bias_activation.h"
#include "gemm/epilogues/exponentials.h"
#include "gemm/epilogues/fp32_product.h"
#include "gemm/epilogues/gate.h"
#include "gemm/epilogues/gate_gradient.h"
#include "gemm/epilogues/product_sum.h"
#include "gemm/epilogues/scaled_total.h"

namespace fusekit {

using EpilogueFamilies = std::tuple<BiasActivation, Gate, GateGradient, ActivationGradient, ProductSum, Exponentials,
                                    Fp32Product, ScaledTotal>;

/// Calls `body` with a value of each family.
template <typename Body>
void for_each_family(Body&& body) {
  std::apply([&](auto... family) { (body(family), ...); }, EpilogueFamilies{});
}

/// Calls `body` with a value of the family whose `kTraits` are `traits`.
template <typename Body>
void with_family(const EpilogueTraits& traits, Body&& body) {
  for_each_family([&](auto family) {
    if (&decltype(family)::kTraits == &traits) body(family);
  });
}

/// `with_family`, for the fallback and the CPU path. `traits` must not be `hopper_only`.
template <typename Body>
void with_portable_family(const EpilogueTraits& traits, Body&& body) {
  with_family(traits, [&](auto family) {
    if constexpr (!decltype(family)::kTraits.hopper_only) body(family);
  });
}

}  // namespace fusekit

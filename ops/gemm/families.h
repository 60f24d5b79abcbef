// Every epilogue family. The build compiles the Hopper kernels of each header in epilogues/ by themselves.
#pragma once

#include <tuple>

#include "gemm/epilogues/bias_activation.h"
#include "gemm/epilogues/bias_residual.h"

namespace fusekit {

using EpilogueFamilies = std::tuple<BiasActivation, BiasResidual>;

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

}  // namespace fusekit

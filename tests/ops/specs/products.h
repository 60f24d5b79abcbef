// Cases of linear and matmul, for the shared suite and for the tests of the GEMM engine.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fusekit/activation.h"
#include "gemm/epilogue.h"
#include "harness/case.h"

namespace fusekit::test {

/// In a case's label, the name of a forced engine choice follows this.
inline constexpr std::string_view kForcing = " forcing ";

/// `activation(a @ b + addend)` with `a` of `[m, k]` and `b` of `[k, n]`.
struct Product {
  std::int64_t m = 0;
  std::int64_t k = 0;
  std::int64_t n = 0;
  /// The shape of the addend or bias, if there is one.
  std::optional<Shape> addend = std::nullopt;
  Activation activation = Activation::None;
  /// LibTorch's TF32 switch.
  bool tf32 = false;
  /// An engine choice to force, unless empty.
  std::string kernel = {};
  /// For linear only.
  bool residual = false;
};

Case matmul_case(const Product& product, at::ScalarType dtype);

/// `x` is `[batch, m, k]`, or `[m, k]` without a batch.
Case linear_case(const Product& product, at::ScalarType dtype, std::optional<std::int64_t> batch = std::nullopt);

/// A matmul on the GPU for each of `shapes`, dtype, row- or column-major operand and choice of the engine.
/// Without the engine there are none.
Cases every_engine_choice(const std::vector<Product>& shapes);

/// The name of every choice of the engine that one of `families` has a tile for.
std::vector<std::string> kernels_of(const std::vector<const EpilogueTraits*>& families);

/// `c` with `kernel` forced on each product that the kernel can compute.
Case forcing(const std::string& kernel, Case c);

/// The activations in turn, without end.
Activation nth_activation(std::size_t turn);

}  // namespace fusekit::test

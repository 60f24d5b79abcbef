// A part of a case that is small enough to hold in fp64. `Operand::slice_dim` says how a case is cut.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "run/problem.h"

namespace fusekit::app {

/// As a limit on a slice's elements: do not cut the case.
inline constexpr std::int64_t kWholeCase = std::numeric_limits<std::int64_t>::max();

struct Slice {
  std::int64_t start = 0;
  std::optional<std::int64_t> length = std::nullopt;  ///< unset for the whole case

  [[nodiscard]] bool cuts(const Operand& operand) const { return length && operand.slice_dim; }

  [[nodiscard]] at::Tensor of(const at::Tensor& tensor, const Operand& operand) const {
    return cuts(operand) ? tensor.narrow(*operand.slice_dim, start, *length) : tensor;
  }

  /// The index of this slice's first element in the whole operand, or nothing if the slice does not cut the operand.
  [[nodiscard]] Shape origin_in(const Operand& operand) const {
    if (!cuts(operand)) return {};
    Shape origin(operand.shape.size());
    origin.at(*operand.slice_dim) = start;
    return origin;
  }

  /// This slice of each tensor. Integers stay as they are.
  [[nodiscard]] Tensors in_fp64(const Tensors& tensors, const std::vector<Operand>& operands) const {
    Tensors exact;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const at::Tensor part = of(tensors[i], operands[i]);
      exact.push_back(part.is_floating_point() ? part.to(at::kDouble) : part);
    }
    return exact;
  }
};

/// Slices in which the largest tensor has about `slice_elements`.
inline std::vector<Slice> slices_of(const Problem& problem, std::int64_t slice_elements) {
  const Operand* largest = nullptr;
  for (const auto* operands : {&problem.outputs, &problem.inputs}) {
    for (const Operand& operand : *operands) {
      if (operand.slice_dim && (largest == nullptr || operand.elements() > largest->elements())) largest = &operand;
    }
  }
  const auto limit = static_cast<double>(slice_elements);
  const double elements = largest == nullptr ? 0 : std::max(largest->elements(), problem.largest_intermediate);
  if (largest == nullptr || elements <= limit) return {Slice{}};

  const std::int64_t extent = largest->shape.at(*largest->slice_dim);
  const auto step = std::max<std::int64_t>(1, std::llround(limit / elements * static_cast<double>(extent)));
  std::vector<Slice> slices;
  for (std::int64_t start = 0; start < extent; start += step) slices.push_back({start, std::min(step, extent - start)});
  return slices;
}

}  // namespace fusekit::app

#include "common/overlap.h"

#include <c10/util/SmallVector.h>

#include <algorithm>
#include <span>

namespace fusekit {
namespace {

/// Moves an address by `stride` bytes, any number of times from `least` to `most`.
struct Step {
  int64_t stride;
  int64_t least;
  int64_t most;
};

using Steps = c10::SmallVector<Step, 8>;

void add_step(Steps& steps, Step step) {
  if (step.stride == 0 || step.least == step.most) return;
  auto* const place = std::ranges::find_if(steps, [&](const Step& other) { return other.stride <= step.stride; });
  if (place != steps.end() && place->stride == step.stride) {
    place->least += step.least;
    place->most += step.most;
  } else {
    steps.insert(place, step);
  }
}

/// Can `steps`, longest first, add up to `distance`? Answers yes once `budget` is spent.
bool reaches(std::span<const Step> steps, int64_t distance, int& budget) {  // NOLINT(misc-no-recursion)
  if (steps.empty()) return distance == 0;
  const Step& step = steps.front();
  const std::span<const Step> rest = steps.subspan(1);
  int64_t rest_least = 0;
  int64_t rest_most = 0;
  for (const Step& other : rest) {
    rest_least += other.least * other.stride;
    rest_most += other.most * other.stride;
  }
  const int64_t last = std::min(step.most, (distance - rest_least) / step.stride);
  for (int64_t count = std::max(step.least, (distance - rest_most) / step.stride); count <= last; ++count) {
    --budget;
    if (budget < 0 || reaches(rest, distance - count * step.stride, budget)) return true;
  }
  return false;
}

bool reaches(const Steps& steps, int64_t distance) {
  int budget = 1 << 20;
  return reaches({steps.data(), steps.size()}, distance, budget);
}

int64_t byte_stride(const at::Tensor& tensor, int64_t dim) { return tensor.stride(dim) * tensor.element_size(); }

bool same_view(const at::Tensor& a, const at::Tensor& b) {
  if (a.const_data_ptr() != b.const_data_ptr() || a.sizes() != b.sizes() || a.dtype() != b.dtype()) return false;
  for (int64_t d = 0; d < a.dim(); ++d) {
    if (a.size(d) > 1 && a.stride(d) != b.stride(d)) return false;
  }
  return true;
}

}  // namespace

Overlap overlap(const at::Tensor& a, const at::Tensor& b) {
  if (a.numel() == 0 || b.numel() == 0) return Overlap::None;
  if (same_view(a, b)) return Overlap::Same;
  // a and b share a byte if a walk forward through a and then backward through b can lead from a's start to b's.
  Steps steps;
  add_step(steps, {1, 1 - b.element_size(), a.element_size() - 1});
  for (int64_t d = 0; d < a.dim(); ++d) add_step(steps, {byte_stride(a, d), 0, a.size(d) - 1});
  for (int64_t d = 0; d < b.dim(); ++d) add_step(steps, {byte_stride(b, d), 1 - b.size(d), 0});
  const auto address = [](const at::Tensor& tensor) { return reinterpret_cast<intptr_t>(tensor.const_data_ptr()); };
  return reaches(steps, address(b) - address(a)) ? Overlap::Partial : Overlap::None;
}

bool overlaps_itself(const at::Tensor& tensor) {
  if (tensor.numel() == 0 || tensor.is_non_overlapping_and_dense()) return false;
  // Two elements coincide if the later dimensions can undo the difference in the first dimension in which the two
  // differ.
  for (int64_t first = 0; first < tensor.dim(); ++first) {
    if (tensor.size(first) == 1) continue;
    Steps steps;
    add_step(steps, {tensor.stride(first), 0, tensor.size(first) - 2});
    for (int64_t d = first + 1; d < tensor.dim(); ++d) {
      add_step(steps, {tensor.stride(d), 1 - tensor.size(d), tensor.size(d) - 1});
    }
    if (reaches(steps, -tensor.stride(first))) return true;
  }
  return false;
}

}  // namespace fusekit

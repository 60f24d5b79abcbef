#include "run/layout.h"

#include <ATen/ops/full.h>

#include <cmath>

namespace fusekit::app {
namespace {

at::Tensor all_gaps(at::IntArrayRef sizes, const at::Tensor& like) {
  return at::full(sizes, like.is_floating_point() ? at::Scalar(NAN) : at::Scalar(-1), like.options());
}

/// A view with the sizes of `like` that starts at `start` of a dimension which is `length` long in memory.
at::Tensor window(const at::Tensor& like, std::int64_t dim, std::int64_t length, std::int64_t start = 0) {
  auto sizes = like.sizes().vec();
  sizes.at(like.dim() + dim) = length;
  return all_gaps(sizes, like).narrow(dim, start, like.size(dim));
}

at::Tensor unfilled(const at::Tensor& like, Layout layout) {
  const std::int64_t width = like.size(-1);
  switch (layout) {
    case Layout::PaddedRows:
      return window(like, -1, (width + 15) / 8 * 8);
    case Layout::Transposed:
      if (like.dim() < 2) break;
      return unfilled(like.mT(), Layout::Contiguous).mT();
    case Layout::PaddedTransposed:
      if (like.dim() < 2) break;
      return unfilled(like.mT(), Layout::PaddedRows).mT();
    case Layout::Heads:
      if (like.dim() < 2) break;
      return window(like, -2, 3 * like.size(-2), like.size(-2));
    case Layout::Permuted:
      if (like.dim() < 3) break;
      return unfilled(like.transpose(0, 1), Layout::Contiguous).transpose(0, 1);
    case Layout::OddRows:
      return window(like, -1, width + 1);
    case Layout::Misaligned:
      return window(like.flatten(), -1, like.numel() + 2, 1).view(like.sizes());
    case Layout::ColumnStep:
      return window(like.unsqueeze(-1), -1, 2).squeeze(-1);
    case Layout::Contiguous:
    case Layout::Expanded:
      break;
  }
  return all_gaps(like.sizes(), like);
}

}  // namespace

std::string_view to_string(Layout layout) {
  constexpr std::array<std::string_view, kLayouts.size()> kNames = {
      "contiguous", "padded-rows", "transposed", "padded-transposed", "heads",
      "permuted",   "odd-rows",    "misaligned", "column-step",       "expanded"};
  return kNames.at(static_cast<std::size_t>(layout));
}

at::Tensor lay_out(const at::Tensor& values, Layout layout) {
  if (layout == Layout::Contiguous || values.dim() == 0 || values.numel() == 0) {
    return values.clone(at::MemoryFormat::Contiguous);
  }
  if (layout == Layout::Expanded && values.dim() > 1) return values.narrow(0, 0, 1).clone().expand_as(values);
  return unfilled(values, layout).copy_(values);
}

at::Tensor storage_of(const at::Tensor& view) {
  const auto length = static_cast<std::int64_t>(view.storage().nbytes()) / view.element_size();
  return view.detach().as_strided({length}, {1}, 0);
}

at::Tensor replicate(const at::Tensor& view, at::Device device) {
  const at::Tensor storage = storage_of(view).to(view.options().device(device), /*non_blocking=*/false, /*copy=*/true);
  return storage.as_strided(view.sizes(), view.strides(), view.storage_offset());
}

}  // namespace fusekit::app

// The ways in which an operand lies in memory.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace fusekit::app {

/// A layout that needs more dimensions than a tensor has leaves that tensor contiguous.
enum class Layout : std::uint8_t {
  Contiguous,
  PaddedRows,        ///< each row starts on a 16-byte boundary, after a gap
  Transposed,        ///< the last two dimensions are swapped in memory
  PaddedTransposed,  ///< both of the above
  Heads,             ///< `[T, H, D]` cut from `[T, 3H, D]`, as from a fused QKV projection
  Permuted,          ///< the first two of three or more dimensions are swapped in memory
  OddRows,           ///< one element lies between rows
  Misaligned,        ///< contiguous, but one element past an aligned address
  ColumnStep,        ///< every second element of the last dimension
  Expanded,          ///< the first of two or more dimensions has stride 0
};

inline constexpr std::array kLayouts = {
    Layout::Contiguous, Layout::PaddedRows, Layout::Transposed, Layout::PaddedTransposed, Layout::Heads,
    Layout::Permuted,   Layout::OddRows,    Layout::Misaligned, Layout::ColumnStep,       Layout::Expanded};

std::string_view to_string(Layout layout);

/// A copy of `values` in `layout`, with NaN in every gap (-1 among integers). `Expanded` repeats the first slice.
at::Tensor lay_out(const at::Tensor& values, Layout layout);

/// All the memory that `view` lies in, gaps included, as one dimension.
at::Tensor storage_of(const at::Tensor& view);

/// A copy of `view` on `device` with the same strides, alignment and gaps.
at::Tensor replicate(const at::Tensor& view, at::Device device);

}  // namespace fusekit::app

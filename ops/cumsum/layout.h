// Any tensor, seen as a batch of matrices whose sums run down the rows.
#pragma once

#include <cstdint>
#include <optional>

namespace fusekit::scan {

/// A dimension of the input x and the result y. Strides count elements.
struct Axis {
  int64_t size = 1;
  int64_t x_stride = 0;
  int64_t y_stride = 0;

  /// Whether `outer` takes up where this axis ends, in both tensors, so that the two axes can merge.
  [[nodiscard]] constexpr bool runs_into(const Axis& outer) const {
    return outer.x_stride == size * x_stride && outer.y_stride == size * y_stride;
  }
};

struct Layout {
  static constexpr int kMaxBatchAxes = 4;

  Axis rows;
  Axis columns;
  Axis batch[kMaxBatchAxes];  ///< innermost first; those left over have size 1

  [[nodiscard]] constexpr int64_t matrices() const {
    int64_t count = 1;
    for (const Axis& axis : batch) count *= axis.size;
    return count;
  }
};

/// The layout for sums along `dim` of a non-empty x of `rank` dimensions, into a contiguous y.
/// Nothing if the strides leave more batch axes than a `Layout` has.
std::optional<Layout> make_layout(const int64_t* sizes, const int64_t* strides, int64_t rank, int64_t dim);

}  // namespace fusekit::scan

#include "cumsum/layout.h"

#include <algorithm>
#include <vector>

namespace fusekit::scan {

std::optional<Layout> make_layout(const int64_t* sizes, const int64_t* strides, int64_t rank, int64_t dim) {
  Layout layout;
  layout.rows = layout.columns = {1, 1, 1};
  std::vector<Axis> others;  // innermost first, with neighbours merged where the strides allow
  int64_t y_stride = 1;
  for (int64_t d = rank - 1; d >= 0; y_stride *= sizes[d--]) {
    const Axis axis{sizes[d], strides[d], y_stride};
    if (axis.size == 1) continue;
    if (d == dim) {
      layout.rows = axis;
    } else if (!others.empty() && others.back().runs_into(axis)) {
      others.back().size *= axis.size;
    } else {
      others.push_back(axis);
    }
  }

  // Columns run along y's memory. Where the rows already run along y's memory, columns may follow a transposed x.
  auto columns = std::ranges::find(others, 1, &Axis::y_stride);
  if (columns == others.end() && layout.rows.x_stride > 1) columns = std::ranges::find(others, 1, &Axis::x_stride);
  if (columns != others.end()) {
    layout.columns = *columns;
    others.erase(columns);
  }
  if (others.size() > Layout::kMaxBatchAxes) return std::nullopt;
  std::ranges::copy(others, layout.batch);
  return layout;
}

}  // namespace fusekit::scan

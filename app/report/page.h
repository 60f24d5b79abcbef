// The HTML page. It has no script and refers to nothing outside itself.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "results/table.h"

namespace fusekit::report {

struct Figure {
  std::string op;
  std::string file_name;
  std::string svg;
  bool is_slice = false;  ///< one line of a heat map, and so a detail
};

/// One table with its plots.
struct Chapter {
  const results::Table* table;
  std::vector<Figure> figures;
};

[[nodiscard]] std::string make_page(std::span<const Chapter> chapters);

/// Whether `html` opens as the output of make_page() does.
[[nodiscard]] bool is_page(std::string_view html);

}  // namespace fusekit::report

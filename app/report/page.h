// The report's HTML page, which needs no other file.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "results/table.h"

namespace fusekit::report {

struct Figure {
  std::string op;
  std::string file_name;  ///< also the id of the plot in the page
  std::string svg;
  std::vector<const results::Row*> rows;  ///< that the plot shows
  bool is_slice = false;                  ///< the plot shows one slice of a heat map, so the page may fold it away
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

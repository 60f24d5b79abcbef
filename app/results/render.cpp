#include "results/render.h"

#include "results/overview.h"
#include "results/text.h"

namespace fusekit::results {

std::string to_text(const Table& table, bool color) {
  // The summary goes last, where a terminal leaves it in view.
  std::vector<Section> sections = case_sections(table.rows);
  sections.push_back(summary(table.rows));
  sections.push_back(circumstances(table.meta));
  return to_text(sections, color);
}

std::string to_markdown(const Table& table) {
  std::vector<Section> sections = case_sections(table.rows);
  sections.insert(sections.begin(), {circumstances(table.meta), summary(table.rows)});
  return "# " + escape_markdown(table.meta.name) + "\n\n" + to_markdown(sections);
}

bool is_table_markdown(std::string_view text) {
  for (const std::string_view opening : {"# ", "", "- Device: ", "- Commit: ", "- Inputs (seed "}) {
    const std::size_t end = text.find('\n');
    if (end == std::string_view::npos || !text.starts_with(opening)) return false;
    text.remove_prefix(end + 1);
  }
  return true;
}

}  // namespace fusekit::results

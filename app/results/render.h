// A result table for people.
#pragma once

#include <string>
#include <string_view>

#include "results/table.h"

namespace fusekit::results {

/// Aligned columns for a terminal: a section for each op, a line for each case, providers side by side.
[[nodiscard]] std::string to_text(const Table& table, bool color = false);

/// The sections of to_text() as a Markdown page, under the circumstances of the run.
[[nodiscard]] std::string to_markdown(const Table& table);

/// Whether `text` opens as the output of to_markdown() does.
[[nodiscard]] bool is_table_markdown(std::string_view text);

}  // namespace fusekit::results

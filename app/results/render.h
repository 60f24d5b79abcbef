// A result table for people and spreadsheets.
#pragma once

#include <string>
#include <string_view>

#include "results/table.h"

namespace fusekit::results {

/// Aligned columns for a terminal: a section for each op, a line for each case, providers side by side.
[[nodiscard]] std::string to_text(const Table& table, bool color = false);

/// The same sections as a Markdown page, under the circumstances of the run.
[[nodiscard]] std::string to_markdown(const Table& table);

/// A line for each row, and a column for each axis, option and figure.
[[nodiscard]] std::string to_csv(const Table& table);

/// Whether `text` opens as the output of to_markdown() or to_csv() does.
[[nodiscard]] bool is_table_markdown(std::string_view text);
[[nodiscard]] bool is_table_csv(std::string_view text);

}  // namespace fusekit::results

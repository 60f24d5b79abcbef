// A result table for spreadsheets.
#pragma once

#include <string>
#include <string_view>

#include "results/table.h"

namespace fusekit::results {

/// A line for each row, and a column for each axis, option and figure.
[[nodiscard]] std::string to_csv(const Table& table);

/// Whether `text` opens as the output of to_csv() does.
[[nodiscard]] bool is_table_csv(std::string_view text);

}  // namespace fusekit::results

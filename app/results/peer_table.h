// Opens the CSV tables that fusekit 0.1 wrote for its Python-only peers.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "results/table.h"

namespace fusekit::results {

/// Returns nothing for a text that lacks such a table's first line. Throws a FileError for a bad row.
[[nodiscard]] std::optional<Table> parse_peer_table(std::string_view csv, const std::string& origin);

}  // namespace fusekit::results

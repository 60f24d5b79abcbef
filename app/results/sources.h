// Finding the result tables that a command-line argument stands for.
#pragma once

#include <string>
#include <vector>

#include "results/table.h"

namespace fusekit::results {

/// What one folder holds for one config.
struct ConfigTables {
  Table table;                 ///< the full table, or the narrowed one where there is no full one
  std::vector<Table> updates;  ///< the narrowed and untimed tables that are newer, the newest last
};

/// The tables of a file, of a folder and its subfolders, of a git revision's results/, or of REVISION:PATH, ordered by
/// path. A path that exists wins over a revision of that name. Throws FileError if there is no table or one is bad.
[[nodiscard]] std::vector<ConfigTables> load_tables(const std::string& source);

}  // namespace fusekit::results

// Finding the result tables that a command-line argument stands for.
#pragma once

#include <string>
#include <vector>

#include "results/table.h"

namespace fusekit::results {

/// The tables of a file, of a folder and its subfolders, of a git revision's results/, or of REVISION:PATH, ordered by
/// path. A path that exists wins over a revision of that name. Throws FileError if there is no table or one is bad.
[[nodiscard]] std::vector<Table> load_tables(const std::string& source);

}  // namespace fusekit::results

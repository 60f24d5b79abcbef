// The JSON form of results, as docs/results.md describes it.
#pragma once

#include <string>
#include <string_view>

#include "results/files.h"
#include "results/table.h"

namespace fusekit::results {

/// The format that this version writes, and the newest that it reads. A new key needs no new format.
inline constexpr int kFormat = 1;

/// Valid JSON that is something else than a result table.
class NotATable : public FileError {
 public:
  using FileError::FileError;
};

/// One line.
[[nodiscard]] std::string to_json(const Row& row);
[[nodiscard]] std::string to_json(const Meta& meta);

/// One row a line.
[[nodiscard]] std::string to_json(const Table& table);

/// These ignore keys that they do not know, and throw a FileError that names `origin` and the place.
[[nodiscard]] Table parse_table(std::string_view json, const std::string& origin);
[[nodiscard]] Row parse_row(std::string_view json, const std::string& origin);
[[nodiscard]] Meta parse_meta(std::string_view json, const std::string& origin);

}  // namespace fusekit::results

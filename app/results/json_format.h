// The JSON form of results, as docs/results.md describes it.
#pragma once

#include <string>
#include <string_view>

#include "results/files.h"
#include "results/table.h"

namespace fusekit::results {

/// The format that this version writes, and the newest format that this version reads. A new key needs no new format.
inline constexpr int kFormat = 1;

/// Valid JSON that is something else than a result table.
class NotATable : public FileError {
 public:
  using FileError::FileError;
};

/// A row or a run's circumstances as one line of JSON.
[[nodiscard]] std::string to_json(const Row& row);
[[nodiscard]] std::string to_json(const Meta& meta);

/// A result file's text, with each row on a line of its own.
[[nodiscard]] std::string to_json(const Table& table);

/// The parsers ignore unknown keys. For bad input they throw a FileError that names `origin` and the place.
[[nodiscard]] Table parse_table(std::string_view json, const std::string& origin);
[[nodiscard]] Row parse_row(std::string_view json, const std::string& origin);
[[nodiscard]] Meta parse_meta(std::string_view json, const std::string& origin);

}  // namespace fusekit::results

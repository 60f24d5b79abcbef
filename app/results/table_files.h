// The three files that hold a table: STEM.json, STEM.csv and STEM.md.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <utility>

#include "results/table.h"

namespace fusekit::results {

/// Follows the config's name in the stem of a narrowed run's files.
inline constexpr std::string_view kPartialSuffix = ".partial";

/// Follows the config's name in the stem of a run without times whose usual files hold times.
inline constexpr std::string_view kUntimedSuffix = ".untimed";

class TableFiles {
 public:
  explicit TableFiles(std::filesystem::path stem) : stem_(std::move(stem)) {}

  /// The stem with an extension, such as ".json".
  [[nodiscard]] std::filesystem::path path(std::string_view extension) const;

  /// The table that write() would replace, if there is one. Throws FileError unless each of the three files is either
  /// absent or fusekit's own.
  [[nodiscard]] std::optional<Table> inspect() const;

  /// Replaces the three files, the JSON last.
  void write(const Table& table) const;

 private:
  std::filesystem::path stem_;
};

}  // namespace fusekit::results

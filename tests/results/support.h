// Made-up tables and a folder to keep them in.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "results/table.h"

namespace fusekit::results {

/// An rms_norm row whose 15 samples lie evenly within `spread` (a fraction) of the median.
Row make_row(std::int64_t rows, const std::string& provider, double median_us, double spread = 0.01);

/// `row` without its figures.
Row with_status(Row row, Status status, const std::string& reason = "");

Table make_table(std::vector<Row> rows, const std::string& name = "example");

/// The message of the FileError that `action` throws, or "no error".
std::string file_error(const std::function<void()>& action);

/// What `action` writes to standard error.
std::string logged(const std::function<void()>& action);

std::size_t count_in(const std::string& text, const std::string& part);

/// Runs each test inside a new, empty folder.
class InTemporaryFolder : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  /// These create the missing folders.
  static void write(const std::filesystem::path& path, const std::string& text);
  static void write(const std::filesystem::path& path, const Table& table);

  /// The names in a folder, sorted.
  static std::vector<std::string> list(const std::filesystem::path& folder);

 private:
  std::filesystem::path home_ = std::filesystem::current_path();
  std::string folder_;
};

}  // namespace fusekit::results

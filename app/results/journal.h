// The finished cases of a run that has not ended yet.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "results/descriptor.h"
#include "results/table.h"

namespace fusekit::results {

/// An append-only text file: a line with the run's fingerprint, then for each case its rows and a closing line with its
/// id. Whatever follows the last closing line was cut short and does not count. The file is also the run's lock.
class Journal {
 public:
  struct Contents {
    std::string fingerprint;
    std::unordered_map<std::string, std::vector<Row>> cases;
  };

  /// Opens or creates the file, and locks it.
  explicit Journal(std::filesystem::path path);

  /// Removes the file unless it holds a case.
  ~Journal();
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;

  /// Reads the finished cases and drops the rest, so that append() goes on after them.
  Contents recover();

  /// Forgets every case.
  void restart(const std::string& fingerprint);

  void append(const std::string& case_id, std::span<const Row> rows);

  /// Lets the file go, once its cases are safe elsewhere.
  void release() { holds_cases_ = false; }

 private:
  void truncate(std::size_t size) const;

  Descriptor file_;
  bool holds_cases_ = true;  // until known otherwise
};

}  // namespace fusekit::results

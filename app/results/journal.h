// The finished cases of a run that has not ended yet.
#pragma once

#include <filesystem>
#include <span>

#include "results/descriptor.h"
#include "results/saved_run.h"

namespace fusekit::results {

/// An append-only text file: two lines with the run's fingerprint and circumstances, then blocks of rows, each closed
/// by a line that says "done". Rows after the last closing line were cut short and do not count. A case that is in two
/// blocks was tried again, and the later block counts.
///
/// The file is also the run's lock, and the sign that a run began and has not ended.
class Journal {
 public:
  /// Opens or creates the file, and locks it. Refuses a file that is no journal.
  explicit Journal(std::filesystem::path path);

  /// Removes the file after release(), or if this object created the file and never wrote to it.
  ~Journal();
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;

  /// Whether an earlier run left the file, with or without cases.
  [[nodiscard]] bool was_left_behind() const { return left_behind_; }

  [[nodiscard]] const std::filesystem::path& path() const { return file_.path(); }

  /// Reads the finished cases, and changes nothing. Call it once.
  [[nodiscard]] SavedRun read();

  /// Drops the unfinished rows after the cases that read() found, so that append() can go on from there.
  void resume();

  /// Forgets every case.
  void restart(const Meta& meta);

  void append(std::span<const Row> rows);

  /// Lets the destructor remove the file, once the cases are safe in a table.
  void release() { keep_ = false; }

 private:
  void truncate(std::size_t size) const;

  bool left_behind_;
  bool keep_;
  Descriptor file_;
  std::size_t finished_bytes_ = 0;
};

}  // namespace fusekit::results

// Where a run keeps its results, so that nothing loses a user's file, a table with times or a finished case.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "results/files.h"
#include "results/saved_run.h"
#include "results/table_files.h"

namespace fusekit::results {

class Journal;

/// A short hash of everything that must be the same for a run to be resumed: the bytes of the binaries, the cases,
/// the device, the timing mode and the number of threads.
[[nodiscard]] std::string fingerprint(std::initializer_list<std::string_view> parts);

struct StoreOptions {
  std::filesystem::path folder;
  Meta meta;                      ///< `name` names the files, and must be a plain file name
  std::vector<Row> cases;         ///< in the table's order; only the fields of case_key() count
  std::size_t expected_rows = 0;  ///< for the check of free space
  bool check_only = false;        ///< the run takes no times
  bool resume = false;            ///< keep the cases that an earlier run with this fingerprint finished
};

enum class CaseState : std::uint8_t {
  kNotRun,
  kWorthRetrying,  ///< a row ended in an error or out of memory, which need not happen again
  kDone,
};

/// Usage:
///
///     RunStore store(options);
///     if (store.completed()) return *store.completed();
///     store.begin();
///     for (const Row& item : options.cases)
///       if (store.state(item) != CaseState::kDone) store.record(measure(item));
///     return store.finish(ceilings);
///
/// Every member throws FileError when the disk refuses.
class RunStore {
 public:
  /// Creates the folder and makes sure that the run can be saved there, but changes no file. Refuses to replace a file
  /// that fusekit did not write or the times of a different kind of run, to resume a run with another fingerprint, and
  /// to share the files with a run in another process.
  explicit RunStore(StoreOptions options);
  ~RunStore();
  RunStore(const RunStore&) = delete;
  RunStore& operator=(const RunStore&) = delete;

  /// When resuming, the table of a run with this fingerprint that left nothing to do.
  [[nodiscard]] const std::optional<Table>& completed() const { return completed_; }

  /// Marks the run as begun, so that a later --resume does not take an earlier table for this run's.
  void begin();

  [[nodiscard]] CaseState state(const Row& item) const;

  /// Adds the speed-ups to the rows of finished cases, and appends the rows to the journal on disk.
  void record(std::vector<Row> rows);

  /// Writes the table's files, removes the journal and returns the table. Call it once.
  Table finish(const Ceilings& ceilings);

  /// The JSON file of the table that completed() or finish() gave.
  [[nodiscard]] std::filesystem::path table_path() const { return (set_aside_ ? untimed_ : usual_).path(".json"); }

  /// Whether the table went to NAME.untimed.*, because no candidate was timed and the usual files hold such times.
  [[nodiscard]] bool set_aside() const { return set_aside_; }

 private:
  /// Refuses as the constructor does. Returns whether the table in `files` has times of a candidate.
  [[nodiscard]] bool check_replaceable(const TableFiles& files) const;
  void check_replaceable(const SavedRun& saved, const std::filesystem::path& file) const;

  /// Takes over the cases of the later of the two tables that have this run's fingerprint.
  void resume_from(std::optional<Table> usual, std::optional<Table> untimed);

  StoreOptions options_;
  TableFiles usual_;
  TableFiles untimed_;
  std::unique_ptr<Journal> journal_;
  std::size_t journalled_cases_ = 0;  // an earlier run's cases in the journal; 0 once this run owns the journal
  SavedRun run_;
  std::optional<Table> completed_;
  bool set_aside_ = false;
};

}  // namespace fusekit::results

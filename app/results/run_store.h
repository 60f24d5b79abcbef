// Where a run keeps its results, so that no interruption loses an earlier table or a finished case.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "results/files.h"
#include "results/table.h"

namespace fusekit::results {

class Journal;

/// A short hash of everything that must be the same for a run to be resumed: the bytes of the binaries, the cases,
/// the device, the timing mode.
[[nodiscard]] std::string fingerprint(std::initializer_list<std::string_view> parts);

struct StoreOptions {
  std::filesystem::path folder;
  std::string name;  ///< the files' stem; refused unless it is a plain file name
  std::string fingerprint;
  bool partial = false;           ///< the run is narrowed or untimed: it writes NAME.partial.*, and leaves NAME.* alone
  bool resume = false;            ///< keep the cases that an interrupted run with this fingerprint finished
  std::size_t expected_rows = 0;  ///< for the check of free space
};

/// Usage, with any string that is unique to a case as its id:
///
///     RunStore store(options);
///     for (const Case& c : cases)
///       if (!store.restore(id(c))) store.record(id(c), measure(c));
///     const Table table = store.finish(meta);
///
/// Every member throws FileError when the disk refuses.
class RunStore {
 public:
  /// Creates the folder and makes sure that the run can be saved there. Refuses to resume a run with another
  /// fingerprint, and to share its files with a run in another process.
  explicit RunStore(StoreOptions options);
  ~RunStore();
  RunStore(const RunStore&) = delete;
  RunStore& operator=(const RunStore&) = delete;

  /// How many finished cases the interrupted run left that restore() has not taken yet.
  [[nodiscard]] std::size_t restorable() const { return restorable_.size(); }

  /// When resuming, the table that a run with this fingerprint has completed already. Then nothing is left to do.
  [[nodiscard]] std::optional<Table> completed() const;

  /// If the interrupted run finished this case, appends its rows to the table and returns true.
  bool restore(const std::string& case_id);

  /// Appends the rows of a finished case to the table, with their speed-ups, and to the journal on disk.
  void record(const std::string& case_id, std::vector<Row> rows);

  /// Replaces the .json, .csv and .md files, removes the journal and returns the table. Call it once.
  Table finish(Meta meta);

  /// The file with this extension, such as ".json".
  [[nodiscard]] std::filesystem::path path(std::string_view extension) const;

 private:
  StoreOptions options_;
  std::unique_ptr<Journal> journal_;
  std::unordered_map<std::string, std::vector<Row>> restorable_;
  std::vector<Row> rows_;
  bool interrupted_ = false;  // an earlier run left finished cases
};

}  // namespace fusekit::results

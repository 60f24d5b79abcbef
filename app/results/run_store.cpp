#include "results/run_store.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <system_error>
#include <utility>

#include "log/log.h"
#include "log/printable.h"
#include "results/journal.h"

namespace fusekit::results {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLongestName = 200;       // leaves room for the suffixes within a file name's 255 bytes
constexpr std::uintmax_t kBytesPerRow = 2'000;  // in the journal and the three files together

void check_name(const std::string& name) {
  const bool plain = std::ranges::none_of(name, [](unsigned char c) { return c < ' ' || c == '/' || c == '\\'; });
  if (!plain || name.empty() || name.starts_with('.') || name.size() > kLongestName) {
    throw FileError(fmt::format("'{}' cannot name a result file: use 1 to {} characters, no slash and no leading dot",
                                logging::printable(name), kLongestName));
  }
}

void check_folder(const fs::path& folder, std::size_t rows) {
  if (::access(folder.c_str(), W_OK | X_OK) != 0) throw_file_error("write to the folder", folder, errno);
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  // Some network and virtual file systems report no size at all.
  if (!error && space.capacity > 0 && space.available / kBytesPerRow < rows) {
    throw FileError(fmt::format("not enough space in {}: {} rows need about {} kB, and {} kB are free", folder.string(),
                                rows, rows * (kBytesPerRow / 1000), space.available / 1000));
  }
}

fs::path stem_of(const StoreOptions& options, std::string_view suffix) {
  return (options.folder / options.meta.name).concat(suffix);
}

std::string utc_now() {
  const auto now = std::chrono::system_clock::now();
  const auto milliseconds = now.time_since_epoch() / std::chrono::milliseconds(1) % 1000;
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(std::chrono::system_clock::to_time_t(now)), milliseconds);
}

}  // namespace

// FNV-1a. std::hash may differ between standard libraries, and fingerprints are stored.
std::string fingerprint(std::initializer_list<std::string_view> parts) {
  constexpr std::uint64_t kPrime = 0x100000001b3;
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const std::string_view part : parts) {
    for (const char byte : part) hash = (hash ^ static_cast<unsigned char>(byte)) * kPrime;
    hash = (hash ^ part.size()) * kPrime;
  }
  return fmt::format("{:016x}", hash);
}

RunStore::RunStore(StoreOptions options)
    : options_(std::move(options)),
      usual_(stem_of(options_, options_.meta.partial ? kPartialSuffix : "")),
      untimed_(stem_of(options_, kUntimedSuffix)) {
  check_name(options_.meta.name);
  make_folder(options_.folder);
  check_folder(options_.folder, options_.expected_rows);
  const bool holds_times = check_replaceable(usual_);
  if (holds_times) static_cast<void>(check_replaceable(untimed_));

  // A check has a journal of its own, so that it leaves an interrupted timed run alone.
  journal_ = std::make_unique<Journal>((options_.check_only ? untimed_ : usual_).path(".journal"));
  SavedRun earlier = journal_->read();
  check_replaceable(earlier, journal_->path());
  journalled_cases_ = earlier.cases.size();
  if (!options_.resume) return;

  if (journalled_cases_ > 0 && earlier.meta.fingerprint != options_.meta.fingerprint) {
    throw FileError("cannot resume " + journal_->path().string() +
                    ": it is from another build, config, device or number of threads; run without --resume to start "
                    "over");
  }
  run_ = std::move(earlier);
  if (journal_->was_left_behind()) return;
  resume_from(usual_.inspect(), holds_times ? untimed_.inspect() : std::nullopt);
}

RunStore::~RunStore() = default;

bool RunStore::check_replaceable(const TableFiles& files) const {
  const std::optional<Table> table = files.inspect();
  if (!table) return false;
  SavedRun saved{table->meta, {}};
  saved.put(table->rows);
  check_replaceable(saved, files.path(".json"));
  return saved.has_candidate_times();
}

void RunStore::check_replaceable(const SavedRun& saved, const fs::path& file) const {
  if (options_.check_only) return;  // a check never replaces times
  const std::string objection = objection_to_replacing(saved, options_.meta, options_.cases);
  if (!objection.empty()) {
    throw FileError(fmt::format("{} {}; choose another --out, or remove the file", file.string(), objection));
  }
}

void RunStore::resume_from(std::optional<Table> usual, std::optional<Table> untimed) {
  const auto is_this_run = [&](const auto& table) {
    return table && table->meta.fingerprint == options_.meta.fingerprint;
  };
  set_aside_ = is_this_run(untimed) && (!is_this_run(usual) || untimed->meta.finished >= usual->meta.finished);
  std::optional<Table>& latest = set_aside_ ? untimed : usual;
  if (!is_this_run(latest)) return;
  run_.put(latest->rows);
  if (std::ranges::all_of(options_.cases, [&](const Row& item) { return state(item) == CaseState::kDone; })) {
    completed_ = std::move(latest);
    journal_.reset();
  }
}

void RunStore::begin() {
  if (journalled_cases_ == 0) {
    journal_->restart(options_.meta);
    for (const auto& [key, rows] : run_.cases) journal_->append(rows);
  } else if (options_.resume) {
    journal_->resume();
    journalled_cases_ = 0;
  } else {
    logging::warn("starting over: the first case to finish replaces the ", journalled_cases_,
                  " that an interrupted run left in ", journal_->path().string(), " for --resume");
  }
}

CaseState RunStore::state(const Row& item) const {
  const auto found = run_.cases.find(case_key(item));
  if (found == run_.cases.end()) return CaseState::kNotRun;
  const auto may_pass = [](Status status) { return status == Status::kError || status == Status::kOutOfMemory; };
  return std::ranges::any_of(found->second, may_pass, &Row::status) ? CaseState::kWorthRetrying : CaseState::kDone;
}

void RunStore::record(std::vector<Row> rows) {
  if (std::exchange(journalled_cases_, 0) > 0) journal_->restart(options_.meta);
  fill_speedups(rows);
  journal_->append(rows);
  run_.put(rows);
}

Table RunStore::finish(const Ceilings& ceilings) {
  Table table{.meta = options_.meta, .rows = {}};
  table.meta.ceilings = ceilings;
  table.meta.finished = utc_now();
  for (const Row& item : options_.cases) {
    const auto found = run_.cases.find(case_key(item));
    if (found != run_.cases.end()) table.rows.insert(table.rows.end(), found->second.begin(), found->second.end());
  }
  try {
    // The files are checked again, since a run can take hours.
    set_aside_ = check_replaceable(usual_) && !run_.has_candidate_times();
    if (set_aside_) static_cast<void>(check_replaceable(untimed_));
    (set_aside_ ? untimed_ : usual_).write(table);
  } catch (const FileError& error) {
    throw FileError(std::string(error.what()) + "; the finished cases are kept for --resume");
  }
  journal_->release();
  journal_.reset();
  return table;
}

}  // namespace fusekit::results

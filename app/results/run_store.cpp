#include "results/run_store.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <iterator>
#include <system_error>

#include "log/log.h"
#include "results/journal.h"
#include "results/json_format.h"
#include "results/json_object.h"
#include "results/render.h"

namespace fusekit::results {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLongestName = 200;       // leaves room for the suffixes within a file name's 255 bytes
constexpr std::uintmax_t kBytesPerRow = 2'000;  // in the journal and the three files together

void check_name(const std::string& name) {
  const bool plain = std::ranges::none_of(name, [](unsigned char c) { return c < ' ' || c == '/' || c == '\\'; });
  if (!plain || name.empty() || name.starts_with('.') || name.size() > kLongestName) {
    throw FileError(fmt::format("{} cannot name a result file: use 1 to {} characters, no slash and no leading dot",
                                json_string(name), kLongestName));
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

RunStore::RunStore(StoreOptions options) : options_(std::move(options)) {
  check_name(options_.name);
  make_folder(options_.folder);
  check_folder(options_.folder, options_.expected_rows);
  for (const char* extension : {".json", ".csv", ".md"}) {
    std::error_code ignored;
    if (fs::is_directory(path(extension), ignored)) throw_file_error("replace", path(extension), EISDIR);
  }

  const std::string journal_path = path(".journal").string();
  journal_ = std::make_unique<Journal>(journal_path);
  Journal::Contents earlier = journal_->recover();
  interrupted_ = !earlier.cases.empty();
  if (interrupted_ && options_.resume) {
    if (earlier.fingerprint != options_.fingerprint) {
      throw FileError("cannot resume " + journal_path +
                      ": it is from another build, config or device; run without --resume to start over");
    }
    restorable_ = std::move(earlier.cases);
    return;
  }
  if (interrupted_) {
    logging::warn("starting over, without the ", earlier.cases.size(), " cases that an interrupted run left in ",
                  journal_path, " for --resume");
  }
  journal_->restart(options_.fingerprint);
}

RunStore::~RunStore() = default;

std::optional<Table> RunStore::completed() const {
  if (!options_.resume || interrupted_) return std::nullopt;
  try {
    Table table = parse_table(read_file(path(".json")), path(".json").string());
    if (table.meta.fingerprint == options_.fingerprint) return table;
  } catch (const FileError& error) {
    logging::debug("nothing to resume: ", error.what());
  }
  return std::nullopt;
}

bool RunStore::restore(const std::string& case_id) {
  auto entry = restorable_.extract(case_id);
  if (entry.empty()) return false;
  std::ranges::move(entry.mapped(), std::back_inserter(rows_));
  return true;
}

void RunStore::record(const std::string& case_id, std::vector<Row> rows) {
  fill_speedups(rows);
  journal_->append(case_id, rows);
  std::ranges::move(rows, std::back_inserter(rows_));
}

Table RunStore::finish(Meta meta) {
  Table table{.meta = std::move(meta), .rows = std::move(rows_)};
  table.meta.fingerprint = options_.fingerprint;
  if (table.meta.name.empty()) table.meta.name = options_.name;
  try {
    // The JSON goes last: once it is there, the run counts as completed.
    replace_files(std::array<FileContent, 3>{
        {{path(".csv"), to_csv(table)}, {path(".md"), to_markdown(table)}, {path(".json"), to_json(table)}}});
  } catch (const FileError& error) {
    throw FileError(std::string(error.what()) + "; the finished cases are kept for --resume");
  }
  journal_->release();
  journal_.reset();
  return table;
}

fs::path RunStore::path(std::string_view extension) const {
  return options_.folder / fmt::format("{}{}{}", options_.name, options_.partial ? ".partial" : "", extension);
}

}  // namespace fusekit::results

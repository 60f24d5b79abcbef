#include "results/journal.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <nlohmann/json.hpp>
#include <utility>

#include "results/json_format.h"
#include "results/json_object.h"

namespace fusekit::results {
namespace {

constexpr std::string_view kRunMark = "run ";
constexpr std::string_view kCaseMark = "done ";

}  // namespace

Journal::Journal(std::filesystem::path path) : file_(std::move(path), O_RDWR | O_CREAT | O_APPEND) {
  // The kernel drops the lock however the process ends. A file system without locks is no reason to refuse a run.
  if (::flock(file_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw FileError("another run is writing " + file_.path().string() + "; wait for it, or choose another --out");
  }
}

Journal::~Journal() {
  if (!holds_cases_) ::unlink(file_.path().c_str());
}

Journal::Contents Journal::recover() {
  const std::string text = file_.read_all();
  Contents contents;
  std::vector<Row> rows;
  std::size_t whole = 0;
  try {
    for (std::size_t start = 0, end = text.find('\n'); end != std::string::npos;
         start = end + 1, end = text.find('\n', start)) {
      const std::string_view line = std::string_view(text).substr(start, end - start);
      if (line.starts_with(kRunMark)) {
        contents.fingerprint = nlohmann::json::parse(line.substr(kRunMark.size())).get<std::string>();
      } else if (line.starts_with(kCaseMark)) {
        const auto id = nlohmann::json::parse(line.substr(kCaseMark.size())).get<std::string>();
        contents.cases[id] = std::exchange(rows, {});
        whole = end + 1;
      } else {
        rows.push_back(parse_row(line, file_.path().string()));
      }
    }
  } catch (const FileError&) {  // NOLINT(bugprone-empty-catch): the cases from a damaged line on run again
  } catch (const nlohmann::json::exception&) {  // NOLINT(bugprone-empty-catch)
  }
  holds_cases_ = !contents.cases.empty();
  truncate(whole);
  return contents;
}

void Journal::restart(const std::string& fingerprint) {
  holds_cases_ = false;
  truncate(0);
  file_.write_all(std::string(kRunMark) + json_string(fingerprint) + '\n');
  file_.sync();
}

void Journal::append(const std::string& case_id, std::span<const Row> rows) {
  std::string lines;
  for (const Row& row : rows) lines += to_json(row) + '\n';
  file_.write_all(lines.append(kCaseMark).append(json_string(case_id)).append("\n"));
  holds_cases_ = true;
}

void Journal::truncate(std::size_t size) const {
  if (::ftruncate(file_.number(), static_cast<off_t>(size)) != 0) throw_file_error("write", file_.path(), errno);
}

}  // namespace fusekit::results

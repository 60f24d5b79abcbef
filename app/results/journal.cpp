#include "results/journal.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "results/json_format.h"

namespace fusekit::results {
namespace {

constexpr std::string_view kRunMark = "run \"";
constexpr std::string_view kMetaMark = "meta ";
constexpr std::string_view kDoneMark = "done";

// A kill can cut the first line, `run "FINGERPRINT"`, anywhere.
bool is_journal(std::string_view text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  return kRunMark.starts_with(text.substr(0, kRunMark.size())) &&
         line.find_first_not_of("0123456789abcdef\"", kRunMark.size()) == std::string_view::npos;
}

}  // namespace

Journal::Journal(std::filesystem::path path)
    : left_behind_(require_own_file(path, is_journal)),
      keep_(left_behind_),
      file_(std::move(path), O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW) {
  // The kernel drops the lock however the process ends. A file system without locks is no reason to refuse a run.
  if (::flock(file_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw FileError("another run is writing " + file_.path().string() + "; wait for it, or choose another --out");
  }
}

Journal::~Journal() {
  if (!keep_) ::unlink(file_.path().c_str());
}

SavedRun Journal::read() {
  const std::string text = file_.read_all();
  SavedRun run;
  std::vector<Row> block;
  try {
    for (std::size_t start = 0, end = text.find('\n'); end != std::string::npos;
         start = end + 1, end = text.find('\n', start)) {
      const std::string_view line = std::string_view(text).substr(start, end - start);
      if (line.starts_with(kMetaMark)) {
        run.meta = parse_meta(line.substr(kMetaMark.size()), path().string());
      } else if (line.starts_with(kDoneMark)) {
        run.put(std::exchange(block, {}));
        finished_bytes_ = end + 1;
      } else if (!line.starts_with(kRunMark)) {
        block.push_back(parse_row(line, path().string()));
      }
    }
  } catch (const FileError&) {  // NOLINT(bugprone-empty-catch): the cases from a damaged line on run again
  }
  return run;
}

void Journal::resume() { truncate(finished_bytes_); }

void Journal::restart(const Meta& meta) {
  keep_ = true;
  truncate(0);
  file_.write_all(std::string(kRunMark) + meta.fingerprint + "\"\n" + std::string(kMetaMark) + to_json(meta) + '\n');
  file_.sync();
}

void Journal::append(std::span<const Row> rows) {
  std::string lines;
  for (const Row& row : rows) lines += to_json(row) + '\n';
  file_.write_all(lines.append(kDoneMark).append("\n"));
}

void Journal::truncate(std::size_t size) const {
  if (::ftruncate(file_.number(), static_cast<off_t>(size)) != 0) throw_file_error("write", file_.path(), errno);
}

}  // namespace fusekit::results

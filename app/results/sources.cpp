#include "results/sources.h"

#include <filesystem>
#include <functional>
#include <map>
#include <system_error>

#include "log/log.h"
#include "results/descriptor.h"
#include "results/git.h"
#include "results/json_format.h"

namespace fusekit::results {
namespace {

namespace fs = std::filesystem;

// How to read each file, by the name that messages give it.
using Readers = std::map<std::string, std::function<std::string()>>;

Table load(const std::string& origin, const std::string& text) {
  Table table = parse_table(text, origin);
  if (table.meta.name.empty()) table.meta.name = fs::path(origin).stem().string();
  return table;
}

bool is_candidate(const fs::path& path) {
  return path.extension() == ".json" && !path.filename().string().starts_with('.');
}

Readers in_folder(const fs::path& folder) {
  Readers readers;
  try {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      if (is_candidate(entry.path()) && entry.is_regular_file()) {
        readers.emplace(entry.path().string(), [path = entry.path()] { return read_file(path); });
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw_file_error("read", error.path1().empty() ? folder : error.path1(), error.code().value());
  }
  return readers;
}

Readers in_revision(const std::string& source) {
  // The colons in "main@{10:30}" belong to the revision.
  const std::size_t brace = source.rfind('}');
  const std::size_t colon = source.find(':', brace == std::string::npos ? 0 : brace);
  const std::string revision = source.substr(0, colon);
  const auto files = list_git_files(revision, colon == std::string::npos ? "results/" : source.substr(colon + 1));
  if (!files) throw FileError("'" + source + "' is no file, folder or git revision");
  Readers readers;
  for (const GitFile& file : *files) {
    if (is_candidate(file.path)) readers.emplace(revision + ':' + file.path, [file] { return read_git_file(file); });
  }
  return readers;
}

bool has_full_table(const std::string& origin, const Readers& readers) {
  constexpr std::string_view kSuffix = ".partial.json";
  return origin.ends_with(kSuffix) && readers.contains(origin.substr(0, origin.size() - kSuffix.size()) + ".json");
}

}  // namespace

std::vector<Table> load_tables(const std::string& source) {
  std::vector<Table> tables;
  std::error_code ignored;
  const fs::file_status status = fs::status(source, ignored);
  if (fs::exists(status) && !fs::is_directory(status)) {
    tables.push_back(load(source, read_file(source)));
    return tables;
  }

  const Readers readers = fs::is_directory(status) ? in_folder(source) : in_revision(source);
  for (const auto& [origin, read] : readers) {
    if (has_full_table(origin, readers)) {
      logging::info("leaving out ", origin, " for the full table beside it; name the file to use it");
      continue;
    }
    try {
      tables.push_back(load(origin, read()));
    } catch (const NotATable& error) {
      logging::info("leaving out ", error.what());
    }
  }
  if (tables.empty()) throw FileError("'" + source + "' has no result tables");
  return tables;
}

}  // namespace fusekit::results

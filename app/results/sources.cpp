#include "results/sources.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <system_error>
#include <tuple>

#include "log/log.h"
#include "results/descriptor.h"
#include "results/git.h"
#include "results/json_format.h"
#include "results/peer_table.h"
#include "results/table_files.h"

namespace fusekit::results {
namespace {

namespace fs = std::filesystem;

struct File {
  std::string origin;  // the name that messages give the file
  std::function<std::string()> read;
  fs::file_time_type modified = {};  // the same for all files of a revision
};

struct Found {
  Table table;
  std::string origin;
  fs::file_time_type modified;
  std::string_view suffix = {};  // kPartialSuffix, kUntimedSuffix or none

  // A checkout or a copy changes a file's own time, so that time only settles what the tables leave open.
  [[nodiscard]] auto written() const { return std::tie(table.meta.finished, modified); }

  [[nodiscard]] std::string full_table_stem() const {
    const std::string stem = fs::path(origin).replace_extension().string();
    return stem.substr(0, stem.size() - suffix.size());
  }
};

Found load(const File& file) {
  const std::string text = file.read();
  std::optional<Table> peers = parse_peer_table(text, file.origin);
  Found found{peers ? std::move(*peers) : parse_table(text, file.origin), file.origin, file.modified};
  Meta& meta = found.table.meta;
  const std::string stem = fs::path(file.origin).stem().string();
  for (const std::string_view suffix : {kPartialSuffix, kUntimedSuffix}) {
    if (stem.ends_with(suffix) && !meta.name.ends_with(suffix)) found.suffix = suffix;  // unless the config is named so
  }
  if (found.suffix == kPartialSuffix) meta.partial = true;
  if (meta.name.empty()) meta.name = stem.substr(0, stem.size() - found.suffix.size());
  return found;
}

bool is_candidate(const fs::path& path) {
  return path.extension() == ".json" && !path.filename().string().starts_with('.');
}

std::vector<File> in_folder(const fs::path& folder) {
  std::vector<File> files;
  try {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      if (is_candidate(entry.path()) && entry.is_regular_file()) {
        files.push_back(
            {entry.path().string(), [path = entry.path()] { return read_file(path); }, entry.last_write_time()});
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw_file_error("read", error.path1().empty() ? folder : error.path1(), error.code().value());
  }
  return files;
}

std::vector<File> in_revision(const std::string& source) {
  // The colons in "main@{10:30}" belong to the revision.
  const std::size_t brace = source.rfind('}');
  const std::size_t colon = source.find(':', brace == std::string::npos ? 0 : brace);
  const std::string revision = source.substr(0, colon);
  const auto listed = list_git_files(revision, colon == std::string::npos ? "results/" : source.substr(colon + 1));
  if (!listed) throw FileError("'" + source + "' is no file, folder or git revision");
  std::vector<File> files;
  for (const GitFile& file : *listed) {
    if (is_candidate(file.path)) files.push_back({revision + ':' + file.path, [file] { return read_git_file(file); }});
  }
  return files;
}

// `siblings` are one config's NAME.json, NAME.partial.json and NAME.untimed.json, or some of them.
ConfigTables put_in_order(std::vector<Found> siblings) {
  std::ranges::sort(siblings, {}, &Found::suffix);
  std::ranges::stable_sort(siblings.begin() + 1, siblings.end(), {}, &Found::written);
  const Found& first = siblings.front();
  std::vector<Table> updates;
  for (Found& sibling : std::span(siblings).subspan(1)) {
    if (sibling.written() >= first.written()) {
      updates.push_back(std::move(sibling.table));
    } else {
      logging::info("leaving out ", sibling.origin, ", which is older than ", first.origin);
    }
  }
  return {std::move(siblings.front().table), std::move(updates)};
}

}  // namespace

std::vector<ConfigTables> load_tables(const std::string& source) {
  std::vector<ConfigTables> configs;
  std::error_code ignored;
  const fs::file_status status = fs::status(source, ignored);
  if (fs::exists(status) && !fs::is_directory(status)) {
    configs.push_back({load({source, [&] { return read_file(source); }}).table, {}});
    return configs;
  }

  std::map<std::string, std::vector<Found>> by_config;
  for (const File& file : fs::is_directory(status) ? in_folder(source) : in_revision(source)) {
    try {
      Found found = load(file);
      by_config[found.full_table_stem()].push_back(std::move(found));
    } catch (const NotATable& error) {
      logging::info("leaving out ", error.what());
    }
  }
  if (by_config.empty()) throw FileError("'" + source + "' has no result tables");
  for (auto& [stem, siblings] : by_config) configs.push_back(put_in_order(std::move(siblings)));
  return configs;
}

}  // namespace fusekit::results

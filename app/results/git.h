// Files as a git revision has them.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace fusekit::results {

/// Runs git in the current folder, without a shell. Returns its standard output, or nothing if it failed.
[[nodiscard]] std::optional<std::string> run_git(std::vector<std::string> arguments);

struct GitFile {
  std::string path;  ///< from the repository's root
  std::string object;
};

/// The regular files at or under `path` (from the repository's root), or nothing if `revision` is none.
[[nodiscard]] std::optional<std::vector<GitFile>> list_git_files(const std::string& revision, const std::string& path);

[[nodiscard]] std::string read_git_file(const GitFile& file);

}  // namespace fusekit::results

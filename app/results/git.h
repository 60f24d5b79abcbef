// Files as a git revision has them.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace fusekit::results {

/// Runs git in the current folder, without a shell. Returns git's standard output, or nothing if git failed.
[[nodiscard]] std::optional<std::string> run_git(std::vector<std::string> arguments);

struct GitFile {
  std::string path;  ///< from the repository's root
  std::string object;
};

/// The regular files at or under `path`, or nothing if `revision` names no revision. As in git's REVISION:PATH, a path
/// is from the current folder if it starts with "./" or "../", and otherwise from the repository's root.
[[nodiscard]] std::optional<std::vector<GitFile>> list_git_files(const std::string& revision, const std::string& path);

[[nodiscard]] std::string read_git_file(const GitFile& file);

}  // namespace fusekit::results

#include "results/git.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <sstream>

#include "results/descriptor.h"
#include "results/files.h"
#include "results/process.h"

namespace fusekit::results {

std::optional<std::string> run_git(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "git");
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_file_error("run", "git", errno);
  const Descriptor output(ends[0], "the output of git");
  // This process closes the pipe's writing end at the end of the next statement, so that reading stops when git exits.
  const pid_t child = spawn({std::move(arguments), {{STDOUT_FILENO, Descriptor(ends[1], output.path()).number()}}});
  std::string text = output.read_all();
  if (wait_for(child) != 0) return std::nullopt;
  return text;
}

std::optional<std::vector<GitFile>> list_git_files(const std::string& revision, const std::string& path) {
  if (revision.empty() || revision.starts_with('-')) return std::nullopt;  // git would read an option
  const auto tree = run_git({"rev-parse", "--verify", "--quiet", revision + "^{tree}"});
  if (!tree) return std::nullopt;
  const bool from_here = path.starts_with("./") || path.starts_with("../");
  const auto listing = run_git({"ls-tree", "-r", "-z", from_here ? "--full-name" : "--full-tree",
                                tree->substr(0, tree->find('\n')), "--", path.empty() ? "." : path});
  if (!listing) return std::nullopt;

  // Each entry is "MODE TYPE OBJECT\tPATH\0".
  std::vector<GitFile> files;
  std::istringstream entries(*listing);
  std::string mode;
  std::string type;
  GitFile file;
  while (entries >> mode >> type >> file.object && std::getline(entries.ignore(), file.path, '\0')) {
    if (mode.starts_with("100")) files.push_back(file);
  }
  return files;
}

std::string read_git_file(const GitFile& file) {
  std::optional<std::string> text = run_git({"cat-file", "blob", file.object});
  if (!text) throw FileError("git cannot read " + file.path);
  return std::move(*text);
}

}  // namespace fusekit::results

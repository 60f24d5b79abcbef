#include "compare/revision.h"

#include <c10/util/Backtrace.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdlib>
#include <regex>
#include <sstream>
#include <thread>

#include "log/log.h"
#include "results/descriptor.h"
#include "results/git.h"
#include "results/process.h"
#include "results/run_store.h"

namespace fusekit::app {
namespace {

namespace fs = std::filesystem;

std::string git_line(std::vector<std::string> arguments) {
  const std::string text = results::run_git(std::move(arguments)).value_or("");
  return text.substr(0, text.find('\n'));
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

fs::path cache_folder() {
  if (const fs::path cache = variable("XDG_CACHE_HOME"); cache.is_absolute()) return cache / "fusekit";
  if (const fs::path home = variable("HOME"); home.is_absolute()) return home / ".cache/fusekit";
  throw std::invalid_argument("set HOME or XDG_CACHE_HOME, to say where revisions are built");
}

/// The folder of the LibTorch that this process runs on.
fs::path torch_root() {
  Dl_info library{};
  ::dladdr(reinterpret_cast<const void*>(&c10::get_backtrace), &library);
  return fs::canonical(library.dli_fname).parent_path().parent_path();
}

/// Runs commands in a checkout's folder of the cache, one process at a time, with their output in a log there.
class Workshop {
 public:
  explicit Workshop(const fs::path& home) : log_(home / "build.log", O_WRONLY | O_CREAT | O_APPEND) {
    // The commands inherit the lock with the log, so one that outlives a killed driver still holds the folder.
    if (::flock(log_.number(), LOCK_EX | LOCK_NB) != 0) {
      logging::info("waiting for another build in ", home.string());
      ::flock(log_.number(), LOCK_EX);
    }
    // In a hook, variables such as GIT_INDEX_FILE would point every git command at the user's repository.
    std::istringstream names(results::run_git({"rev-parse", "--local-env-vars"}).value_or(""));
    for (std::string name; names >> name;) {
      if (!name.starts_with("GIT_CONFIG_")) environment[name] = std::nullopt;
    }
  }

  /// A compiler's server that a command started would otherwise keep the lock.
  ~Workshop() { ::flock(log_.number(), LOCK_UN); }
  Workshop(const Workshop&) = delete;
  Workshop& operator=(const Workshop&) = delete;

  void run(const std::vector<std::string>& arguments) const {
    const int output = log_.number();
    if (results::wait_for(
            results::spawn({arguments, {{STDOUT_FILENO, output}, {STDERR_FILENO, output}}, environment})) == 0)
      return;
    throw std::invalid_argument(arguments.front() + " failed; see " + log_.path().string());
  }

  std::map<std::string, std::optional<std::string>> environment;

 private:
  results::Descriptor log_;
};

/// The name that the folder's CMakeLists.txt gives its project, or "".
std::string project_name(const fs::path& folder) {
  if (!fs::is_regular_file(folder / "CMakeLists.txt")) return "";
  const std::string text = results::read_file(folder / "CMakeLists.txt");
  std::smatch match;
  std::regex_search(text, match, std::regex(R"((^|\n)[ \t]*project\s*\(\s*([^\s)]+))", std::regex::icase));
  return match[2];
}

}  // namespace

std::optional<std::string> find_commit(const std::string& revision) {
  if (revision.empty() || revision.starts_with('-')) return std::nullopt;  // git would read an option
  std::string commit = git_line({"rev-parse", "--verify", "--quiet", revision + "^{commit}"});
  return commit.empty() ? std::nullopt : std::optional(std::move(commit));
}

Checkout::Checkout(const std::string& commit, fs::path program, std::vector<std::string> cmake_arguments)
    : program_(std::move(program)), cmake_arguments_(std::move(cmake_arguments)) {
  const std::string here = git_line({"rev-parse", "--show-prefix"});
  std::string recipe = results::fingerprint({here, program_.string()});
  for (const std::string& argument : cmake_arguments_) recipe = results::fingerprint({recipe, argument});
  home_ = cache_folder() / (commit.substr(0, 16) + '-' + recipe);
  results::make_folder(home_);

  const Workshop workshop(home_);
  const fs::path source = home_ / "source";
  if (!fs::exists(source)) {
    const fs::path partial = home_ / "source.partial";
    fs::remove_all(partial);
    workshop.run({"git", "init", "--quiet", partial});
    workshop.run({"git", "-C", partial, "fetch", "--quiet", "--depth=1",
                  fs::absolute(git_line({"rev-parse", "--git-common-dir"})), commit});
    workshop.run({"git", "-C", partial, "checkout", "--quiet", "--detach", commit});
    fs::rename(partial, source);
  }
  fs::path inside = here;
  while (!inside.empty() && project_name(source / inside).empty()) inside = inside.parent_path();
  project_ = source / (project_name(source / inside).empty() ? fs::path(here) : inside);
}

bool Checkout::is_too_old() const {
  return project_name(project_) == "fusekit" && !fs::exists(project_ / "app/compare");
}

fs::path Checkout::build() const {
  if (project_name(project_).empty()) return project_;  // a plug-in in Python needs no build
  Workshop workshop(home_);
  fs::path folder = home_ / "build";
  logging::info("building in ", folder.string(), ", with the output in ../build.log");
  const std::string prefixes = variable("CMAKE_PREFIX_PATH");
  workshop.environment["CMAKE_PREFIX_PATH"] = program_.parent_path().parent_path().string() + ':' +
                                              torch_root().string() + (prefixes.empty() ? "" : ':' + prefixes);
  if (variable("CMAKE_BUILD_PARALLEL_LEVEL").empty()) {
    workshop.environment["CMAKE_BUILD_PARALLEL_LEVEL"] = std::to_string(std::thread::hardware_concurrency());
  }
  std::vector<std::string> configure = {"cmake", "-S", project_, "-B", folder, "-DCMAKE_BUILD_TYPE=Release"};
  if (project_name(project_) == "fusekit") {
    configure.insert(configure.end(), {"-DFUSEKIT_BUILD_TESTS=OFF", "-DFUSEKIT_BUILD_EXAMPLES=OFF"});
    // What scripts/setup has installed, CUTLASS among it, serves every revision.
    const fs::path installed = fs::path(git_line({"rev-parse", "--show-toplevel"})) / ".deps";
    if (fs::exists(installed) && !fs::is_symlink(project_ / ".deps"))
      fs::create_directory_symlink(installed, project_ / ".deps");
  }
  configure.insert(configure.end(), cmake_arguments_.begin(), cmake_arguments_.end());
  workshop.run(configure);
  workshop.run({"cmake", "--build", folder});
  return folder;
}

}  // namespace fusekit::app

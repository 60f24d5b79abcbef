#include "compare/builds.h"

#include <cstdlib>

#include "compare/revision.h"

namespace fusekit::app {
namespace {

namespace fs = std::filesystem;

struct BuildFolder {
  std::string side;  ///< as the user wrote it
  fs::path path;

  /// A plug-in's path counts from the folder, unless it is absolute or leads out of the folder.
  [[nodiscard]] bool holds(const fs::path& file) const {
    return file.is_relative() && *file.lexically_normal().begin() != ".." && fs::is_regular_file(path / file);
  }
};

/// Nothing for a folder, which wins over a revision of the same name.
std::optional<Checkout> check_out(const std::string& side, const CompareOptions& options) {
  if (fs::is_directory(side)) return std::nullopt;
  const std::optional<std::string> commit = find_commit(side);
  if (!commit) throw std::invalid_argument("'" + side + "' is neither a build folder nor a git revision");
  Checkout checkout(*commit, options.run.program, options.cmake_arguments);
  if (checkout.is_too_old()) refuse_build(side, "too old");
  return checkout;
}

WorkerOptions worker_in(const BuildFolder& folder, const BuildFolder& other, const RunOptions& options) {
  WorkerOptions worker{options.program, {}, options.device, options.timeout_s};
  // A build folder that was copied would load its libraries from where it was built, which may be the other side.
  std::vector<fs::path> libraries;
  for (const char* driver : {"fusekit", "bin/fusekit"}) {
    if (!folder.holds(driver)) continue;
    worker.program = folder.path / driver;
    libraries = {folder.path, folder.path / "lib", folder.path / "lib64"};
  }
  for (const fs::path& plugin : options.plugins) {
    if (folder.holds(plugin)) {
      worker.plugins.push_back(folder.path / plugin);
      libraries.insert(libraries.end(), {worker.plugins.back().parent_path(), folder.path});
    } else if (other.holds(plugin)) {
      throw std::invalid_argument("--plugin " + plugin.string() + " is in " + other.side + ", but not in " +
                                  folder.side);
    } else {
      worker.plugins.push_back(plugin);
    }
  }
  if (libraries.empty()) {
    throw std::invalid_argument(folder.side +
                                " holds no build: it has no `fusekit`, and no --plugin names a file in it");
  }
  if (const char* inherited = std::getenv("LD_LIBRARY_PATH"); inherited != nullptr && *inherited != '\0') {
    libraries.emplace_back(inherited);
  }
  for (const fs::path& path : libraries)
    worker.library_path += (worker.library_path.empty() ? "" : ":") + path.string();
  return worker;
}

}  // namespace

std::array<WorkerOptions, 2> find_builds(const CompareOptions& options) {
  const std::string& old_side = options.verdicts.old_side;
  const std::string& new_side = options.verdicts.new_side;
  // A build takes minutes, so both sides are vetted before either is built.
  const std::optional<Checkout> old_checkout = check_out(old_side, options);
  const std::optional<Checkout> new_checkout = check_out(new_side, options);
  const BuildFolder old_folder{old_side, old_checkout ? old_checkout->build() : fs::absolute(old_side)};
  const BuildFolder new_folder{new_side, new_checkout ? new_checkout->build() : fs::absolute(new_side)};
  return {worker_in(old_folder, new_folder, options.run), worker_in(new_folder, old_folder, options.run)};
}

}  // namespace fusekit::app

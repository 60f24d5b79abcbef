// Builds a git revision of the current repository, outside that repository.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace fusekit::app {

/// The commit that `revision` names in the current folder's repository, if any.
std::optional<std::string> find_commit(const std::string& revision);

class Checkout {
 public:
  /// Fetches the commit into a folder of the user's cache, unless it is there. The repository is only read. `program`
  /// is the running driver, which a plug-in is built against.
  Checkout(const std::string& commit, std::filesystem::path program, std::vector<std::string> cmake_arguments);

  /// Whether the project is a fusekit from before `compare`.
  [[nodiscard]] bool is_too_old() const;

  /// Builds the CMake project that the current folder belongs to, and returns the build folder. Throws if that fails.
  [[nodiscard]] std::filesystem::path build() const;

 private:
  std::filesystem::path program_;
  std::vector<std::string> cmake_arguments_;
  std::filesystem::path home_;  // in the cache
  std::filesystem::path project_;
};

}  // namespace fusekit::app

#include "run/plugins.h"

#include <dlfcn.h>

#include <stdexcept>
#include <string_view>

#include "results/files.h"
#include "run/outcome.h"
#include "run/plugin_stamp.h"
#include "run/python_plugins.h"
#include "run/workload.h"

namespace fusekit::app {
namespace {

/// A library that only registers dispatcher ops includes no header of fusekit's, and so has no stamp.
void require_matching_stamp(const std::string& bytes) {
  constexpr std::string_view kPrefix = FUSEKIT_STAMP_PREFIX;
  for (auto at = bytes.find(kPrefix); at != std::string::npos; at = bytes.find(kPrefix, at + 1)) {
    const std::string needs = bytes.c_str() + at + kPrefix.size();
    if (needs == FUSEKIT_STAMP_NEEDS) continue;
    throw std::invalid_argument("built against " + needs + ", but this driver has " FUSEKIT_STAMP_NEEDS "; rebuild it");
  }
}

void load_plugin(const std::filesystem::path& file) {
  if (!std::filesystem::exists(file)) throw std::invalid_argument("there is no such file");
  if (file.extension() == ".py") return load_python_plugin(file);
  if (!std::filesystem::is_regular_file(file)) throw std::invalid_argument("not a shared library");
  require_matching_stamp(results::read_file(file));

  // The path is made absolute because dlopen would look for a bare name in the system's folders.
  if (dlopen(std::filesystem::absolute(file).c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) {
    const std::string cause = dlerror();
    const bool unresolved = cause.find("undefined symbol") != std::string::npos;
    throw std::invalid_argument(cause +
                                (unresolved ? "; was it built against this driver's " FUSEKIT_STAMP_TORCH "?" : ""));
  }
  require_sound_workloads();
}

}  // namespace

void load_plugins(std::span<const std::filesystem::path> files) {
  require_sound_workloads();
  for (const std::filesystem::path& file : files) {
    const Outcome outcome = attempt([&] { load_plugin(file); });
    if (!outcome.ok()) throw std::invalid_argument("--plugin " + file.string() + ": " + outcome.reason);
  }
  require_known_hosts();
}

}  // namespace fusekit::app

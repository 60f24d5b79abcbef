#include "run/build_info.h"

#include <link.h>

#include <filesystem>

#include "results/files.h"
#include "results/run_store.h"

namespace fusekit::app {
namespace {

/// The libfusekit.so that the loader chose, which need not be the copy beside the driver.
std::filesystem::path loaded_library() {
  std::filesystem::path found;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* result) {
        const std::filesystem::path path = object->dlpi_name;
        if (!path.filename().string().starts_with("libfusekit.so")) return 0;
        *static_cast<std::filesystem::path*>(result) = path;
        return 1;
      },
      &found);
  return found;
}

}  // namespace

std::string build_fingerprint() {
  return results::fingerprint({results::read_file("/proc/self/exe"), results::read_file(loaded_library())});
}

}  // namespace fusekit::app

#include "run/build_info.h"

#include <link.h>

#include <vector>

#include "results/files.h"
#include "results/run_store.h"

namespace fusekit::app {
namespace {

/// The program and those of fusekit's libraries that the loader chose, which need not be the copies beside the program.
std::vector<std::filesystem::path> own_binaries() {
  std::vector<std::filesystem::path> found = {"/proc/self/exe"};
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* result) {
        const std::filesystem::path path = object->dlpi_name;
        if (path.filename().string().starts_with("libfusekit")) static_cast<decltype(found)*>(result)->push_back(path);
        return 0;
      },
      &found);
  return found;
}

}  // namespace

std::string build_fingerprint(std::span<const std::filesystem::path> plugins) {
  std::vector<std::filesystem::path> files = own_binaries();
  files.insert(files.end(), plugins.begin(), plugins.end());
  std::string hash;
  for (const std::filesystem::path& file : files) hash = results::fingerprint({hash, results::read_file(file)});
  return hash;
}

}  // namespace fusekit::app

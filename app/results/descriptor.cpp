#include "results/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include "results/files.h"

namespace fusekit::results {

void throw_file_error(std::string_view action, const std::filesystem::path& path, int error_number) {
  throw FileError("cannot " + std::string(action) + " " + path.string() + ": " +
                  std::generic_category().message(error_number));
}

Descriptor::Descriptor(std::filesystem::path path, int flags)
    : path_(std::move(path)), number_(::open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (number_ < 0) throw_file_error((flags & O_ACCMODE) == O_RDONLY ? "read" : "write", path_, errno);
}

Descriptor::Descriptor(int number, std::filesystem::path name) : path_(std::move(name)), number_(number) {}

Descriptor::~Descriptor() { ::close(number_); }

std::string Descriptor::read_all() const {
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (true) {
    const ssize_t count = ::read(number_, block.data(), block.size());
    if (count == 0) return bytes;
    if (count > 0) {
      bytes.append(block.data(), static_cast<std::size_t>(count));
    } else if (errno != EINTR) {
      throw_file_error("read", path_, errno);
    }
  }
}

void Descriptor::write_all(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(number_, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno != EINTR) {
      throw_file_error("write", path_, errno);
    }
  }
}

void Descriptor::sync() const {
  // EINVAL comes from a file system that has no such thing as syncing.
  if (::fsync(number_) != 0 && errno != EINVAL) throw_file_error("write", path_, errno);
}

}  // namespace fusekit::results

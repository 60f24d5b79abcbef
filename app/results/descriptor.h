// An open file or pipe. C++ streams hide errno, which a message needs in order to name a cause such as a full disk.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace fusekit::results {

/// Throws a FileError such as "cannot write results/a.json: No space left on device".
[[noreturn]] void throw_file_error(std::string_view action, const std::filesystem::path& path, int error_number);

/// Owns a file descriptor. Every member throws FileError on failure.
class Descriptor {
 public:
  /// Opens `path` with the flags of open(2).
  Descriptor(std::filesystem::path path, int flags);
  /// Takes ownership of the open descriptor `number`. Messages call the file `name`.
  Descriptor(int number, std::filesystem::path name);
  ~Descriptor();
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  [[nodiscard]] std::string read_all() const;
  void write_all(std::string_view bytes) const;

  /// Waits until the written bytes are on the disk. Some file systems report a lack of space only in this call.
  void sync() const;

  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  int number_;
};

}  // namespace fusekit::results

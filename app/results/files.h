// Reading and replacing whole files.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace fusekit::results {

/// A file or folder that cannot be read, understood or written. The message has the path. The driver exits with 2.
class FileError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[nodiscard]] std::string read_file(const std::filesystem::path& path);

/// Creates the folder and its parents if they are missing.
void make_folder(const std::filesystem::path& folder);

/// Call this before replacing `path`. Returns whether the file exists, and throws FileError if it is not fusekit's own:
/// a link, a folder or a device, or a file whose text `is_own` does not recognise.
bool require_own_file(const std::filesystem::path& path, const std::function<bool(std::string_view)>& is_own);

struct FileContent {
  std::filesystem::path path;
  std::string text;
};

/// Writes every file beside its destination, and only then renames them into place. A reader sees a whole old file or
/// a whole new file, and a full disk leaves all the old files.
void replace_files(std::span<const FileContent> files);

}  // namespace fusekit::results

#include "results/files.h"

#include <fcntl.h>

#include <cerrno>
#include <system_error>

#include "results/descriptor.h"

namespace fusekit::results {
namespace {

namespace fs = std::filesystem;

// A draft's name is fixed, so that the next run replaces the draft of a killed run and drafts do not pile up.
fs::path draft_of(const fs::path& path) {
  return (path.parent_path() / ".").concat(path.filename().string()).concat(".fusekit-draft");
}

}  // namespace

std::string read_file(const fs::path& path) { return Descriptor(path, O_RDONLY).read_all(); }

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw_file_error("create the folder", folder, error.value());
}

bool require_own_file(const fs::path& path, const std::function<bool(std::string_view)>& is_own) {
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  if (status.type() == fs::file_type::not_found) return false;
  if (error) throw_file_error("read", path, error.value());
  if (fs::is_directory(status)) throw_file_error("replace", path, EISDIR);
  if (fs::is_regular_file(status) && is_own(read_file(path))) return true;
  throw FileError("will not replace " + path.string() + (fs::is_symlink(status) ? ", a link" : ", a file") +
                  " that fusekit did not write; move it away, or choose another --out");
}

void replace_files(std::span<const FileContent> files) {
  std::error_code error;
  try {
    for (const FileContent& file : files) {
      fs::remove(draft_of(file.path), error);
      const Descriptor draft(draft_of(file.path), O_WRONLY | O_CREAT | O_EXCL);
      draft.write_all(file.text);
      draft.sync();
    }
    for (const FileContent& file : files) {
      fs::rename(draft_of(file.path), file.path, error);
      if (error) throw_file_error("replace", file.path, error.value());
    }
  } catch (const FileError&) {
    for (const FileContent& file : files) fs::remove(draft_of(file.path), error);
    throw;
  }
}

}  // namespace fusekit::results

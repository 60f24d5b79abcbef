// For benchmarks and tests: which kernel path did an op take?
#pragma once

#include <string>
#include <vector>

namespace fusekit {

/// Collects the name of each kernel path that any thread takes while it lives, the autograd thread included.
/// Names that start with "cpu" or "fallback" are not fusekit's own GPU kernels.
class PathRecorder {
 public:
  PathRecorder();
  ~PathRecorder();
  PathRecorder(const PathRecorder&) = delete;
  PathRecorder& operator=(const PathRecorder&) = delete;

  /// The paths taken so far, in order.
  [[nodiscard]] std::vector<std::string> paths() const;

 private:
  std::vector<std::string> paths_;
};

}  // namespace fusekit

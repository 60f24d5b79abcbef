// For benchmarks and tests: see which kernel path an op took, or force the choice.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace at {
class Tensor;
}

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

/// The names of the GEMM engine's kernels that can compute `a @ b`; empty if none can.
std::vector<std::string> gemm_kernels(const at::Tensor& a, const at::Tensor& b);

/// While it lives, every product of `linear` and `matmul` in the process runs the named kernel: one of
/// `gemm_kernels`, "fallback" (cuBLAS plus an epilogue kernel) or "auto". A product that the kernel cannot compute
/// takes the automatic choice. Throws c10::Error for a name that no kernel has.
class ForceGemmKernel {
 public:
  explicit ForceGemmKernel(std::string_view name);
  ~ForceGemmKernel();
  ForceGemmKernel(const ForceGemmKernel&) = delete;
  ForceGemmKernel& operator=(const ForceGemmKernel&) = delete;

 private:
  int previous_;
};

}  // namespace fusekit

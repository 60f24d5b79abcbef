// The activations' backward for other ops' GPU code, without a dispatch.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>

#include "activation/kernels.h"

namespace fusekit {

class GpuCall;

/// `activation_backward` in two steps: allocate, then launch. A pass that overtakes a GEMM must get its memory before
/// the GEMM is launched. Later, the allocator might hand out memory that another thread's kernel in the same stream has
/// yet to read.
class ActivationPass {
 public:
  /// Allocates the results. `saved` is undefined without an activation.
  ActivationPass(GpuCall& call, const at::Tensor& grad, const at::Tensor& saved, Activation activation,
                 std::array<bool, 2> wanted);

  void launch(const GpuCall& call, PdlDependency dependency);

  [[nodiscard]] const at::Tensor& dz() const { return dz_; }
  [[nodiscard]] const at::Tensor& sums() const { return sums_; }

 private:
  at::Tensor dz_;
  at::Tensor sums_;
  ColumnTilePlan plan_;
  ActivationBackward problem_{};
};

}  // namespace fusekit

// What the workloads of the two norms share.
#pragma once

#include <string>

#include "run/workload.h"

namespace fusekit::app {

config::OpSpec norm_spec(std::string name);

struct Norm {
  explicit Norm(const config::Case& item);

  /// The composite formula, in the precision of `x`.
  [[nodiscard]] at::Tensor formula(const at::Tensor& x, const at::Tensor& w) const;

  /// ATen's own op.
  [[nodiscard]] at::Tensor aten(const at::Tensor& x, const at::Tensor& w) const;

  Operand matrix;
  Operand weight;
  double longest_sum = 1;
  double eps;
  double weight_offset;
  bool in_place;
};

}  // namespace fusekit::app

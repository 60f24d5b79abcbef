#pragma once

#include <string>

#include "loss/formula.h"
#include "run/problem.h"

namespace fusekit::app {

struct LossCase {
  Shape x;  ///< `[..., width]`
  std::int64_t vocabulary = 0;
  std::string reduction = "mean";
  bool bias = false;
  double ignored = 0;  ///< the share of the tokens that do not count
  LossOptions options = {};
  at::ScalarType target_dtype = at::kLong;
};

/// The inputs are x, the weight, the targets, and the bias if there is one.
Problem loss_problem(const LossCase& loss, at::ScalarType dtype);

}  // namespace fusekit::app

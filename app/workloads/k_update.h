#pragma once

#include "run/problem.h"

namespace fusekit::app {

/// `k` and `a` have `shape`. `ka` has one dimension, or with `broadcast_ka` as many as `k`.
Problem k_update_problem(const Shape& shape, at::ScalarType dtype, bool broadcast_ka);

}  // namespace fusekit::app

#pragma once

#include "fusekit/activation.h"
#include "run/problem.h"

namespace fusekit::app {

Problem gated_activation_problem(const Shape& shape, at::ScalarType dtype, Activation activation);

}  // namespace fusekit::app

// rms_norm and layer_norm in all their forms, which share a formula and their kernels.
#pragma once

#include <cstdint>

#include "fusekit/ops.h"
#include "run/problem.h"

namespace fusekit::app {

struct Norm {
  enum class Form : std::uint8_t { Plain, Out, Add, AddInPlace };

  /// `Other` is fp32 beside a 16-bit x, and bf16 beside an fp32 x.
  enum class Weight : std::uint8_t { Same, Fp32, Other, None };

  Form form = Form::Plain;
  Weight weight = Weight::Same;
  double eps = kDefaultEps;
  double offset = 0;
  bool onto_x = false;  ///< for `Form::Out`: whether `out` is `x` itself
  bool fp32_residual = false;
  bool centered = false;       ///< a layer norm, which has no offset and no form that writes
  Weight bias = Weight::None;  ///< of a layer norm

  [[nodiscard]] bool adds() const { return form == Form::Add || form == Form::AddInPlace; }
  [[nodiscard]] bool writes() const { return form == Form::Out || form == Form::AddInPlace; }
};

/// The inputs are `x`, then `out` or `residual` if the form has one, then `weight` and `bias` if there are such.
Problem norm_problem(const Norm& norm, const Shape& shape, at::ScalarType dtype);

}  // namespace fusekit::app

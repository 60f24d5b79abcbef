#include "workloads/common/norm.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/rms_norm.h>

#include <algorithm>
#include <cmath>

#include "fusekit/ops.h"

namespace fusekit::app {
namespace {

std::string objection(const config::Case& item) {
  if (item.params.flag("in_place") && item.pass != "fwd") return "an in-place norm has no backward, only the pass fwd";
  return item.params.number("eps") < 0 ? "eps must not be negative" : "";
}

at::Tensor plus(const at::Tensor& tensor, double offset) { return offset == 0 ? tensor : tensor + offset; }

}  // namespace

config::OpSpec norm_spec(std::string name) {
  using enum config::OptionType;
  return {.name = std::move(name),
          .axes = {"rows", "hidden"},
          .options = {{"in_place", Bool, false}, {"eps", Float, kDefaultEps}, {"weight_offset", Float, 0.0}},
          .objection = objection};
}

Norm::Norm(const config::Case& item)
    : eps(item.params.number("eps")),
      weight_offset(item.params.number("weight_offset")),
      in_place(item.params.flag("in_place")) {
  const std::int64_t rows = item.params.integer("rows");
  const std::int64_t hidden = item.params.integer("hidden");
  matrix = {.shape = {rows, hidden}, .dtype = parse_dtype(item.dtype), .slice_dim = 0};
  weight = Operand{.shape = {hidden}, .dtype = matrix.dtype}.as("weight", std::sqrt(rows));
  longest_sum = static_cast<double>(std::max(rows, hidden));
}

at::Tensor Norm::formula(const at::Tensor& x, const at::Tensor& w) const {
  return x * (x.square().mean(-1, /*keepdim=*/true) + eps).rsqrt() * plus(w.to(x.scalar_type()), weight_offset);
}

at::Tensor Norm::aten(const at::Tensor& x, const at::Tensor& w) const {
  return at::rms_norm(x, {x.size(-1)}, plus(w, weight_offset), eps);
}

}  // namespace fusekit::app

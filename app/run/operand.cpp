#include "run/operand.h"

#include <ATen/ops/empty.h>

#include <numeric>
#include <utility>

namespace fusekit::app {
namespace {

/// Values are drawn in fp32 or fp64 and then rounded. The CPU's 16-bit distributions are coarse.
at::Tensor wide_buffer(const Operand& operand, const at::Generator& engine) {
  return at::empty(operand.shape, at::device(engine.device()).dtype(c10::promoteTypes(operand.dtype, at::kFloat)));
}

}  // namespace

Operand Operand::as(std::string new_name, double new_usual_size) const {
  Operand copy = *this;
  copy.name = std::move(new_name);
  copy.usual_size = new_usual_size;
  return copy;
}

double Operand::elements() const { return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies()); }

double Operand::bytes() const { return elements() * static_cast<double>(c10::elementSize(dtype)); }

double total_bytes(std::span<const Operand> operands) {
  return std::transform_reduce(operands.begin(), operands.end(), 0.0, std::plus(), std::mem_fn(&Operand::bytes));
}

double row_count(const Shape& shape) { return std::accumulate(shape.begin(), shape.end() - 1, 1.0, std::multiplies()); }

std::optional<std::int64_t> longest_dim_besides(const Shape& shape, std::int64_t whole_dim) {
  std::optional<std::int64_t> longest;
  for (std::int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    if (dim != whole_dim && (!longest || shape[dim] > shape[*longest])) longest = dim;
  }
  return longest;
}

at::ScalarType parse_dtype(std::string_view name) {
  if (name == "bf16") return at::kBFloat16;
  if (name == "fp16") return at::kHalf;
  if (name == "fp64") return at::kDouble;
  TORCH_CHECK(name == "fp32", "unknown dtype '", name, "'");
  return at::kFloat;
}

at::Tensor draw_values(const Operand& operand, const at::Generator& engine) {
  const at::Tensor values = operand.generator ? operand.generator(operand, engine) : normal_values(operand, engine);
  TORCH_CHECK(values.sizes().equals(operand.shape), "the generator of ", operand.name, " must give shape ",
              at::IntArrayRef(operand.shape), ", got ", values.sizes());
  return lay_out(values.to(engine.device(), operand.dtype), operand.layout);
}

at::Tensor normal_values(const Operand& operand, const at::Generator& engine) {
  return wide_buffer(operand, engine).normal_(operand.mean, operand.deviation, engine);
}

Generator uniform_values(double low, double high) {
  return [=](const Operand& operand, const at::Generator& engine) -> at::Tensor {
    return wide_buffer(operand, engine).uniform_(low, high, engine);
  };
}

Generator integer_values(std::int64_t low, std::int64_t high) {
  return [=](const Operand& operand, const at::Generator& engine) -> at::Tensor {
    return at::empty(operand.shape, at::device(engine.device()).dtype(at::kLong)).random_(low, high, engine);
  };
}

Generator fixed_values(at::Tensor values) {
  return [values = std::move(values)](const Operand& /*operand*/, const at::Generator& /*engine*/) { return values; };
}

}  // namespace fusekit::app

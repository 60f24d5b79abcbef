#include "specs/products.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include "fusekit/kernel_paths.h"
#include "fusekit/ops.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

/// The pre-activation of a case's inputs.
using Affine = at::Tensor (*)(const Tensors&);

std::optional<at::Tensor> third(const Tensors& in) { return in.size() > 2 ? std::optional(in[2]) : std::nullopt; }

bool has_kink(Activation activation) { return activation == Activation::Relu || activation == Activation::LeakyRelu; }

at::Tensor slope(const at::Tensor& z, Activation activation) {
  const at::AutoGradMode enabled(true);
  const at::Tensor leaf = z.detach().requires_grad_();
  activate(leaf, activation).sum().backward();
  return leaf.grad();
}

at::Tensor sum_of_terms(Affine affine, Tensors in) {
  for (at::Tensor& input : in) input = rising_abs(input);
  return affine(in);
}

at::Tensor magnitude(Affine affine, Activation activation, const Tolerance& tolerance, const Tensors& in) {
  at::Tensor terms = sum_of_terms(affine, in);
  if (activation == Activation::None) return terms;
  const at::Tensor z = affine(in).detach();
  const at::Tensor steepness = slope(z, activation).abs();
  if (has_kink(activation)) return with_slope_of(terms, terms * steepness);
  // On a curve, an error in z moves the slope too: z's own error in the forward, and its rounding when it is saved.
  constexpr double kMostCurvature = 2.0;
  const at::Tensor z_error = (terms.detach() + 1) * (tolerance.forward / tolerance.backward) + z.abs();
  return with_slope_of((1 + steepness) * terms + 1, terms * (steepness + kMostCurvature * z_error));
}

class Settings {
 public:
  explicit Settings(const Product& product) {
    at::globalContext().setAllowTF32CuBLAS(product.tf32.value_or(false));
    if (!product.kernel.empty()) forced_.emplace(product.kernel);
  }
  ~Settings() { at::globalContext().setAllowTF32CuBLAS(tf32_before_); }
  Settings(const Settings&) = delete;
  Settings& operator=(const Settings&) = delete;

 private:
  bool tf32_before_ = at::globalContext().allowTF32CuBLAS();
  std::optional<ForceGemmKernel> forced_;
};

/// Adds all that linear and matmul share to a case that has its name, operands and call.
Case completed(Case c, const Product& product, Affine affine) {
  const Activation activation = product.activation;
  const at::ScalarType dtype = c.inputs[0].dtype;
  const bool tf32 = dtype == at::kFloat && product.tf32 == true;
  const double rounded_operands = tf32 ? 2 * unit_roundoff(at::kHalf) : 0.0;  // TF32 has fp16's precision.
  // The pre-activation's gradient is stored in the dtype, and so is the value that it is computed from.
  const double stored = activation == Activation::None ? 0.0 : 2 * unit_roundoff(dtype);
  const std::int64_t outputs = c10::multiply_integers(c.outputs[0].sizes);
  const std::int64_t rows = outputs / std::max<std::int64_t>(product.n, 1);
  const Tolerance tolerance{
      .forward = arithmetic_error(dtype, product.k) + rounded_operands,
      .backward = arithmetic_error(dtype, rows + product.k + product.n) + rounded_operands + stored,
      .norm_is_meaningful = rows >= 8 && product.n >= 8};

  c.label +=
      c10::str(" ", to_string(activation), tf32 ? " tf32" : "", product.kernel.empty() ? "" : kForcing, product.kernel);
  c.inputs[1].scale = 1.5 / std::sqrt(std::max<std::int64_t>(product.k, 1));  // z then spans every activation's bends.
  c.reference = [=](const Tensors& in) -> Tensors { return {activate(affine(in), activation)}; };
  c.magnitude = [=](const Tensors& in) -> Tensors { return {magnitude(affine, activation, tolerance, in)}; };
  c.tolerance = tolerance;
  const auto aligned = [&](std::int64_t width) { return width == 1 || width * c10::elementSize(dtype) % 16 == 0; };
  c.stores_by_tma = aligned(rows) || aligned(product.k) || aligned(product.n);
  if (has_kink(activation)) {
    constexpr double kBeyondFiniteDifferences = 1e-4;
    c.smooth = [=](const Tensors& in) {
      return affine(in).abs() > sum_of_terms(affine, in) * tolerance.forward + kBeyondFiniteDifferences;
    };
  }
  if (product.tf32 || !product.kernel.empty()) c.settings = [=] { return std::make_shared<Settings>(product); };
  return c;
}

}  // namespace

Activation nth_activation(std::size_t turn) { return static_cast<Activation>(turn % kActivationNames.size()); }

at::Tensor activate(const at::Tensor& z, Activation activation) {
  switch (activation) {
    case Activation::Relu:
      return z.relu();
    case Activation::LeakyRelu:
      return at::leaky_relu(z, 0.01);
    case Activation::Gelu:
      return at::gelu(z);
    case Activation::GeluTanh:
      return at::gelu(z, "tanh");
    case Activation::SquaredRelu:
      return z.relu().square();
    case Activation::StarRelu:
      return 0.8944 * z.relu().square() - 0.4472;
    case Activation::Smelu:
      return (z + 2).clamp(0, 4).square() / 8 + (z - 2).relu();
    case Activation::Silu:
      return at::silu(z);
    case Activation::None:
      break;
  }
  return z;
}

Case matmul_case(const Product& product, at::ScalarType dtype) {
  Case c;
  c.label = "matmul";
  c.inputs = {{"a", {product.m, product.k}, dtype}, {"b", {product.k, product.n}, dtype}};
  if (product.addend) c.inputs.push_back({"addend", *product.addend, dtype});
  c.outputs = {{"y", {product.m, product.n}, dtype}};
  c.run = [=](const Tensors& in) -> Tensors { return {fusekit::matmul(in[0], in[1], third(in), product.activation)}; };
  return completed(c, product,
                   [](const Tensors& in) { return in.size() > 2 ? at::addmm(in[2], in[0], in[1]) : in[0].mm(in[1]); });
}

Case linear_case(const Product& product, at::ScalarType dtype, std::optional<std::int64_t> batch) {
  const auto rows_of = [&](std::int64_t width) {
    return batch ? Shape{*batch, product.m, width} : Shape{product.m, width};
  };
  Case c;
  c.label = "linear";
  c.inputs = {{"x", rows_of(product.k), dtype}, {"weight", {product.n, product.k}, dtype}};
  if (product.addend) c.inputs.push_back({"bias", {product.n}, dtype});
  c.outputs = {{"y", rows_of(product.n), dtype}};
  c.run = [=](const Tensors& in) -> Tensors { return {fusekit::linear(in[0], in[1], third(in), product.activation)}; };
  return completed(c, product, [](const Tensors& in) { return at::linear(in[0], in[1], third(in)); });
}

Cases every_engine_choice(const std::vector<Product>& shapes) {
  constexpr std::array kMajors = {Layout::PaddedRows, Layout::PaddedTransposed};
  Random random(0);
  Cases cases;
  for (Product product : shapes) {
    for (const at::ScalarType dtype : dtypes_on(at::kCUDA)) {
      for (std::size_t majors = 0; majors < 4; ++majors) {
        const Layout a = kMajors.at(majors / 2);
        const Layout b = kMajors.at(majors % 2);
        const auto options = at::device(at::kCUDA).dtype(dtype);
        product.tf32 = true;
        product.kernel.clear();
        const Settings with_tf32(product);
        for (const std::string& kernel : gemm_kernels(lay_out(at::zeros({product.m, product.k}, options), a),
                                                      lay_out(at::zeros({product.k, product.n}, options), b))) {
          product.kernel = kernel;
          product.activation = nth_activation(random.between(0, 8));
          product.addend = random.pick(
              std::vector<std::optional<Shape>>{std::nullopt, Shape{product.n}, Shape{product.m, product.n}});
          cases.push_back(matmul_case(product, dtype));
          cases.back().inputs[0].layout = a;
          cases.back().inputs[1].layout = b;
        }
      }
    }
  }
  return cases;
}

}  // namespace fusekit::test

#include "specs/products.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "fusekit/kernel_paths.h"
#include "gemm/choice.h"
#include "harness/op.h"
#include "run/tf32_switch.h"
#include "workloads/common/product.h"

namespace fusekit::test {
namespace {

Case product_case(const std::string& op, const app::Product& operands, const Product& product) {
  const at::ScalarType dtype = operands.a.dtype;
  const bool tf32 = dtype == at::kFloat && product.tf32;
  Case c(c10::str(op, " ", to_string(product.activation), tf32 ? " tf32" : "", product.kernel.empty() ? "" : kForcing,
                  product.kernel),
         app::product_problem(operands, {product.activation, product.tf32, product.kernel}));
  // Wider than in the workload, so that the pre-activation spans every activation's bends.
  c.inputs[1].deviation *= 1.5;
  if (product.addend) c.inputs[2].deviation = 1;

  const auto aligned = [&](std::int64_t width) { return width == 1 || width * c10::elementSize(dtype) % 16 == 0; };
  const auto rows = static_cast<std::int64_t>(app::row_count(operands.a.shape));
  c.stores_by_tma = aligned(rows) || aligned(product.k) || aligned(product.n);
  return c;
}

}  // namespace

Activation nth_activation(std::size_t turn) { return static_cast<Activation>(turn % kActivationNames.size()); }

Case matmul_case(const Product& product, at::ScalarType dtype) {
  return product_case("matmul", app::matmul_product(product.m, product.k, product.n, product.addend, dtype), product);
}

Case linear_case(const Product& product, at::ScalarType dtype, std::optional<std::int64_t> batch) {
  const Shape x = batch ? Shape{*batch, product.m, product.k} : Shape{product.m, product.k};
  return product_case("linear", app::linear_product(x, product.n, product.addend.has_value(), dtype, product.residual),
                      product);
}

std::vector<std::string> kernels_of(const std::vector<const EpilogueTraits*>& families) {
  std::vector<std::string> names = {"fallback"};
  for (const GemmChoice& choice : all_gemm_choices()) {
    const auto has_tile = [&](const EpilogueTraits* family) { return family->tiles.has(choice.tile_index); };
    if (!choice.workspace && std::ranges::any_of(families, has_tile)) names.push_back(choice.name());
  }
  return names;
}

Case forcing(const std::string& kernel, Case c) {
  c.label += c10::str(kForcing, kernel);
  c.settings = [kernel] { return std::make_shared<ForceGemmKernel>(kernel); };
  return c;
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
        const app::Tf32Switch with_tf32(true);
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

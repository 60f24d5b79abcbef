// linear and matmul join the suite with the same shapes.
#include "gemm/choice.h"
#include "harness/op.h"
#include "specs/products.h"

namespace fusekit::test {
namespace {

using MakeCase = Case (*)(const Product&, at::ScalarType);

/// In turn: no addend, or each shape that broadcasts. For linear, any addend stands for a bias.
std::optional<Shape> nth_addend(std::size_t turn, std::int64_t m, std::int64_t n) {
  const std::vector<std::optional<Shape>> shapes = {Shape{m, n}, std::nullopt, Shape{n},   Shape{m, 1},
                                                    Shape{1, n}, Shape{},      Shape{1, 1}};
  return shapes[turn % shapes.size()];
}

/// Gives each shape the next epilogue. 7 addends, 9 activations and the TF32 switch meet in all pairs.
Cases with_epilogues(MakeCase make, const std::vector<Product>& shapes, at::ScalarType dtype) {
  Cases cases;
  for (Product product : shapes) {
    product.addend = nth_addend(cases.size(), product.m, product.n);
    product.activation = nth_activation(cases.size());
    product.tf32 = cases.size() % 2 == 0;
    cases.push_back(make(product, dtype));
  }
  return cases;
}

Cases typical(MakeCase make, at::ScalarType dtype) {
  return {make({72, 136, 88, Shape{72, 88}, Activation::Gelu, true}, dtype),
          make({40, 64, 200, Shape{200}, Activation::Relu}, dtype), make({19, 37, 45}, dtype),
          make({.m = 76, .k = 72, .n = 152, .addend = Shape{152}, .tf32 = true, .residual = true}, dtype)};
}

Cases awkward(MakeCase make, at::ScalarType dtype) {
  std::vector<Product> shapes = {
      {1, 1, 1},         {1, 8, 8},         {1, 4096, 1000},   {7, 3, 5},         {8, 8, 8},       {64, 64, 64},
      {65, 72, 72},      {127, 56, 264},    {129, 1000, 120},  {33, 129, 17},     {256, 1, 256},   {300, 8, 1},
      {16, 16384, 64},   {128, 9216, 512},  {513, 520, 1032},  {70001, 16, 24},   {24, 16, 70008}, {2049, 264, 2312},
      {1000, 1001, 264}, {264, 512, 1001},  {1024, 3072, 768}, {4096, 256, 1024}, {2051, 67, 256}, {300, 588, 200},
      {3, 2730, 520},    {130, 2731, 3419}, {305, 10752, 256}, {40000, 64, 72}};
  shapes.insert(shapes.end(), 36, {72, 40, 136});  // Every activation on the engine, with several addends.
  shapes.insert(shapes.end(), 9, {13, 21, 35});    // And on a shape that TMA cannot address.
  shapes.insert(shapes.end(), 9, {2, 301, 67});    // And on the matrix-vector kernel.
  return with_epilogues(make, shapes, dtype);
}

Case random_product(MakeCase make, Random& random, at::ScalarType dtype) {
  // Mostly multiples of 8, which the engine reads in place.
  const auto width = [&](std::int64_t limit) {
    return random.one_in(5) ? random.size(limit) : 8 * random.size(limit / 8);
  };
  const std::int64_t m = random.size(1500);
  const std::int64_t k = width(4096);
  const std::int64_t n = width(1024);
  Product product{
      m, k, n, nth_addend(random.between(0, 6), m, n), nth_activation(random.between(0, 8)), !random.one_in(4)};
  product.residual = random.one_in(3);
  if (product.residual && !random.one_in(4)) product.activation = Activation::None;
  return make(product, dtype);
}

/// Each tile with both a bias and a residual, which matmul cannot give it.
Cases every_residual_tile() {
  Cases cases;
  for (int tile = 0; tile < std::ssize(kTiles); ++tile) {
    const Product product{
        .m = 269, .k = 520, .n = 264, .addend = Shape{264}, .kernel = GemmChoice{tile}.name(), .residual = true};
    for (const at::ScalarType dtype : {at::kHalf, at::kBFloat16}) cases.push_back(linear_case(product, dtype));
  }
  return cases;
}

OpSpec spec(const std::string& name, MakeCase make, const std::vector<WrongShape>& wrong_shapes) {
  return {
      .name = name,
      .typical = std::bind_front(typical, make),
      .awkward = std::bind_front(awkward, make),
      .empty =
          [=](at::ScalarType dtype) {
            return with_epilogues(make, {{0, 8, 16}, {8, 0, 16}, {8, 16, 0}, {8, 0, 16}, {0, 8, 16}, {0, 0, 0}}, dtype);
          },
      .random = std::bind_front(random_product, make),
      .rows =
          [=](std::int64_t rows, std::int64_t width, at::ScalarType dtype) {
            const Product product{rows, width, width, Shape{width}, Activation::Silu};
            return name == "linear" ? linear_case(product, dtype) : matmul_case(product, dtype);
          },
      .wrong_shapes = wrong_shapes,
      .forced =
          [=] {
            if (name != "matmul") return every_residual_tile();
            return every_engine_choice({{72, 1096, 136}, {73, 1093, 131}});
          },
      .single_launch = true,
      .autocasts = true,
  };
}

/// Splits the rows over a batch dimension where the row count divides by 4.
Case batched_linear_case(const Product& product, at::ScalarType dtype) {
  if (product.m % 4 != 0) return linear_case(product, dtype);
  Product quarter = product;
  quarter.m /= 4;
  return linear_case(quarter, dtype, 4);
}

const Registration kLinear(spec("linear", batched_linear_case,
                                {{"weight", {8, 9}}, {"weight", {8}}, {"bias", {9}}, {"bias", {3, 8}}}));
const Registration kMatmul(spec("matmul", matmul_case,
                                {{"a", {2, 4, 8}}, {"b", {9, 8}}, {"b", {8}}, {"addend", {9}}, {"addend", {2, 4, 8}}}));

}  // namespace
}  // namespace fusekit::test

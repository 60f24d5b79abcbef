#include "workloads/mlp.h"

#include "gemm/families.h"
#include "harness/op.h"
#include "specs/products.h"

namespace fusekit::test {
namespace {

using app::MlpCase;

Case mlp_case(MlpCase mlp, at::ScalarType dtype) {
  mlp.tf32 &= dtype == at::kFloat;
  Case c(c10::str("mlp ", to_string(mlp.activation), mlp.recompute ? " recompute" : "", mlp.tf32 ? " tf32" : ""),
         app::mlp_problem(mlp, dtype));
  c.stores_by_tma = dtype != at::kFloat || mlp.tf32;
  return c;
}

Cases typical(at::ScalarType dtype) {
  return {
      mlp_case({{3, 24, 64}, 136, Activation::Silu, true, true, true}, dtype),
      mlp_case({.x = {40, 72}, .hidden = 130, .activation = Activation::GeluTanh, .gated = false, .bias = true}, dtype),
      mlp_case({.x = {19, 37}, .hidden = 45, .activation = Activation::Gelu, .recompute = true}, dtype)};
}

/// Gives each shape the next activation and options, which meet in all pairs.
Cases with_options(const std::vector<std::array<std::int64_t, 3>>& shapes, at::ScalarType dtype) {
  Cases cases;
  for (const auto& [tokens, width, hidden] : shapes) {
    const std::size_t turn = cases.size();
    cases.push_back(mlp_case({{tokens, width},
                              hidden,
                              nth_activation(turn + 8),
                              turn % 2 == 0,
                              turn % 4 >= 2,
                              turn % 5 == 1,
                              turn % 7 == 3,
                              turn % 8 >= 4},
                             dtype));
  }
  return cases;
}

Cases awkward(at::ScalarType dtype) {
  std::vector<std::array<std::int64_t, 3>> shapes = {
      {1, 1024, 3072},    {1, 1024, 3072},    {16, 512, 2730},  {16, 512, 2730},  {64, 2048, 1408},  {65, 72, 72},
      {1, 1, 1},          {7, 3, 5},          {8, 8, 8},        {129, 136, 1},    {4099, 576, 1536}, {4099, 576, 1536},
      {1031, 1024, 2730}, {1031, 1280, 3420}, {300, 1001, 264}, {300, 1001, 264}, {20000, 64, 200},  {33, 64, 20008},
      {1031, 512, 1365},  {1031, 512, 1365},  {9, 512, 1365},   {9, 512, 1365},   {1031, 659, 1365}, {1031, 659, 1365},
      {5, 1002, 2730},    {5, 1002, 2730},    {300, 1, 72},     {1, 659, 1365},   {1, 659, 1365},    {8, 1001, 2731},
      {8, 1001, 2731}};
  shapes.insert(shapes.end(), 36, {72, 40, 136});
  return with_options(shapes, dtype);
}

Case random_mlp(Random& random, at::ScalarType dtype) {
  const std::int64_t width = random.one_in(5) ? 8 + random.size(500) : 8 * random.size(64);
  return mlp_case({{random.size(1500), width},
                   random.size(2048),
                   nth_activation(random.between(0, 8)),
                   !random.one_in(3),
                   random.one_in(2),
                   random.one_in(3),
                   random.one_in(4),
                   random.one_in(2)},
                  dtype);
}

Cases forced() {
  Cases cases;
  std::size_t turn = 0;
  for (const std::string& kernel : kernels_of({&Gate::kTraits, &GateGradient::kTraits, &ProductSum::kTraits})) {
    for (const bool gated : {true, false}) {
      MlpCase mlp{
          {turn % 3 == 0 ? 37 : 269, 1544}, turn % 5 < 3 ? 330 : 331, nth_activation(turn), gated, turn % 2 == 0};
      cases.push_back(forcing(kernel, mlp_case(mlp, turn % 4 < 2 ? at::kBFloat16 : at::kHalf)));
      mlp.x.back() += 1 + static_cast<std::int64_t>(turn % 4);  // a model width that TMA refuses
      cases.push_back(forcing(kernel, mlp_case(mlp, turn % 4 < 2 ? at::kHalf : at::kBFloat16)));
    }
    ++turn;
  }
  return cases;
}

const Registration kRegistration({
    .name = "mlp",
    .typical = typical,
    .awkward = awkward,
    .empty = std::bind_front(
        with_options,
        std::vector<std::array<std::int64_t, 3>>{
            {0, 8, 16}, {0, 8, 16}, {0, 8, 16}, {0, 8, 16}, {8, 0, 16}, {8, 0, 16}, {8, 16, 0}, {8, 16, 0}, {0, 0, 0}}),
    .random = random_mlp,
    .wrong_shapes = {{"up_weight", {136, 65}},
                     {"gate_weight", {135, 64}},
                     {"down_weight", {64, 135}},
                     {"up_bias", {64}},
                     {"gate_bias", {1, 136}},
                     {"down_bias", {136}},
                     {"residual", {72, 64}}},
    .forced = forced,
    .autocasts = true,
});

}  // namespace
}  // namespace fusekit::test

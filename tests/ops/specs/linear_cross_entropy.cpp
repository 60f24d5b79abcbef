#include "workloads/linear_cross_entropy.h"

#include "gemm/families.h"
#include "harness/op.h"
#include "specs/products.h"

namespace fusekit::test {
namespace {

using app::LossCase;

/// `spread` is the deviation of the logits.
Case loss_case(const LossCase& loss, at::ScalarType dtype, double spread = 2) {
  const LossOptions& o = loss.options;
  Case c(
      c10::str("linear_cross_entropy ", loss.reduction, " ignored=", loss.ignored, " smoothing=", o.label_smoothing,
               " scale=", o.logit_scale, " softcap=", o.softcap.value_or(0), " z_loss=", o.z_loss, " spread=", spread),
      app::loss_problem(loss, dtype));
  c.inputs[1].deviation *= spread;
  c.stores_by_tma = dtype != at::kFloat;
  return c;
}

/// Each option comes with a period of its own, so that they meet in all pairs.
LossCase nth_options(std::size_t turn, Shape x, std::int64_t vocabulary) {
  constexpr std::array kReductions = {"mean", "sum", "none"};
  constexpr std::array kScales = {1.0, 1.0, 0.5, 1.0, -1.5, 1.0, 1.0};
  return {.x = std::move(x),
          .vocabulary = vocabulary,
          .reduction = kReductions.at(turn % 3),
          .bias = turn % 2 == 1,
          .ignored = turn % 5 < 2 ? 0 : 0.2 * static_cast<double>(turn % 5),
          .options = {.ignore_index = turn % 11 == 7 ? vocabulary : -100,
                      .label_smoothing = turn % 8 >= 5 ? 0.1 : 0,
                      .logit_scale = kScales.at(turn % 7),
                      .softcap = turn % 9 >= 6 ? std::optional(5.0) : std::nullopt,
                      .z_loss = turn % 13 >= 9 ? 0.01 : 0},
          .target_dtype = turn % 4 == 3 ? at::kInt : at::kLong};
}

Cases typical(at::ScalarType dtype) {
  return {loss_case({.x = {4, 18, 64}, .vocabulary = 301, .bias = true, .ignored = 0.25}, dtype),
          loss_case({{40, 72}, 264, "none", false, 0.5, {.logit_scale = 0.5, .z_loss = 0.01}}, dtype),
          loss_case({{19, 37}, 45, "sum", true, 0, {.label_smoothing = 0.1, .softcap = 5}}, dtype)};
}

Cases awkward(at::ScalarType dtype) {
  std::vector<std::array<std::int64_t, 3>> shapes = {
      {1, 1, 1},         {1, 8, 2},       {7, 3, 5},         {1, 768, 50257}, {129, 64, 50257},
      {64, 8, 128},      {65, 72, 129},   {2309, 136, 1000}, {20000, 16, 24}, {300, 1001, 264},
      {513, 2048, 4099}, {3, 16, 270001}, {9001, 64, 256},   {260, 100, 777}};
  shapes.insert(shapes.end(), 40, {72, 40, 300});
  Cases cases;
  for (const auto& [tokens, width, vocabulary] : shapes) {
    cases.push_back(loss_case(nth_options(cases.size(), {tokens, width}, vocabulary), dtype));
  }
  cases.push_back(loss_case({{64}, 100, "none"}, dtype));
  // Some rows, and then all rows, exceed the range of their targets' offsets.
  for (const double spread : {12.0, 100.0}) {
    for (std::size_t turn = 0; turn < 6; ++turn)
      cases.push_back(loss_case(nth_options(turn, {72, 40}, 700), dtype, spread));
  }
  // z-loss makes the softmax's factor large, and with the other sign takes that factor through 0.
  for (const double z_loss : {2.0, -0.07})
    cases.push_back(loss_case({{72, 40}, 300, "sum", false, 0, {.z_loss = z_loss}}, dtype));
  return cases;
}

Cases empty(at::ScalarType dtype) {
  Cases cases;
  for (const char* reduction : {"mean", "sum", "none"}) {
    for (const Shape& x : {Shape{0, 8}, Shape{3, 0, 8}, Shape{5, 0}})
      cases.push_back(loss_case({x, 16, reduction, true}, dtype));
    cases.push_back(loss_case({{9, 8}, 16, reduction, true, /*ignored=*/1}, dtype));
  }
  return cases;
}

Case random_loss(Random& random, at::ScalarType dtype) {
  const std::int64_t width = random.one_in(5) ? random.size(500) : 8 * random.size(64);
  const std::int64_t tokens = random.size(1500);
  return loss_case(nth_options(random.between(0, 1 << 20), {tokens, width}, random.size(5000)), dtype);
}

Cases forced() {
  Cases cases;
  for (const std::string& kernel : kernels_of({&Exponentials::kTraits, &Fp32Product::kTraits, &ScaledTotal::kTraits})) {
    const std::size_t turn = cases.size();
    cases.push_back(
        forcing(kernel, loss_case(nth_options(turn, {269, 520}, 601), turn % 3 > 0 ? at::kBFloat16 : at::kHalf)));
  }
  return cases;
}

const Registration kRegistration({
    .name = "linear_cross_entropy",
    .typical = typical,
    .awkward = awkward,
    .empty = empty,
    .random = random_loss,
    .wrong_shapes = {{"weight", {301, 65}}, {"target", {72}}, {"bias", {300}}},
    .forced = forced,
    .autocasts = true,
});

}  // namespace
}  // namespace fusekit::test

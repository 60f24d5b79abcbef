// Cases of rms_norm, add_rms_norm and their in-place forms.
#include "workloads/norms.h"

#include <ATen/ATen.h>

#include "harness/op.h"

namespace fusekit::test {
namespace {

using app::Norm;
using Form = Norm::Form;
using Weight = Norm::Weight;

std::string name_of(Form form) {
  return std::array{"rms_norm", "rms_norm_out", "add_rms_norm", "add_rms_norm_"}.at(static_cast<std::size_t>(form));
}

/// Gives each row a scale of its own, so that a statistic taken from the wrong row shows.
at::Tensor uneven_rows(const Operand& operand, const at::Generator& engine) {
  const at::Tensor values = app::normal_values(operand, engine);
  Shape rows = operand.shape;
  rows.back() = 1;
  return values * values.new_empty(rows).uniform_(0.25, 3.0, engine);
}

Case norm_case(const Norm& norm, const Shape& sizes, at::ScalarType dtype) {
  Case c(c10::str(name_of(norm.form), " eps=", norm.eps, " offset=", norm.offset),
         app::norm_problem(norm, sizes, dtype));
  c.inputs[0].generator = uneven_rows;
  return c;
}

/// Seven sets of options in turn. The lists below step by other numbers, so each size meets several sets.
Norm options(Form form, std::size_t turn) {
  const std::array<Norm, 7> sets = {{{.form = form},
                                     {.form = form, .weight = Weight::Fp32, .offset = 1.0, .onto_x = true},
                                     {.form = form, .weight = Weight::None, .eps = 0.25},
                                     {.form = form, .eps = 1e-2, .offset = -0.5, .onto_x = true},
                                     {.form = form, .weight = Weight::Fp32},
                                     {.form = form, .fp32_residual = true},
                                     {.form = form, .weight = Weight::Other, .fp32_residual = true}}};
  return sets.at(turn % sets.size());
}

Cases with_shapes(Form form, const std::vector<Shape>& shapes, at::ScalarType dtype) {
  Cases cases;
  for (const Shape& sizes : shapes) cases.push_back(norm_case(options(form, cases.size()), sizes, dtype));
  return cases;
}

Cases awkward(Form form, at::ScalarType dtype) {
  std::vector<Shape> shapes = {{7}, {4096}, {2, 3, 4, 5, 16}, {70001, 8}, {66000, 3}, {1100, 4096}, {290, 16384}};
  // With each set of options: too many wide rows for clusters, unaligned rows of one tile and of several, and rows
  // that are cut into shares, with and without a cluster.
  for (const Shape& sizes : {Shape{35, 20008}, {1201, 1001}, {419, 4100}, {5, 20011}, {3, 262147}, {133, 33001}}) {
    shapes.insert(shapes.end(), sizes.front() == 133 ? 2 : 7, sizes);
  }
  for (const std::int64_t width :
       {1,    2,    3,    8,     16,    24,    33,    64,    96,    127,    128,   256,  264,
        512,  768,  1000, 1023,  1024,  1536,  2048,  2520,  3072,  3584,   4096,  4099, 5120,
        7168, 8192, 8200, 12288, 16384, 16391, 32768, 40000, 65536, 100003, 131080}) {
    shapes.push_back({width % 3 + 1, width});
    shapes.push_back({width <= 16384 ? 37 : 9, width});
    if (width <= 1024) shapes.push_back({2311, width});
  }
  Cases cases = with_shapes(form, shapes, dtype);
  for (const std::int64_t head : {64, 80, 128, 192, 256, 2304}) {
    for (const Layout layout : {Layout::Heads, Layout::Permuted}) {
      Case c = norm_case(options(form, cases.size()), {head == 128 ? 301 : 19, 6, head}, dtype);
      for (Operand& input : c.inputs) input.layout = layout;
      cases.push_back(c);
    }
  }
  return cases;
}

OpSpec spec(Form form) {
  std::vector<WrongShape> wrong = {{"weight", {9}}, {"weight", {4, 8}}};
  if (form == Form::Out) wrong.push_back({"out", {5, 8}});
  if (Norm{form}.adds()) wrong.push_back({"residual", {5, 8}});
  return {
      .name = name_of(form),
      .typical =
          [=](at::ScalarType dtype) {
            return with_shapes(form, {{3, 7, 2048}, {23, 5, 128}, {4, 9, 333}}, dtype);
          },
      .awkward = std::bind_front(awkward, form),
      .empty =
          [=](at::ScalarType dtype) {
            return with_shapes(form, {{3, 0, 2520}, {0, 64}, {0, 7}, {4, 0}}, dtype);
          },
      .random =
          [=](Random& random, at::ScalarType dtype) {
            const std::int64_t width = random.size(40000);
            const Shape sizes = {random.size(120000 / width), random.between(1, 4), width};
            return norm_case(options(form, random.between(0, 6)), sizes, dtype);
          },
      .rows =
          [=](std::int64_t rows, std::int64_t width, at::ScalarType dtype) {
            return norm_case({form}, {rows, width}, dtype);
          },
      .wrong_shapes = wrong,
      .batch_invariant = true,
      .single_launch = true,
  };
}

const Registration kPlain(spec(Form::Plain));
const Registration kOut(spec(Form::Out));
const Registration kAdd(spec(Form::Add));
const Registration kAddInPlace(spec(Form::AddInPlace));

}  // namespace
}  // namespace fusekit::test

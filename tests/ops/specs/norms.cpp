// rms_norm, add_rms_norm and their in-place forms, which share a formula and their kernels.
#include <ATen/ATen.h>

#include "fusekit/ops.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

enum class Form { Plain, Out, Add, AddInPlace };
/// `Other` is fp32 beside a 16-bit x, and bf16 beside an fp32 one.
enum class Weight { Same, Fp32, Other, None };

struct Norm {
  Form form;
  Weight weight = Weight::Same;
  double eps = kDefaultEps;
  double offset = 0.0;
  /// For `Form::Out`: whether `out` is `x` itself.
  bool onto_x = false;
  bool fp32_residual = false;

  [[nodiscard]] bool adds() const { return form == Form::Add || form == Form::AddInPlace; }
  [[nodiscard]] std::optional<at::Tensor> weight_in(const Tensors& in) const {
    return weight == Weight::None ? std::nullopt : std::optional(in.back());
  }
};

std::string name_of(Form form) {
  return std::array{"rms_norm", "rms_norm_out", "add_rms_norm", "add_rms_norm_"}.at(static_cast<std::size_t>(form));
}

Tensors run(const Norm& norm, const Tensors& in) {
  if (norm.form == Form::Plain) return {rms_norm(in[0], norm.weight_in(in), norm.eps, norm.offset)};
  if (norm.form == Form::Out) {
    const at::Tensor& out = in[norm.onto_x ? 0 : 1];
    rms_norm_out(out, in[0], norm.weight_in(in), norm.eps, norm.offset);
    return {out};
  }
  if (norm.form == Form::Add) {
    const auto [y, sum] = add_rms_norm(in[0], in[1], norm.weight_in(in), norm.eps, norm.offset);
    return {y, sum};
  }
  add_rms_norm_(in[0], in[1], norm.weight_in(in), norm.eps, norm.offset);
  return {in[0], in[1]};
}

at::Tensor inverse_rms(const at::Tensor& x, double eps) {
  return (x.square().mean(-1, /*keepdim=*/true) + eps).rsqrt();
}

Tensors reference(const Norm& norm, const Tensors& in) {
  const at::Tensor sum = norm.adds() ? in[0] + in[1] : in[0];
  at::Tensor y = sum * inverse_rms(sum, norm.eps);
  if (norm.weight != Weight::None) y = y * (in.back() + norm.offset);
  return norm.adds() ? Tensors{y, sum} : Tensors{y};
}

Tensors magnitude(const Norm& norm, const Tensors& in) {
  const at::Tensor sum = rising_abs(norm.adds() ? in[0] + in[1] : in[0]);
  const at::Tensor factor = inverse_rms(sum, norm.eps);
  at::Tensor y = sum * with_slope_of(factor, -factor);  // The factor falls as the row grows.
  if (norm.weight != Weight::None) y = y * (rising_abs(in.back()) + std::abs(norm.offset));
  return norm.adds() ? Tensors{y, sum} : Tensors{y};
}

at::ScalarType weight_dtype(Weight weight, at::ScalarType dtype) {
  if (weight == Weight::Same || dtype == at::kDouble) return dtype;
  return weight == Weight::Other && dtype == at::kFloat ? at::kBFloat16 : at::kFloat;
}

Case norm_case(const Norm& norm, const Shape& sizes, at::ScalarType dtype) {
  const std::int64_t width = sizes.back();
  const std::int64_t rows = c10::multiply_integers(sizes.begin(), sizes.end() - 1);
  const bool in_place = norm.form == Form::AddInPlace || (norm.form == Form::Out && norm.onto_x);
  const at::ScalarType stream = norm.fp32_residual && dtype != at::kDouble ? at::kFloat : dtype;
  // The backward of add_rms_norm reads the rounded sum, which enters a term twice, and three more times through the
  // row's statistic, where the roundings average out.
  const double saved_sum = norm.adds() ? (2 + 3 / std::sqrt(width + 1)) * unit_roundoff(stream) : 0.0;
  Case c{
      .label = c10::str(name_of(norm.form), " eps=", norm.eps, " offset=", norm.offset),
      .inputs = {{.name = "x", .sizes = sizes, .dtype = dtype, .uneven_rows = true, .written = in_place}},
      .outputs = {{"y", sizes, dtype}},
      .run = std::bind_front(run, norm),
      .reference = std::bind_front(reference, norm),
      .magnitude = std::bind_front(magnitude, norm),
      .tolerance = {.forward = arithmetic_error(dtype, width),
                    .backward = arithmetic_error(dtype, rows + width) + saved_sum,
                    .norm_is_meaningful = width >= 8},  // In a short row, the two terms of dx all but cancel.
  };
  if (norm.form == Form::Out && !in_place)
    c.inputs.push_back({.name = "out", .sizes = sizes, .dtype = dtype, .written = true});
  if (norm.adds()) {
    c.inputs.push_back({.name = "residual", .sizes = sizes, .dtype = stream, .written = in_place});
    c.outputs.push_back({"sum", sizes, stream});
  }
  if (norm.weight != Weight::None) c.inputs.push_back({"weight", {width}, weight_dtype(norm.weight, dtype)});
  return norm.form == Form::Out || norm.form == Form::AddInPlace ? c.forward_only() : c;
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
  };
}

const Registration kPlain(spec(Form::Plain));
const Registration kOut(spec(Form::Out));
const Registration kAdd(spec(Form::Add));
const Registration kAddInPlace(spec(Form::AddInPlace));

}  // namespace
}  // namespace fusekit::test

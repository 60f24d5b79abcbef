#include "workloads/gated_activation.h"

#include "harness/op.h"
#include "specs/products.h"

namespace fusekit::test {
namespace {

Case gate_case(const Shape& sizes, at::ScalarType dtype, Activation activation) {
  Case c(c10::str("gated_activation ", to_string(activation)), app::gated_activation_problem(sizes, dtype, activation));
  c.inputs[0].deviation = 2;  // spans every activation's bends
  return c;
}

Cases with_each_activation(const std::vector<Shape>& shapes, at::ScalarType dtype) {
  Cases cases;
  for (const Shape& sizes : shapes) cases.push_back(gate_case(sizes, dtype, nth_activation(cases.size() + 8)));
  return cases;
}

Cases awkward(at::ScalarType dtype) {
  std::vector<Shape> shapes = {{5}, {768}, {2, 3, 4, 5, 16}, {70001, 3}, {2, 131080}, {512, 2730}, {3, 3420}};
  for (std::int64_t tail = 0; tail < 8; ++tail) shapes.push_back({1, 8 + tail});
  shapes.insert(shapes.end(), 9, {33, 264});
  shapes.insert(shapes.end(), 9, {7, 101});
  return with_each_activation(shapes, dtype);
}

const Registration kRegistration({
    .name = "gated_activation",
    .typical = std::bind_front(with_each_activation, std::vector<Shape>{{3, 21, 768}, {40, 50}, {9, 7}}),
    .awkward = awkward,
    .empty = std::bind_front(with_each_activation, std::vector<Shape>{{0, 64}, {3, 0, 2520}, {4, 0}, {0}}),
    .random =
        [](Random& random, at::ScalarType dtype) {
          const std::int64_t width = random.size(8192);
          return gate_case({random.size(400000 / width), width}, dtype, nth_activation(random.between(0, 8)));
        },
    .rows =
        [](std::int64_t rows, std::int64_t width, at::ScalarType dtype) {
          return gate_case({rows, width}, dtype, Activation::Silu);
        },
    .wrong_shapes = {{"up", {4, 9}}, {"up", {8}}},
    .single_launch = true,
});

}  // namespace
}  // namespace fusekit::test

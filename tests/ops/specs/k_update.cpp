#include "workloads/k_update.h"

#include "harness/op.h"

namespace fusekit::test {
namespace {

Case k_update_case(const Shape& sizes, at::ScalarType dtype, bool broadcast_ka = false) {
  return {"k_update", app::k_update_problem(sizes, dtype, broadcast_ka)};
}

Cases with_shapes(const std::vector<Shape>& shapes, at::ScalarType dtype) {
  Cases cases;
  for (const Shape& sizes : shapes) cases.push_back(k_update_case(sizes, dtype, cases.size() % 2 == 1));
  return cases;
}

Cases awkward(at::ScalarType dtype) {
  std::vector<Shape> shapes = {{5}, {768}, {2, 3, 4, 5, 16}, {1, 65536, 64}, {70001, 3}, {8, 517, 1024}, {2, 131080}};
  for (const std::int64_t width : {1, 2, 7, 8, 24, 64, 100, 255, 256, 264, 768, 1001, 2048, 2560, 4096, 4104, 16392}) {
    for (const std::int64_t rows : {1, 3, 67}) shapes.push_back({1, rows, width});
    if (width <= 1024) shapes.push_back({3, 701, width});
  }
  return with_shapes(shapes, dtype);
}

const Registration kRegistration({
    .name = "k_update",
    .typical =
        [](at::ScalarType dtype) {
          return with_shapes({{3, 21, 768}, {5, 41, 50}}, dtype);
        },
    .awkward = awkward,
    .empty =
        [](at::ScalarType dtype) {
          return with_shapes({{0, 64}, {3, 0, 2520}, {4, 0}, {0}}, dtype);
        },
    .random =
        [](Random& random, at::ScalarType dtype) {
          const std::int64_t width = random.size(8192);
          const Shape sizes = {random.between(1, 4), random.size(200000 / width), width};
          return k_update_case(sizes, dtype, random.one_in(2));
        },
    .rows =
        [](std::int64_t rows, std::int64_t width, at::ScalarType dtype) {
          return k_update_case({rows, width}, dtype);
        },
    .wrong_shapes = {{"a", {4, 9}}, {"a", {5, 8}}, {"ka", {9}}, {"ka", {4, 8}}},
    .single_launch = true,
});

}  // namespace
}  // namespace fusekit::test

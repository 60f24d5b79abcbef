#include "workloads/cumsum.h"

#include <algorithm>

#include "harness/op.h"

namespace fusekit::test {
namespace {

using app::Scan;

Case cumsum_case(const Scan& sum, at::ScalarType dtype) {
  const CumsumOptions& options = sum.options;
  Case c(c10::str("cumsum dim=", sum.dim, " ", options.algorithm, options.reverse ? " reverse" : "",
                  options.exclusive ? " exclusive" : "", " chunk=", options.chunk_size.value_or(0),
                  " scale=", options.scale.value_or(1.0), " offsets=", at::IntArrayRef(sum.offsets)),
         app::cumsum_problem(sum, dtype));
  if (!sum.offsets.empty() && sum.offsets.size() % 2 == 0) c.inputs[1].dtype = at::kInt;
  return c;
}

/// The sum along `dim` with random options.
Case with_random_options(Random& random, const Shape& sizes, std::int64_t dim, const std::string& algorithm,
                         at::ScalarType dtype) {
  const std::int64_t length = sizes.at(dim);
  Scan sum{sizes, dim, {.reverse = random.one_in(2), .exclusive = random.one_in(3), .algorithm = algorithm}};
  if (random.one_in(3)) sum.options.chunk_size = length / 12 + random.size(length);
  if (random.one_in(3)) sum.options.scale = -0.3;
  if (random.one_in(4) && dtype != at::kDouble) sum.options.out_dtype = random.pick(dtypes_on(at::kCUDA));
  if (random.one_in(3)) {
    sum.offsets.resize(random.between(2, 6));
    std::ranges::generate(sum.offsets, [&] { return random.between(0, length); });
    std::ranges::sort(sum.offsets);
  }
  return cumsum_case(sum, dtype);
}

Cases typical(at::ScalarType dtype) {
  return {
      cumsum_case({{2, 150, 64}, 1, {.algorithm = "scan"}}, dtype),
      cumsum_case({{2, 150, 64}, 1, {.reverse = true, .scale = 0.3, .algorithm = "matmul"}}, dtype),
      cumsum_case({{3, 5, 701}, 2, {.exclusive = true, .chunk_size = 200}, {4, 90, 90, 650}}, dtype),
  };
}

Cases awkward(at::ScalarType dtype) {
  const std::vector<Scan> sums = {{{1}, 0},
                                  {{1025}, 0},
                                  {{33, 7}, 1},
                                  {{9, 4096}, 1},
                                  {{4097}, 0},
                                  {{50257}, 0},
                                  {{3, 128256}, 1},
                                  {{5, 8193}, 1},
                                  {{1100, 64}, 1},
                                  {{32, 100}, 1},
                                  {{45, 513}, 1},
                                  {{2, 257, 3}, 1},
                                  {{3, 300, 4}, 1},
                                  {{2, 129, 32}, 1},
                                  {{2, 65, 3, 40}, 1},
                                  {{1, 2, 90, 256}, 2},
                                  {{17, 1001}, 0},
                                  {{1, 40000, 1}, 1},
                                  {{1, 9000, 8}, 1},
                                  {{1, 2500, 64}, 1},
                                  {{70000, 32, 6}, 1},
                                  {{8, 4, 515, 256}, 2},
                                  {{1, 1 << 20, 1}, 1},
                                  {{29, 1030}, 0, {.chunk_size = 12}, {2, 9, 27}},
                                  {{1, 1500, 128}, 1, {.chunk_size = 64}, {0, 1, 127, 640, 641, 1409}},
                                  {{1, 1500, 64}, 1, {.reverse = true, .chunk_size = 200}, {70, 399, 1500}},
                                  {{1, 20000, 4}, 1, {.exclusive = true, .chunk_size = 1000}, {0, 2111, 2111, 19000}}};
  Random random(static_cast<std::uint64_t>(dtype));
  Cases cases;
  for (Scan sum : sums) {
    for (const char* algorithm : {"scan", "matmul"}) {
      sum.options.algorithm = algorithm;
      cases.push_back(cumsum_case(sum, dtype));
      cases.push_back(with_random_options(random, sum.shape, sum.dim, algorithm, dtype));
    }
  }
  return cases;
}

const Registration kRegistration({
    .name = "cumsum",
    .typical = typical,
    .awkward = awkward,
    .empty = [](at::ScalarType dtype) -> Cases {
      return {cumsum_case({{0, 8, 16}, 1}, dtype), cumsum_case({{3, 0, 16}, 1}, dtype),
              cumsum_case({{3, 8, 0}, 1, {.algorithm = "matmul"}, {0, 5}}, dtype)};
    },
    .random =
        [](Random& random, at::ScalarType dtype) {
          const std::int64_t length = random.size(20000);
          const Shape sizes = {random.between(1, 4), length, random.size(100000 / length)};
          const std::int64_t dim = random.one_in(2) ? 1 : random.between(0, 2);
          return with_random_options(random, sizes, dim, random.pick(std::array{"auto", "scan", "matmul"}), dtype);
        },
    .rows =
        [](std::int64_t rows, std::int64_t width, at::ScalarType dtype) {
          return cumsum_case({{rows, width}, 1}, dtype);
        },
});

}  // namespace
}  // namespace fusekit::test

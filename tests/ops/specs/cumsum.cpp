#include "fusekit/cumsum.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "harness/op.h"

namespace fusekit::test {
namespace {

struct Sum {
  Shape sizes;
  std::int64_t dim = 0;
  CumsumOptions options = {};
  /// Becomes `cu_seqlens`, unless empty.
  Shape offsets = {};
};

at::Tensor sum_of_piece(const Sum& sum, const at::Tensor& piece) {
  at::Tensor y = (sum.options.reverse ? piece.flip(sum.dim) : piece).cumsum(sum.dim);
  if (sum.options.exclusive) y = at::cat({at::zeros_like(y.slice(sum.dim, 0, 1)), y.slice(sum.dim, 0, -1)}, sum.dim);
  return sum.options.reverse ? y.flip(sum.dim) : y;
}

/// Sums each chunk of each sequence on its own.
at::Tensor reference(const Sum& sum, const at::Tensor& x, double scale) {
  const std::int64_t length = x.size(sum.dim);
  const Shape offsets = sum.offsets.empty() ? Shape{0, length} : sum.offsets;
  const std::int64_t chunk = sum.options.chunk_size.value_or(length);
  Tensors pieces = {at::zeros_like(x.slice(sum.dim, 0, offsets.front()))};
  for (std::size_t i = 1; i < offsets.size(); ++i) {
    for (std::int64_t start = offsets[i - 1]; start < offsets[i]; start += chunk) {
      pieces.push_back(sum_of_piece(sum, x.slice(sum.dim, start, std::min(start + chunk, offsets[i]))));
    }
  }
  pieces.push_back(at::zeros_like(x.slice(sum.dim, offsets.back())));
  return at::cat(pieces, sum.dim) * scale;
}

Case cumsum_case(const Sum& sum, at::ScalarType dtype) {
  const CumsumOptions& options = sum.options;
  const double scale = options.scale.value_or(1.0);
  const double error = arithmetic_error(dtype, sum.sizes.at(sum.dim));
  Case c{
      .label = c10::str("cumsum dim=", sum.dim, " ", options.algorithm, options.reverse ? " reverse" : "",
                        options.exclusive ? " exclusive" : "", " chunk=", options.chunk_size.value_or(0),
                        " scale=", scale, " offsets=", at::IntArrayRef(sum.offsets)),
      .inputs = {{"x", sum.sizes, dtype}},
      .outputs = {{"y", sum.sizes, options.out_dtype.value_or(dtype)}},
      .run = [sum](const Tensors& in) -> Tensors {
        CumsumOptions with_offsets = sum.options;
        if (in.size() > 1) with_offsets.cu_seqlens = in[1];
        return {fusekit::cumsum(in[0], sum.dim, with_offsets)};
      },
      .reference = [=](const Tensors& in) -> Tensors { return {reference(sum, in[0], scale)}; },
      .magnitude = [=](const Tensors& in) -> Tensors { return {reference(sum, rising_abs(in[0]), std::abs(scale))}; },
      .tolerance = {.forward = error, .backward = error},
  };
  if (!sum.offsets.empty()) {
    const at::Tensor offsets = at::tensor(sum.offsets).to(sum.offsets.size() % 2 == 0 ? at::kInt : at::kLong);
    c.inputs.push_back({.name = "cu_seqlens",
                        .sizes = offsets.sizes().vec(),
                        .dtype = offsets.scalar_type(),
                        .has_gradient = false,
                        .values = offsets});
  }
  return c;
}

/// The sum along `dim` with random options.
Case with_random_options(Random& random, const Shape& sizes, std::int64_t dim, const std::string& algorithm,
                         at::ScalarType dtype) {
  const std::int64_t length = sizes.at(dim);
  Sum sum{sizes, dim, {.reverse = random.one_in(2), .exclusive = random.one_in(3), .algorithm = algorithm}};
  // At most a dozen chunks, since the reference makes several calls for each.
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
  const std::vector<Sum> sums = {{{1}, 0},
                                 {{1025}, 0},
                                 {{33, 7}, 1},
                                 {{9, 4096}, 1},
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
  for (Sum sum : sums) {
    for (const char* algorithm : {"scan", "matmul"}) {
      sum.options.algorithm = algorithm;
      cases.push_back(cumsum_case(sum, dtype));
      cases.push_back(with_random_options(random, sum.sizes, sum.dim, algorithm, dtype));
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
    .wrong_shapes = {},
    .single_launch = false,
});

}  // namespace
}  // namespace fusekit::test

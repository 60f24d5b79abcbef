// GEMMs for the tests of the planner. Nothing is read or written, so the addresses need only be aligned.
#pragma once

#include <array>
#include <random>

#include "common/arithmetic.h"
#include "gemm/plan.h"

namespace fusekit {

inline constexpr GemmDevice kH100{{0, 132, 66, 39, 30, 22, 17, 15, 15}};

inline Matrix matrix(int64_t rows, int64_t columns, bool row_major) {
  alignas(kVectorBytes) static std::array<char, std::size_t{2} * kVectorBytes> storage;
  return row_major ? Matrix{storage.data(), rows, columns, round_up(columns, 8), 1}
                   : Matrix{storage.data(), rows, columns, 1, round_up(rows, 8)};
}

/// A matrix with the layout of `output`, at another address.
inline Matrix input_like(Matrix output) {
  output.data = static_cast<char*>(output.data) + kVectorBytes;
  return output;
}

inline GemmProblem product(int64_t m, int64_t k, int64_t n, DType dtype = DType::Half, bool a_row_major = true,
                           bool b_row_major = false) {
  return {.dtype = dtype,
          .a = matrix(m, k, a_row_major),
          .b = matrix(k, n, b_row_major),
          .outputs = {matrix(m, n, true)},
          .inputs = {}};
}

/// A product with sides of up to 2^15, in a dtype and layouts that `round` picks.
inline GemmProblem random_product(std::mt19937& random, int round) {
  const auto size = [&] { return 1 + static_cast<int64_t>(random() % (2U << random() % 15)); };
  const DType dtype = round % 3 == 0 ? DType::Float : DType::Half;
  return product(size(), size(), size(), dtype, dtype == DType::Float || round % 7 > 1, round % 2 == 0);
}

/// `problem` with the operands and the epilogue of `family`.
inline GemmProblem of_family(const EpilogueTraits& family, GemmProblem problem) {
  problem.epilogue = &family;
  if (family.products != Products::One) problem.second_b = problem.b;
  if (family.products == Products::Summed) problem.second_a = problem.a;
  return problem;
}

}  // namespace fusekit

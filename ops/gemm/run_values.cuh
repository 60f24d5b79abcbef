// The `values` of a family's `apply` (epilogue.h) for kernels in which a thread has a run of elements down one column.
// A warp's lanes have adjacent columns, so its accesses coalesce at any pitch and address.
#pragma once

#include <algorithm>

#include "activation/formulas.cuh"
#include "common/vector.cuh"
#include "gemm/problem.h"

namespace fusekit {

/// Where a thread's run lies in each `[M, N]` matrix. The run may reach past the last row.
template <int kLength>
class ColumnRun {
 public:
  __device__ ColumnRun(int64_t row, int64_t column, int64_t rows)
      : row_(row), column_(column), inside_(kLength == 1 ? 1 : std::min<int64_t>(rows - row, kLength)) {}

  template <typename T>
  [[nodiscard]] __device__ Floats<kLength> load(const Matrix& input) const {
    T elements[kLength] = {};
    for_each_inside<T>(input, [&](int i, const T& element) { elements[i] = element; });
    Floats<kLength> values;
#pragma unroll
    for (int i = 0; i < kLength; ++i) values[i] = elements[i];
    return values;
  }

  template <typename T>
  __device__ void store(const Matrix& output, const Floats<kLength>& values) const {
    for_each_inside<T>(output, [&](int i, T& element) { element = values[i]; });
  }

 private:
  template <typename T, typename Body>
  __device__ void for_each_inside(const Matrix& matrix, Body body) const {
    T* element = &matrix.at<T>(row_, column_);
#pragma unroll
    for (int i = 0; i < kLength; ++i, element += matrix.row_stride) {
      if (i < inside_) body(i, *element);
    }
  }

  int64_t row_;
  int64_t column_;
  int inside_;
};

/// value = f(value, other)
template <size_t kLength, typename F>
__device__ inline void merge(Floats<kLength>& values, const Floats<kLength>& others, F f) {
#pragma unroll
  for (int i = 0; i < kLength; ++i) values[i] = f(values[i], others[i]);
}

template <typename T, int kLength>
class RunValues {
 public:
  __device__ RunValues(const GemmProblem& problem, const ColumnRun<kLength>& run, const Floats<kLength>& product)
      : problem_(problem), run_(run), values_(product) {}

  template <typename F>
  __device__ void map(F f) {
#pragma unroll
    for (float& value : values_) value = f(value);
  }

  template <int kInput, typename F>
  __device__ void combine(Input<kInput>, F f) {
    if (problem_.inputs[kInput].data != nullptr) merge(values_, run_.template load<T>(problem_.inputs[kInput]), f);
  }

  template <typename F>
  __device__ void combine(const RunValues& others, F f) {
    merge(values_, others.values_, f);
  }

  template <int kOutput>
  __device__ void keep(Output<kOutput>) const {
    if (problem_.outputs[kOutput].data != nullptr) run_.template store<T>(problem_.outputs[kOutput], values_);
  }

  template <int kOutput>
  __device__ void activate(Output<kOutput> preactivation) {
    keep(preactivation);
    fusekit::activate<kAccuracyFor<T>>(problem_.activation, values_);
  }

 private:
  const GemmProblem& problem_;
  const ColumnRun<kLength> run_;
  Floats<kLength> values_;
};

}  // namespace fusekit

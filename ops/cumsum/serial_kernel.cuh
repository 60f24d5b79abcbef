// Sums of a few rows and many columns, which would leave most of a tile empty: a thread adds up whole columns alone.
#pragma once

#include "common/ptx/pdl.cuh"
#include "common/vector.cuh"
#include "cumsum/span.cuh"

namespace fusekit::scan {

template <typename Out>
__device__ inline void store_rounded(void* y, int64_t index, float value) {
  static_cast<Out*>(y)[index] = static_cast<Out>(value);
}

template <typename T>
__global__ void __launch_bounds__(kThreads, 3) cumsum_serial(const __grid_constant__ Params params) {
  constexpr int kColumns = kSerialColumnsPerThread;
  constexpr int kRowsInFlight = 4;
  if (cta_number() >= params.plan.ctas()) return;
  const Span span(params, cta_number());
  const Axis& down = params.plan.layout.rows;
  const Axis& across = params.plan.layout.columns;
  const T* x = static_cast<const T*>(params.x) + span.x_offset + threadIdx.x * across.x_stride;
  const int64_t y_offset = span.y_offset + threadIdx.x * across.y_stride;
  const int rows = span.count(0);
  const auto held = [&](int place, int i) { return place < rows && threadIdx.x + i * kThreads < span.columns; };
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  const auto flags = params.segments.flags_of<uint32_t>({0, rows});
  Floats<kColumns> sums{};
  for (int first = 0; first < rows; first += kRowsInFlight) {
    T terms[kRowsInFlight][kColumns];
#pragma unroll
    for (int n = 0; n < kRowsInFlight * kColumns; ++n) {
      const int place = first + n / kColumns;
      const int i = n % kColumns;
      terms[n / kColumns][i] =
          held(place, i) ? x[span.row_at(place) * down.x_stride + i * kThreads * across.x_stride] : T{};
    }
#pragma unroll
    for (int n = 0; n < kRowsInFlight * kColumns; ++n) {
      const int place = first + n / kColumns;
      const int i = n % kColumns;
      const float earlier = flags.head_flags >> place & 1 ? 0.0f : sums[i];
      sums[i] = earlier + static_cast<float>(terms[n / kColumns][i]);
      const float result = flags.uncovered >> place & 1 ? 0.0f : (params.exclusive ? earlier : sums[i]) * params.scale;
      const int64_t index = y_offset + span.row_at(place) * down.y_stride + i * kThreads * across.y_stride;
      if (held(place, i) && params.y_dtype == DType::BFloat16) store_rounded<__nv_bfloat16>(params.y, index, result);
      if (held(place, i) && params.y_dtype == DType::Half) store_rounded<__half>(params.y, index, result);
      if (held(place, i) && params.y_dtype == DType::Float) store_rounded<float>(params.y, index, result);
    }
  }
}

}  // namespace fusekit::scan

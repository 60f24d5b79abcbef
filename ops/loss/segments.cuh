// Turns a segment of a row of logits into exponentials and their sum; see segments.h. The Hopper GEMM's epilogue and
// the fallback's kernel both run this code.
#pragma once

#include <cfloat>
#include <cmath>

#include "activation/formulas.cuh"
#include "loss/segments.h"

namespace fusekit {

template <Accuracy kAccuracy>
__device__ inline float power_of_two(float x) {
  return kAccuracy == Accuracy::Full ? exp2f(x) : ptx::exp2_approximate(x);
}

/// The soft cap's tanh. The MUFU instruction's 11 bits would show in a logit, which is the tanh times the cap.
template <Accuracy kAccuracy>
__device__ inline float squash(const LogitTransform& logits, float product) {
  const float x = product * logits.to_tanh;
  if (kAccuracy == Accuracy::Full) return tanhf(x);
  const float square = x * x;
  const float near_zero = fmaf(x * square, fmaf(square, fmaf(square, -17.0f / 315, 2.0f / 15), -1.0f / 3), x);
  const float elsewhere = 1.0f - __fdividef(2.0f, 1.0f + ptx::exp2_approximate(2 * detail::kLog2E * x));
  return square < 0.04f ? near_zero : elsewhere;
}

/// The soft cap's derivative, from its tanh. A masked column's -inf gives 0.
__device__ inline float cap_slope(float tanh) { return fmaxf(fmaf(-tanh, tanh, 1.0f), 0.0f); }

/// The offset that a row's segments share unless they exceed its range. The offset is finite even if the logit is not.
__device__ inline float shared_offset(const TokenRow& token) { return fmaxf(token.logit, -FLT_MAX); }

/// `segments` is like gemm::RowSegments, and holds logits in units of log 2. The whole warp calls. The exponentials
/// that `segments` is left with include the soft cap's derivative; the sums do not.
template <Accuracy kAccuracy, typename RowSegments>
__device__ inline void exponentiate(const RowSegments& segments, const Exponentiation& job) {
  constexpr int kRows = RowSegments::kRows;
  constexpr int kColumns = RowSegments::kColumns;
  constexpr float kRange = 60;
  constexpr float kFp16Headroom = 14;
  const auto for_each_row = [](auto body) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) body(i);
  };
  const auto exists = [&](int i) { return segments.row(i) < job.rows && segments.first_column < job.vocabulary; };
  const auto index = [&](int i) { return int64_t{segments.first_column / kColumns} * job.rows + segments.row(i); };
  const auto total = [&](float sum) { return segments.reduce(sum, [](float a, float b) { return a + b; }); };
  const int end = job.vocabulary - segments.own_column;

  if (job.logit_sums != nullptr) {
    Floats<kRows> sums{};
    segments.for_each([&](float value, int i, int place) { sums[i] += place < end ? value : 0.0f; });
    for_each_row([&](int i) {
      const float sum = total(sums[i]);
      if (exists(i) && segments.leads()) job.logit_sums[index(i)] = sum;
    });
  }

  int targets[kRows];
  Floats<kRows> offsets;
  bool has_masked = segments.first_column + kColumns > job.vocabulary;
  for_each_row([&](int i) {
    const TokenRow token = exists(i) ? job.tokens[segments.row(i)] : TokenRow{-1, 0};
    has_masked |= static_cast<unsigned>(token.target - segments.first_column) < kColumns;
    targets[i] = token.target - segments.own_column;
    offsets[i] = shared_offset(token);
  });
  if (__any_sync(~0U, has_masked)) {
    segments.for_each([&](float& value, int i, int place) {
      if (place == targets[i] || place >= end) value = -INFINITY;
    });
  }

  Floats<kRows> largest;
  for_each_row([&](int i) { largest[i] = -FLT_MAX; });
  segments.for_each([&](float value, int i, int) { largest[i] = fmaxf(largest[i], value); });
  for_each_row([&](int i) {
    const float top = segments.reduce(largest[i], [](float a, float b) { return fmaxf(a, b); });
    if (job.narrow_range || top - offsets[i] > kRange) offsets[i] = top - kFp16Headroom;
  });

  Floats<kRows> sums{};
  // Only under a branch does ptxas transform all accumulators in place. Without the branch, the widest tile spills.
  if (segments.first_column < job.vocabulary) {
    segments.for_each(
        [&](float& value, int i, int) { sums[i] += value = power_of_two<kAccuracy>(value - offsets[i]); });
  }
  for_each_row([&](int i) {
    const float sum = total(sums[i]);
    if (exists(i) && segments.leads()) job.segments[index(i)] = {offsets[i], sum};
  });
  if (!job.logits.has_cap) return;

  // The logit comes back from its exponential. Keeping both would take twice the registers.
  const float to_tanh = __fdividef(1.0f, job.logits.to_base2);
  segments.for_each([&](float& value, int i, int) {
    value *= cap_slope(((kAccuracy == Accuracy::Full ? log2f(value) : __log2f(value)) + offsets[i]) * to_tanh);
  });
}

}  // namespace fusekit

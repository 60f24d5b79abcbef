// Between tokens and the rows of a chunk: which tokens count, their rows of x on the way in, and their rows of dx on
// the way out.
#include <algorithm>
#include <cmath>

#include "common/column_tile.cuh"
#include "loss/kernels.h"
#include "loss/segments.cuh"
#include "loss/warp_rows.cuh"

namespace fusekit {
namespace {

using namespace loss;

constexpr int kCompactionThreads = 1024;
constexpr int kTokensPerThread = 8;

/// One CTA keeps the tokens in their order, so that every sum over tokens has the same bits on every run.
__global__ void __launch_bounds__(kCompactionThreads) compact(const __grid_constant__ Compaction p) {
  __shared__ int warp_counts[kCompactionThreads / kWarpSize];
  const int lane = threadIdx.x % kWarpSize;
  const int warp = threadIdx.x / kWarpSize;
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  int count = 0;
  for (int64_t start = 0; start < p.tokens; start += kCompactionThreads * kTokensPerThread) {
    const auto token = [&](int i) { return start + (warp * kTokensPerThread + i) * kWarpSize + lane; };
    int64_t targets[kTokensPerThread];
#pragma unroll
    for (int i = 0; i < kTokensPerThread; ++i) targets[i] = token(i) < p.tokens ? p.targets[token(i)] : p.ignore_index;
    int in_warp = 0;
#pragma unroll
    for (const int64_t target : targets) in_warp += __popc(__ballot_sync(~0U, target != p.ignore_index));
    __syncthreads();  // the last round's counts have been read
    if (lane == 0) warp_counts[warp] = in_warp;
    __syncthreads();
    int place = count + __reduce_add_sync(~0U, lane < warp ? warp_counts[lane] : 0);
    count += __reduce_add_sync(~0U, warp_counts[lane]);
#pragma unroll
    for (int i = 0; i < kTokensPerThread; ++i) {
      const unsigned counting = __ballot_sync(~0U, targets[i] != p.ignore_index);
      if (counting >> lane & 1) p.order[place + __popc(counting & ((1U << lane) - 1))] = token(i);
      place += __popc(counting);
      if (token(i) >= p.tokens) continue;
      p.token_losses[token(i)] = 0;
      if (p.dx_scales != nullptr) p.dx_scales[token(i)] = 0;
    }
  }

  const int chunks = ceil_div(p.tokens, p.chunk_rows);
  for (int chunk = threadIdx.x; chunk < chunks; chunk += kCompactionThreads) {
    p.live[chunk] = std::clamp(count - chunk * p.chunk_rows, 0, int{p.chunk_rows});
    if (chunk == chunks - 1) *p.last_live = p.live[chunk];
  }
  if (threadIdx.x > 0) return;
  *p.count = count;
  *p.unit_out = p.is_mean ? p.unit / max(count, 1) : p.unit;
}

template <typename T>
__global__ void __launch_bounds__(kThreads) gather(const __grid_constant__ LossChunk p) {
  constexpr int kLength = kVectorLength<T>;
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();
  const int row = row_of_warp();
  if (row >= p.job.rows) return;

  // A dead row is zeroed: the product may visit the row, and wgrad needs the zeros.
  const bool live = row < *p.live;
  const int token = live ? p.order[row] : 0;
  const int64_t target = live ? p.targets[token] : -1;
  const bool in_range = target >= 0 && target < p.job.vocabulary;
  const Row<T, false> copy(p.chunk_x, row, p.width);
  float product = 0;
  for_each_vector<kLength>(
      p.width,
      [&](int column, const Floats<kLength>& x, const Floats<kLength>& weight) {
        copy.store(column, x);
#pragma unroll
        for (int i = 0; i < kLength; ++i) product = fmaf(x[i], weight[i], product);
      },
      Row<T, false>(p.x, token, live ? p.width : 0),
      Row<T, false>(p.weight, in_range ? target : 0, in_range ? p.width : 0));
  product = warp_sum(product);
  if (threadIdx.x > 0) return;
  if (in_range && p.bias.data != nullptr)
    product += float{static_cast<const T*>(p.bias.data)[target * p.bias.column_stride]};
  if (p.job.logits.has_cap) product = squash<Accuracy::Full>(p.job.logits, product);
  p.tokens[row] = in_range ? TokenRow{static_cast<int>(target), product * p.job.logits.to_base2} : TokenRow{-1, NAN};
}

/// In fp16, a row is stored with its largest element near the top of the range, as the incoming gradient is yet to
/// come.
template <typename T>
__global__ void __launch_bounds__(kThreads)
    scatter(const __grid_constant__ LossChunk p, const __grid_constant__ Rows products, const float* unit,
            const __grid_constant__ Rows dx, float* dx_scales) {
  constexpr int kLength = kVectorLength<T>;
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();
  const int row = row_of_warp();
  if (row >= *p.live) return;

  const int token = p.order[row];
  const float row_scale = p.row_scales[row];
  const float factor = *unit;
  const Row<float, false, kLength> source(products, row, p.width);
  float scale = 1;
  if constexpr (std::is_same_v<T, __half>) {
    float largest = 0;
    for_each_vector<kLength>(
        p.width,
        [&](int, const Floats<kLength>& values) {
#pragma unroll
          for (const float value : values) largest = fmaxf(largest, fabsf(value));
        },
        source);
    largest = fabsf(warp_max(largest) * row_scale * factor);
    if (largest > 0x1p-100f && largest < INFINITY) scale = ldexpf(1 / gradient_headroom(true), ilogbf(largest));
  }
  const float rest = factor / scale;
  const Row<T, false> target(dx, token, p.width);
  for_each_vector<kLength>(
      p.width,
      [&](int column, Floats<kLength> values) {
#pragma unroll
        for (float& value : values) value = value * row_scale * rest;
        target.store(column, values);
      },
      source);
  if (threadIdx.x == 0) dx_scales[token] = scale;
}

template <typename T>
__global__ void __launch_bounds__(ColumnTilePlan::kThreads)
    scale_rows(const __grid_constant__ RowScaling p, const __grid_constant__ ColumnTilePlan plan) {
  using Values = Floats<kVectorLength<T>>;
  const ColumnTile<T, false> column_tile(plan, p.rows, p.width);
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  const float grad = *p.grad;
  column_tile.for_each_row(
      [&](int64_t row, Values values) {
        const float scale = p.dx_scales[row];
#pragma unroll
        for (float& value : values) value = scale == 0 ? 0.0f : value * scale * grad;
        column_tile.store(p.out, row, values);
      },
      p.dx);
}

}  // namespace

void launch_compaction(const Compaction& compaction, const Stream& stream) {
  launch<compact>({1, kCompactionThreads}, stream, compaction);
}

void launch_gather(const LossChunk& chunk, const Stream& stream) {
  with_type(chunk.dtype,
            [&](auto type) { launch<gather<decltype(type)>>(warp_for_each_row(chunk.job.rows), stream, chunk); });
}

void launch_scatter(const LossChunk& chunk, const Rows& products, const float* unit, const Rows& dx, float* dx_scales,
                    const Stream& stream) {
  with_type(chunk.dtype, [&](auto type) {
    launch<scatter<decltype(type)>>(warp_for_each_row(chunk.job.rows), stream, chunk, products, unit, dx, dx_scales);
  });
}

void launch_row_scaling(const RowScaling& scaling, const ColumnTilePlan& plan, const Stream& stream) {
  with_type(scaling.dtype,
            [&](auto type) { launch<scale_rows<decltype(type)>>(launch_shape(plan), stream, scaling, plan); });
}

}  // namespace fusekit

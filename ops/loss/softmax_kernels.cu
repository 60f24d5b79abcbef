// From a chunk's exponentials (segments.h) to its losses and to the operands of dgrad and wgrad.
//
// A warp joins a row's segments. As a rule the row of exponentials is then the logits' gradient but for one factor and
// the target's column: the warp writes that column, and puts the factor on the row of x. The rows for which that is not
// so are rescaled by a second kernel, a CTA for each.
#include <algorithm>

#include "loss/kernels.h"
#include "loss/segments.cuh"
#include "loss/warp_rows.cuh"

namespace fusekit {
namespace {

using namespace loss;

constexpr float kLn2 = 0.693147181f;

/// A row's softmax, with every exponential at the offset `top`.
struct RowTotals {
  float top;
  float others;  ///< the sum of all columns but the target's
  float logit_sum;
  bool one_offset;  ///< every segment took the shared offset
};

__device__ RowTotals join_segments(const LossChunk& p, int row, const TokenRow& token) {
  const int segments = ceil_div(p.job.vocabulary, p.segment_columns);
  RowTotals own{shared_offset(token), 0, 0, true};
#pragma unroll 4
  for (int i = threadIdx.x; i < segments; i += kWarpSize) {
    const int64_t index = int64_t{i} * p.job.rows + row;
    const Segment segment = p.job.segments[index];
    const float top = fmaxf(own.top, segment.offset);
    own.others = own.others * exp2f(own.top - top) + segment.sum * exp2f(segment.offset - top);
    own.top = top;
    own.one_offset &= segment.offset == shared_offset(token);
    if (p.job.logit_sums != nullptr) own.logit_sum += p.job.logit_sums[index];
  }
  const float top = warp_max(own.top);
  return {top, warp_sum(own.others * exp2f(own.top - top)), warp_sum(own.logit_sum),
          __all_sync(~0U, own.one_offset) != 0};
}

/// Returns the row's scale.
template <typename T>
__device__ float finish_live_row(const LossChunk& p, int row) {
  const int token_index = p.order[row];
  const TokenRow token = p.tokens[row];
  const RowTotals totals = join_segments(p, row, token);
  const float of_target = exp2f(token.logit - totals.top);
  const float total = totals.others + of_target;
  const float log_total = of_target == 1.0f ? log1pf(totals.others) : logf(total);
  const float log_sum_exp = fmaf(totals.top, kLn2, log_total);
  const float smoothing = p.label_smoothing;

  float loss = fmaf(totals.top - token.logit, kLn2, log_total);
  if (smoothing > 0)
    loss = (1 - smoothing) * loss + smoothing * (log_sum_exp - totals.logit_sum * kLn2 / p.job.vocabulary);
  if (p.z_loss != 0) loss += p.z_loss * log_sum_exp * log_sum_exp;
  if (threadIdx.x == 0) p.token_losses[token_index] = loss;
  if (p.dlogits.data == nullptr) return 0;

  // The gradient of logit v is (1 + excess) * p_v - uniform, and 1 - smoothing less at the target.
  const float excess = p.z_loss != 0 ? 2 * p.z_loss * log_sum_exp : 0.0f;
  const float uniform = smoothing / p.job.vocabulary;
  float at_target = (excess * of_target - totals.others) / total + (smoothing - uniform);
  if (p.job.logits.has_cap) at_target *= cap_slope(token.logit / p.job.logits.to_base2);
  const float weight = p.token_weights != nullptr ? p.token_weights[token_index] : 1.0f;
  const float factor = (1 + excess) / total;

  if (totals.one_offset && !p.job.narrow_range && smoothing == 0 && fabsf(1 + excess) > 0x1p-4f) {
    if (threadIdx.x == 0) {
      p.updates[row] = {RowUpdate::kKeep};
      if (token.target >= 0) p.dlogits.at<T>(row, token.target) = at_target / factor;
    }
    return weight * factor;
  }
  // z-loss can take a gradient past fp16's headroom. The row's scale then takes the rest.
  const float scale = exp2f(fmaxf(ceilf(log2f((fabsf(1 + excess) + 1) / 3.9f)), 0.0f));
  const float stored = weight * gradient_headroom(p.job.narrow_range) / scale;
  if (threadIdx.x == 0) {
    p.updates[row] = {RowUpdate::kRescale, totals.top, stored * factor, stored * uniform, stored * at_target};
  }
  return scale;
}

template <typename T>
__global__ void __launch_bounds__(kThreads) finish_rows(const __grid_constant__ LossChunk p) {
  constexpr int kLength = kVectorLength<T>;
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();
  const int row = row_of_warp();
  if (row >= p.job.rows) return;
  const int live = *p.live;
  const float scale = row < live ? finish_live_row<T>(p, row) : 0.0f;
  if (p.dlogits.data == nullptr) return;

  if (threadIdx.x == 0) {
    p.row_scales[row] = scale;
    const bool visited = row / p.dead_row_multiple <= max(live - 1, 0) / p.dead_row_multiple;
    if (row >= live) p.updates[row] = {visited ? RowUpdate::kZero : RowUpdate::kKeep};
  }
  if (p.bias_operand != nullptr && threadIdx.x < kBiasColumns) {
    static_cast<T*>(p.bias_operand)[int64_t{row} * kBiasColumns + threadIdx.x] = scale;
  }
  if (row >= live || scale == 1) return;
  const Row<T, false> x(p.chunk_x, row, p.width);
  for_each_vector<kLength>(
      p.width,
      [&](int column, Floats<kLength> values) {
#pragma unroll
        for (float& value : values) value *= scale;
        x.store(column, values);
      },
      x);
}

/// The rows are padded to whole vectors, and a vector lies in one segment.
template <typename T>
__device__ void update_row(const LossChunk& p, int row) {
  constexpr int kLength = kVectorLength<T>;
  constexpr int kInFlight = 4;
  const RowUpdate update = p.updates[row];
  const int target = p.tokens[row].target;
  const int vocabulary = p.job.vocabulary;
  const bool rescales = update.kind == RowUpdate::kRescale;
  for (int first = threadIdx.x * kLength; first < vocabulary; first += kInFlight * kThreads * kLength) {
    Packed<T> exponentials[kInFlight], tanhs[kInFlight];
    float offsets[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int column = first + i * kThreads * kLength;
      const bool wanted = rescales && column < vocabulary;
      exponentials[i] = load_packed_if<kLength>(wanted, &p.dlogits.at<T>(row, column));
      tanhs[i] = load_packed_if<kLength>(wanted && p.tanh.data != nullptr, &p.tanh.at<T>(row, column));
      offsets[i] = wanted ? p.job.segments[int64_t{column / p.segment_columns} * p.job.rows + row].offset : update.top;
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int column = first + i * kThreads * kLength;
      const float factor = update.factor * exp2f(offsets[i] - update.top);
      const Floats<kLength> tanh = unpack(tanhs[i]);
      Floats<kLength> values = unpack(exponentials[i]);
#pragma unroll
      for (int j = 0; j < kLength; ++j) {
        values[j] =
            column + j == target ? update.target : fmaf(values[j], factor, -update.uniform * cap_slope(tanh[j]));
      }
      store_packed_if(column < vocabulary, &p.dlogits.at<T>(row, column), pack<T>(values));
    }
  }
}

/// A CTA has up to 32 rows, and looks at them all at once, since it usually has nothing to do.
template <typename T>
__global__ void __launch_bounds__(kThreads) update_rows(const __grid_constant__ LossChunk p) {
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();
  const auto row = [](int index) { return static_cast<int>(index * gridDim.x + blockIdx.x); };
  const int own = row(threadIdx.x % kWarpSize);
  for (unsigned todo = __ballot_sync(~0U, own < p.job.rows && p.updates[own].kind != RowUpdate::kKeep); todo != 0;
       todo &= todo - 1) {
    update_row<T>(p, row(__ffs(todo) - 1));
  }
}

/// A warp's segment of a row, for `exponentiate`.
struct WarpSegment {
  static constexpr int kRows = 1;
  static constexpr int kColumns = kFallbackSegmentColumns;
  static constexpr int kValues = kColumns / kWarpSize;

  template <typename Body>
  __device__ void for_each(Body body) const {
#pragma unroll
    for (int i = 0; i < kValues; ++i) body(values[i], 0, i * kWarpSize);
  }

  template <typename F>
  __device__ float reduce(float value, F f) const {
    return across_warp(value, f);
  }

  __device__ bool leads() const { return threadIdx.x == 0; }
  __device__ int row(int /*segment*/) const { return own_row; }

  int own_row;
  int first_column;
  float* values;
  int own_column = first_column + static_cast<int>(threadIdx.x);
};

template <typename T>
__global__ void __launch_bounds__(kThreads)
    exponentials(const __grid_constant__ LossChunk p, const Matrix products, int first_column) {
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();
  float values[WarpSegment::kValues];
  const WarpSegment segment{row_of_warp(), first_column + static_cast<int>(blockIdx.y) * WarpSegment::kColumns, values};
  if (segment.own_row >= *p.live) return;
  const auto store = [&](const Matrix& output) {
    segment.for_each([&](float value, int, int place) {
      const int column = segment.own_column + place;
      if (output.data != nullptr && column < output.row_stride) output.at<T>(segment.own_row, column) = value;
    });
  };

  segment.for_each([&](float& value, int, int place) {
    const int column = segment.own_column + place;
    const bool exists = column < p.job.vocabulary;
    value = exists ? products.at<float>(segment.own_row, column - first_column) : 0.0f;
    if (exists && p.bias.data != nullptr)
      value += float{static_cast<const T*>(p.bias.data)[column * p.bias.column_stride]};
  });
  if (p.job.logits.has_cap) {
    segment.for_each([&](float& value, int, int) { value = squash<kAccuracyFor<T>>(p.job.logits, value); });
    store(p.tanh);
  }
  segment.for_each([&](float& value, int, int) { value *= p.job.logits.to_base2; });
  exponentiate<kAccuracyFor<T>>(segment, p.job);
  store(p.dlogits);
}

}  // namespace

void launch_exponentials(const LossChunk& chunk, const Matrix& products, int first_column, const Stream& stream) {
  const LaunchShape shape = warp_for_each_row(chunk.job.rows, ceil_div(products.columns, kFallbackSegmentColumns));
  with_type(chunk.dtype,
            [&](auto type) { launch<exponentials<decltype(type)>>(shape, stream, chunk, products, first_column); });
}

void launch_softmax(const LossChunk& chunk, const Stream& stream) {
  constexpr int kResidentCtas = 4;
  const int rows = chunk.job.rows;
  const unsigned ctas = std::max(ceil_div(rows, kWarpSize), std::min(rows, kResidentCtas * stream.device.sm_count));
  with_type(chunk.dtype, [&](auto type) {
    launch<finish_rows<decltype(type)>>(warp_for_each_row(rows), stream, chunk);
    if (chunk.dlogits.data != nullptr) launch<update_rows<decltype(type)>>({ctas, kThreads}, stream, chunk);
  });
}

}  // namespace fusekit

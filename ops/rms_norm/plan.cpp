#include "rms_norm/plan.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "common/arithmetic.h"

namespace fusekit {
namespace {

constexpr int kRegistersPerSm = 64 * 1024;
/// Shared memory of a streaming block besides its tiles: its chunks' sums, and what the system reserves.
constexpr int kBookkeepingBytes = 2048;
/// A block has 128 elements at least, so this many cover 512 GB.
constexpr int kMaxBlocks = std::numeric_limits<int>::max();

int64_t row_vectors(const NormShape& shape) { return ceil_div(shape.width, vector_length(shape.dtype)); }

/// What a kernel's threads can hold, and how many a block should have.
struct Limits {
  int vectors;
  int row_threads;
  int block_threads;

  [[nodiscard]] bool hold(const NormShape& shape) const {
    return row_vectors(shape) <= int64_t{vectors} * row_threads && shape.rows <= kMaxBlocks / 2;
  }
};

/// `vectors` is a wish: narrow rows get fewer, and wide ones more. A block gets up to `wished_height` rows.
NormPlan split_rows(const NormShape& shape, int vectors, Limits limits, int64_t wished_height,
                    const DeviceInfo& device) {
  const int64_t total = row_vectors(shape);
  while (vectors > 1 && total < int64_t{vectors} * kWarpSize) vectors /= 2;
  while (vectors < limits.vectors && total > int64_t{vectors} * limits.row_threads) vectors *= 2;

  NormPlan plan;
  plan.vectors = vectors;
  const auto threads = static_cast<int>(std::min<int64_t>(ceil_div(total, vectors), limits.row_threads));
  plan.threads = threads < kWarpSize ? ceil_pow2(threads) : round_up(threads, kWarpSize);
  const auto height =
      static_cast<int>(std::min<int64_t>(wished_height, std::max(1, limits.block_threads / plan.threads)));
  plan.height = round_up(height, std::max(1, kWarpSize / plan.threads));  // a block is whole warps
  plan.blocks = static_cast<int>(std::min<int64_t>(ceil_div(shape.rows, plan.height), kMaxBlocks));
  plan.first_wave = device.sm_count * (kThreadsPerSm / (plan.threads * plan.height));
  return plan;
}

int64_t rows_per_sm(const NormShape& shape, const DeviceInfo& device) { return ceil_div(shape.rows, device.sm_count); }

/// What a streaming kernel needs besides the shape.
struct StreamingKernel {
  std::initializer_list<std::optional<DType>> staged;  ///< the dtype of each input that is there
  int registers;
  int static_shared_bytes;
  int vectors;  ///< a thread's, as a wish
  int block_threads;
  bool with_clusters;

  [[nodiscard]] int row_shared_bytes(int tile_width) const {
    int bytes = 0;
    for (const std::optional<DType>& dtype : staged) bytes += dtype ? NormPlan::staging_bytes(tile_width, *dtype) : 0;
    return bytes;
  }
};

/// A tile is the whole row where shared memory allows. `first_wave` is the number of blocks that the device holds.
NormPlan plan_streaming(const NormShape& shape, const StreamingKernel& kernel, const DeviceInfo& device) {
  const int length = vector_length(shape.dtype);
  const int64_t total = row_vectors(shape);
  const bool has_shares = total > int64_t{NormPlan::kMaxVectors} * NormPlan::kMaxThreads;
  const int64_t share = has_shares ? ceil_div(total, NormPlan::kShares) : total;
  // Rows too few to fill the device get a cluster each.
  const bool clustered = has_shares && kernel.with_clusters && shape.rows < device.sm_count;
  const int room = device.shared_bytes - kernel.static_shared_bytes;

  // Several tiles must each be whole rounds of the sum's slots, and leave room for a second block.
  int threads = NormPlan::kStreamingThreads;
  const auto tile_vectors = [&] { return static_cast<int>(std::min<int64_t>(share, NormPlan::kMaxVectors * threads)); };
  const auto fits = [&] {
    return kernel.row_shared_bytes(tile_vectors() * length) * (clustered || tile_vectors() == total ? 1 : 2) <= room;
  };
  while (threads > NormPlan::kStreamingThreads / NormPlan::kMaxVectors && !fits()) threads /= 2;

  NormPlan plan = split_rows(shape, kernel.vectors, {NormPlan::kMaxVectors, threads, kernel.block_threads},
                             rows_per_sm(shape, device), device);
  plan.vectors = 0;
  plan.cluster = clustered ? NormPlan::kShares : 1;
  plan.tile_width = tile_vectors() * length;
  plan.share_width = share * length;
  plan.row_shared_bytes = kernel.row_shared_bytes(plan.tile_width);
  const int block_bytes = plan.height * plan.row_shared_bytes + kernel.static_shared_bytes;
  const int by_registers = kRegistersPerSm / (kernel.registers * plan.threads * plan.height);
  plan.first_wave = device.sm_count * std::min(by_registers, device.shared_bytes / block_bytes);
  return plan;
}

DType dtype_or_fp32(const NormShape& shape, bool wide) { return wide ? DType::Float : shape.dtype; }

std::optional<DType> stream_dtype_if(const NormShape& shape, bool present) {
  return present ? std::optional(dtype_or_fp32(shape, shape.wide_stream)) : std::nullopt;
}

NormPlan plan_streaming_forward(const NormShape& shape, NormForwardKind kind, const DeviceInfo& device) {
  const bool small = shape.rows * row_vectors(shape) <= int64_t{device.sm_count} * NormPlan::kStreamingThreads;
  return plan_streaming(
      shape,
      {.staged = {shape.dtype, stream_dtype_if(shape, kind.with_residual), dtype_or_fp32(shape, shape.wide_weight)},
       .registers = NormPlan::kStreamingRegisters,
       .static_shared_bytes = kBookkeepingBytes,
       .vectors = small ? 1 : NormPlan::kMaxVectors,
       .block_threads = 128,
       .with_clusters = kind.with_clusters},
      device);
}

NormPlan plan_streaming_backward(const NormShape& shape, NormBackwardKind kind, const DeviceInfo& device) {
  constexpr int kColumnSumBytes = NormBackwardPlan::kMaxThreads * 8 * size_of(DType::Float);
  return plan_streaming(shape,
                        {.staged = {shape.dtype, stream_dtype_if(shape, true), stream_dtype_if(shape, kind.with_dsum),
                                    dtype_or_fp32(shape, shape.wide_weight)},
                         .registers = NormBackwardPlan::kStreamingRegisters,
                         .static_shared_bytes = kBookkeepingBytes + kColumnSumBytes,
                         .vectors = shape.rows <= device.sm_count ? 2 : NormPlan::kMaxVectors,
                         .block_threads = 128,
                         .with_clusters = kind.with_clusters},
                        device);
}

NormPlan plan_persistent(const NormShape& shape, Limits limits, const DeviceInfo& device) {
  NormPlan plan = split_rows(shape, 2, limits, rows_per_sm(shape, device), device);
  // Two blocks an SM, where they fit, take turns at their barriers. More would only add partial sums.
  plan.blocks = std::min(plan.blocks, device.sm_count * (2 * plan.threads * plan.height <= limits.row_threads ? 2 : 1));
  return plan;
}

/// Strips are as wide as leaves a thread two rows, but no narrower than a sector and no more than the SMs.
void plan_strips(NormBackwardPlan& plan, const NormShape& shape, int threads, bool single_part,
                 const DeviceInfo& device) {
  plan.lanes = 2;
  while (plan.lanes < kWarpSize &&
         (!single_part || shape.rows * plan.lanes <= threads ||
          row_vectors(shape) > int64_t{plan.lanes} * device.sm_count) &&
         plan.lanes < row_vectors(shape)) {
    plan.lanes *= 2;
  }
  plan.strips = static_cast<int>(ceil_div(row_vectors(shape), plan.lanes));
  const int64_t most_parts = single_part ? 1 : ceil_div(shape.rows * plan.lanes, 4 * threads);
  const int one_wave = device.sm_count * (kThreadsPerSm / threads);
  plan.parts = static_cast<int>(std::clamp<int64_t>(one_wave / plan.strips, 1, most_parts));
}

/// One vector a thread has the least latency while the device holds all rows at once, and four the most throughput,
/// unless a narrow row would leave lanes idle. With a residual, four are no faster even where they fit the registers.
int forward_vectors(const NormShape& shape, bool with_residual, bool one_wave) {
  const int64_t total = row_vectors(shape);
  if (total <= NormPlan::kMaxThreadsOfOneVector && one_wave) return 1;
  return !with_residual && (total > 1024 || (total >= 256 && !one_wave)) ? 4 : 2;
}

/// Spreads each row over blocks of up to four warps, or over fewer and larger ones to stay within `most_blocks`.
/// Nothing if that leaves a single block, or too few for one vector a thread.
std::optional<NormPlan> share_rows(const NormShape& shape, int most_blocks) {
  constexpr int kLargestCluster = 8;
  constexpr int kWishedThreads = 4 * kWarpSize;
  const auto total = static_cast<int>(row_vectors(shape));
  int cluster = std::min(ceil_pow2(ceil_div(total, kWishedThreads)), kLargestCluster);
  while (cluster > 1 && shape.rows * cluster > most_blocks) cluster /= 2;
  const int threads = round_up(ceil_div(total, cluster), kWarpSize);
  if (cluster == 1 || threads > NormPlan::kMaxThreadsOfOneVector) return std::nullopt;
  return NormPlan{
      .threads = threads, .vectors = 1, .height = 1, .blocks = static_cast<int>(shape.rows), .cluster = cluster};
}

}  // namespace

NormPlan plan_norm_forward(const NormShape& shape, NormForwardKind kind, const DeviceInfo& device) {
  const int residual_vectors = shape.wide_stream ? 2 : 1;
  const int64_t loaded = row_vectors(shape) * (kind.with_residual ? 1 + residual_vectors : 1);
  const int64_t wave = int64_t{device.sm_count} * kThreadsPerSm;
  constexpr Limits kLimits{NormPlan::kMaxVectors, NormPlan::kMaxThreads, 128};
  if (!shape.vectorized || !kLimits.hold(shape) || (kind.with_residual && shape.width > NormPlan::kMaxResidualWidth)) {
    return plan_streaming_forward(shape, kind, device);
  }
  const int vectors = forward_vectors(shape, kind.with_residual, shape.rows * loaded <= wave);
  NormPlan plan = split_rows(shape, vectors, kLimits, rows_per_sm(shape, device), device);

  // From 4 KB, one SM takes longer to move a row than a cluster takes to add up its parts.
  constexpr int64_t kMostVectorsForOneSm = 256;
  if (kind.with_clusters && loaded > kMostVectorsForOneSm) {
    // Next to a backward, many clusters cost more time than they save.
    plan = share_rows(shape, kind.for_backward ? device.sm_count / 2 : 2 * device.sm_count).value_or(plan);
  }

  // A vector for each thread of the device keeps DRAM busy between two kernels. More holds up the earlier one's end.
  plan.first_wave = static_cast<int>(ceil_div(wave, loaded * plan.height));
  // An SM holds few wide rows with their residuals, and each takes microseconds. After several rounds of those, the
  // next kernel's first blocks start so early that DRAM would have served them before the gap.
  const bool wide = kind.with_residual && row_vectors(shape) > NormPlan::kMaxThreadsOfOneVector;
  if (wide && plan.blocks >= 3 * plan.first_wave) plan.too_early = plan.first_wave / 2;

  // A short kernel is done before one that is released after the wait could start. With clusters that pays only for
  // the smallest batches.
  constexpr int64_t kFewVectorsInClusters = 8192;
  plan.releases_at_once = shape.rows * loaded <= (plan.cluster > 1 ? kFewVectorsInClusters : wave);
  return plan;
}

NormBackwardPlan plan_norm_backward(const NormShape& shape, NormBackwardKind kind, const DeviceInfo& device) {
  constexpr int kThreads = NormBackwardPlan::kMaxThreads;
  // Up to here the second reading comes from L2, and costs less than a second launch.
  constexpr int64_t kMostVectorsToReadTwice = 1 << 20;
  constexpr int kMostRowsToReadTwice = 2048;
  const bool small = shape.rows <= kMostRowsToReadTwice && shape.rows * row_vectors(shape) <= kMostVectorsToReadTwice;
  Limits limits{NormBackwardPlan::most_vectors(shape.wide_stream), kThreads, kThreads / 2};
  const bool suits_two_roles = shape.evenly_spaced || !kind.wants_dweight;

  NormBackwardPlan plan;
  if (!shape.vectorized || !limits.hold(shape) || !(kind.wants_dx || suits_two_roles)) {
    if (kind.wants_dx) plan.rows = plan_streaming_backward(shape, kind, device);
    plan.persistent = kind.wants_dweight && plan.rows.tile_width >= shape.width;
    if (plan.persistent) {
      plan.rows.blocks = std::min(plan.rows.blocks, plan.rows.first_wave);
    } else if (kind.wants_dweight) {
      plan_strips(plan, shape, NormBackwardPlan::kStripThreads, small, device);
    }
    return plan;
  }

  plan.persistent = !suits_two_roles || (kind.wants_dx && kind.wants_dweight && !small);
  if (plan.persistent) {
    plan.rows = plan_persistent(shape, limits, device);
    return plan;
  }

  if (kind.wants_dweight && shape.rows >= 256) limits.block_threads = kThreads;
  plan.rows = split_rows(shape, shape.rows > 1 ? 2 : 1, limits,
                         kind.wants_dweight ? shape.rows : rows_per_sm(shape, device), device);
  if (!kind.wants_dx) plan.rows.blocks = 0;
  if (kind.wants_dweight && !(shape.rows == 1 && kind.wants_dx)) {
    plan_strips(plan, shape, plan.rows.threads * plan.rows.height, small, device);
  }
  return plan;
}

}  // namespace fusekit

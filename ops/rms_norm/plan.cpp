#include "rms_norm/plan.h"

#include <algorithm>
#include <optional>

#include "common/arithmetic.h"

namespace fusekit {
namespace {

constexpr int kMaxBlocks = 1 << 30;

int64_t row_vectors(const NormShape& shape) { return ceil_div(shape.width, vector_length(shape.dtype)); }

/// `vectors` is a wish: narrow rows get fewer, and wide ones more. A block gets up to `wished_height` rows, as far as
/// they fit `block_threads`.
NormPlan split_rows(const NormShape& shape, int vectors, int max_threads, int block_threads, int64_t wished_height,
                    const DeviceInfo& device) {
  const int64_t total = row_vectors(shape);
  while (vectors > 1 && total < int64_t{vectors} * kWarpSize) vectors /= 2;
  while (vectors <= NormPlan::kMaxVectors && total > int64_t{vectors} * max_threads) vectors *= 2;
  const bool resident = shape.vectorized && vectors <= NormPlan::kMaxVectors && shape.rows <= kMaxBlocks;

  NormPlan plan;
  plan.vectors = resident ? vectors : 0;
  const auto threads =
      static_cast<int>(resident ? ceil_div(total, vectors) : std::min<int64_t>(total, NormPlan::kStreamingThreads));
  plan.threads = threads < kWarpSize ? ceil_pow2(threads) : round_up(threads, kWarpSize);
  const auto height = static_cast<int>(std::min<int64_t>(wished_height, std::max(1, block_threads / plan.threads)));
  plan.height = round_up(height, std::max(1, kWarpSize / plan.threads));  // a block is whole warps
  plan.blocks = static_cast<int>(std::min<int64_t>(ceil_div(shape.rows, plan.height), kMaxBlocks));
  plan.first_wave = device.sm_count * (kThreadsPerSm / (plan.threads * plan.height));
  return plan;
}

int64_t rows_per_sm(const NormShape& shape, const DeviceInfo& device) { return ceil_div(shape.rows, device.sm_count); }

NormPlan plan_persistent(const NormShape& shape, const DeviceInfo& device) {
  constexpr int kThreads = NormBackwardPlan::kMaxThreads;
  NormPlan plan = split_rows(shape, 2, kThreads, kThreads / 2, rows_per_sm(shape, device), device);
  // Two blocks an SM, where they fit, take turns at their barriers. More would only add partial sums.
  plan.blocks = std::min(plan.blocks, device.sm_count * (2 * plan.threads * plan.height <= kThreads ? 2 : 1));
  return plan;
}

/// Strips are as wide as leaves a thread two rows, but no narrower than a sector and no more than the SMs.
void plan_strips(NormBackwardPlan& plan, const NormShape& shape, bool single_part, const DeviceInfo& device) {
  const int threads = plan.rows.threads * plan.rows.height;
  plan.lanes = 2;
  while (plan.lanes < kWarpSize &&
         (!single_part || shape.rows * plan.lanes <= threads ||
          row_vectors(shape) > int64_t{plan.lanes} * device.sm_count) &&
         plan.lanes < row_vectors(shape)) {
    plan.lanes *= 2;
  }
  plan.strips = static_cast<int>(ceil_div(row_vectors(shape), plan.lanes));
  const int64_t most_parts = single_part ? 1 : ceil_div(shape.rows * plan.lanes, 4 * threads);
  plan.parts = static_cast<int>(std::clamp<int64_t>(plan.rows.first_wave / plan.strips, 1, most_parts));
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
  const int64_t loaded = row_vectors(shape) * (kind.with_residual ? 2 : 1);
  const int64_t wave = int64_t{device.sm_count} * kThreadsPerSm;
  NormShape held = shape;
  held.vectorized &= !kind.with_residual || shape.width <= NormPlan::kMaxResidualWidth;
  const int vectors = forward_vectors(shape, kind.with_residual, shape.rows * loaded <= wave);
  NormPlan plan = split_rows(held, vectors, NormPlan::kMaxThreads, 128, rows_per_sm(shape, device), device);
  if (plan.vectors == 0) return plan;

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

NormBackwardPlan plan_norm_backward(NormShape shape, bool wants_dx, bool wants_dweight, const DeviceInfo& device) {
  // Up to here the second reading comes from L2, and costs less than a second launch.
  constexpr int64_t kMostVectorsToReadTwice = 1 << 20;
  constexpr int kMostRowsToReadTwice = 2048;
  const bool small = shape.rows <= kMostRowsToReadTwice && shape.rows * row_vectors(shape) <= kMostVectorsToReadTwice;
  NormBackwardPlan plan;
  if (wants_dx && wants_dweight && !(small && shape.evenly_spaced)) {
    plan.rows = plan_persistent(shape, device);
    plan.persistent = plan.rows.vectors > 0;
    if (plan.persistent) return plan;
  }

  shape.vectorized &= shape.evenly_spaced || !wants_dweight;
  const int block_threads = wants_dweight && shape.rows >= 256 ? NormBackwardPlan::kMaxThreads : 256;
  plan.rows = split_rows(shape, shape.rows > 1 ? 2 : 1, NormBackwardPlan::kMaxThreads, block_threads,
                         wants_dweight ? shape.rows : rows_per_sm(shape, device), device);
  if (!wants_dx) plan.rows.blocks = 0;
  if (wants_dweight && !(shape.rows == 1 && wants_dx && plan.rows.vectors > 0)) plan_strips(plan, shape, small, device);
  return plan;
}

}  // namespace fusekit

#include "rms_norm/plan.h"

#include <algorithm>
#include <limits>

#include "common/arithmetic.h"

namespace fusekit {
namespace {

constexpr int kThreadsPerSm = 2048;

/// Gives a thread as few vectors as keep the row within `preferred_threads`, and more threads only after that.
NormPlan split_row(int64_t width, DType dtype, bool vectorized, int preferred_threads, int max_threads) {
  const int64_t row_vectors = ceil_div(width, vector_length(dtype));
  NormPlan plan;
  plan.vectors = row_vectors > 1 ? 2 : 1;
  if (row_vectors > int64_t{2} * preferred_threads) plan.vectors = NormPlan::kMaxVectors;
  const int64_t needed = ceil_div(row_vectors, plan.vectors);
  const auto threads = static_cast<int>(std::min<int64_t>(needed, max_threads));
  plan.threads = threads < kWarpSize ? ceil_pow2(threads) : round_up(threads, kWarpSize);
  if (needed > max_threads || !vectorized) plan.vectors = 0;
  return plan;
}

/// As many rows a block as `block_threads` allows, unless that would leave SMs idle. A block is whole warps.
int block_height(int64_t rows, int row_threads, int block_threads, const DeviceInfo& device) {
  const int64_t height = std::min<int64_t>(ceil_div(rows, device.sm_count), std::max(1, block_threads / row_threads));
  return round_up(static_cast<int>(height), std::max(1, kWarpSize / row_threads));
}

}  // namespace

NormPlan plan_norm_forward(int64_t rows, int64_t width, DType dtype, bool vectorized, const DeviceInfo& device) {
  NormPlan plan = split_row(width, dtype, vectorized, 512, NormPlan::kMaxForwardThreads);
  plan.height = block_height(rows, plan.threads, 128, device);
  plan.blocks = static_cast<int>(std::min<int64_t>(ceil_div(rows, plan.height), std::numeric_limits<int>::max()));
  if (int64_t{plan.blocks} * plan.height < rows) plan.vectors = 0;  // only the streaming kernel loops over rows
  plan.first_wave = device.sm_count * (kThreadsPerSm / (plan.threads * plan.height));
  return plan;
}

NormPlan plan_norm_backward(int64_t rows, int64_t width, DType dtype, bool vectorized, const DeviceInfo& device) {
  NormPlan plan = split_row(width, dtype, vectorized, 512, NormPlan::kMaxBackwardThreads);
  plan.height = block_height(rows, plan.threads, NormPlan::kMaxBackwardThreads, device);
  // One block an SM keeps the partial sums few. The streaming kernel does not prefetch, so it needs more.
  const int resident = plan.vectors > 0 ? device.sm_count : 2 * device.sm_count;
  plan.blocks = static_cast<int>(std::min<int64_t>(ceil_div(rows, plan.height), resident));
  plan.first_wave = plan.blocks;
  return plan;
}

}  // namespace fusekit

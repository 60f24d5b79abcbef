// Plain running sums along contiguous lines, held in registers. line_plan.h says when these kernels are used.
//
// A thread has four runs of four elements, and a warp's runs interleave so that every access is coalesced. A line of
// several tiles is reduced and then scanned: the first kernel leaves each tile's total, and in the second a CTA adds up
// the totals before its tile. Under PDL that second launch costs less than a look-back's reset and polling would.
#include "common/arithmetic.h"
#include "common/launch.cuh"
#include "common/ptx/prefetch.cuh"
#include "common/vector.cuh"
#include "cumsum/kernels.h"

namespace fusekit::scan {
namespace {

constexpr int kRuns = LinePlan::kRunsPerThread;
constexpr int kRunLength = LinePlan::kRunLength;
constexpr int kWarps = kThreads / kWarpSize;

template <typename T>
struct alignas(kRunLength * sizeof(T)) Run {
  T elements[kRunLength];
};

/// A thread's elements of one tile of one line. The CTA is `threads_per_line` by `lines_per_cta`.
template <typename T>
class LineTile {
 public:
  __device__ explicit LineTile(const LineParams& p)
      : line(p.plan.tiles > 1 ? blockIdx.y : blockIdx.x * blockDim.y + threadIdx.y),
        tile(p.plan.tiles > 1 ? blockIdx.x : 0),
        lanes(min(blockDim.x, kWarpSize)),
        first_(tile * LinePlan::kTileLength +
               (threadIdx.x / kWarpSize * kWarpSize * kRuns + threadIdx.x % kWarpSize) * kRunLength),
        left_(line < p.plan.lines ? p.plan.length - first_ : 0),
        x_(static_cast<const T*>(p.x) + line * p.plan.x_stride + first_),
        y_(static_cast<T*>(p.y) + line * p.plan.y_stride + first_) {}

  __device__ void prefetch() const {
    for_each_run([&](int, int offset) { ptx::prefetch_l2(x_ + offset); });
  }

  /// Elements past the line's end read as zero.
  __device__ void load(Floats<kRunLength> (&values)[kRuns]) const {
    Run<T> runs[kRuns] = {};
    if (in_whole_runs(x_)) {
      for_each_run([&](int run, int offset) { runs[run] = *reinterpret_cast<const Run<T>*>(x_ + offset); });
    } else {
      for_each_element([&](int run, int i, int offset) { runs[run].elements[i] = x_[offset]; });
    }
#pragma unroll
    for (int i = 0; i < kRuns * kRunLength; ++i) {
      values[i / kRunLength][i % kRunLength] = static_cast<float>(runs[i / kRunLength].elements[i % kRunLength]);
    }
  }

  __device__ void store(const Floats<kRunLength> (&values)[kRuns]) const {
    if (!in_whole_runs(y_)) return for_each_element([&](int run, int i, int offset) { y_[offset] = values[run][i]; });
    for_each_run([&](int run, int offset) {
      const Floats<kRunLength>& v = values[run];
      *reinterpret_cast<Run<T>*>(y_ + offset) = {{T(v[0]), T(v[1]), T(v[2]), T(v[3])}};
    });
  }

  const int line;
  const int tile;
  const int lanes;  ///< of a warp, that share the line

 private:
  __device__ bool in_whole_runs(const T* address) const {
    return reinterpret_cast<uintptr_t>(address) % sizeof(Run<T>) == 0 &&
           (left_ % kRunLength == 0 || left_ >= kRuns * lanes * kRunLength);
  }

  template <typename Body>
  __device__ void for_each_run(Body&& body) const {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      if (run * lanes * kRunLength < left_) body(run, run * lanes * kRunLength);
    }
  }

  template <typename Body>
  __device__ void for_each_element(Body&& body) const {
#pragma unroll
    for (int i = 0; i < kRuns * kRunLength; ++i) {
      const int offset = i / kRunLength * lanes * kRunLength + i % kRunLength;
      if (offset < left_) body(i / kRunLength, i % kRunLength, offset);
    }
  }

  const int first_;
  const int left_;  ///< the line's elements from the thread's first on
  const T* const x_;
  T* const y_;
};

__device__ float sum_over_warp(float value) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

template <typename T>
__global__ void __launch_bounds__(kThreads) cumsum_line_totals(const __grid_constant__ LineParams p) {
  __shared__ float warp_totals[kWarps];
  const LineTile<T> tile(p);
  tile.prefetch();
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  Floats<kRunLength> values[kRuns];
  tile.load(values);
  float total = 0.0f;
#pragma unroll
  for (const auto& run : values) total += (run[0] + run[1]) + (run[2] + run[3]);
  total = sum_over_warp(total);
  if (threadIdx.x % kWarpSize == 0) warp_totals[threadIdx.x / kWarpSize] = total;
  __syncthreads();
  if (threadIdx.x > 0) return;
#pragma unroll
  for (int warp = 1; warp < kWarps; ++warp) total += warp_totals[warp];
  p.totals[tile.line * p.plan.tiles + tile.tile] = total;
}

/// Turns `values` into running sums over the `lanes` lanes that share the line, and returns those lanes' total.
__device__ float scan_warp(Floats<kRunLength> (&values)[kRuns], int lanes) {
  const int lane = threadIdx.x & (lanes - 1);
  float carry = 0.0f;
#pragma unroll
  for (Floats<kRunLength>& run : values) {
#pragma unroll
    for (int i = 1; i < kRunLength; ++i) run[i] += run[i - 1];
    float inclusive = run.back();
#pragma unroll
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const float earlier = __shfl_up_sync(~0U, inclusive, distance);
      if (distance <= lane) inclusive += earlier;
    }
    const float exclusive = __shfl_up_sync(~0U, inclusive, 1);
    const float carry_in = lane > 0 ? carry + exclusive : carry;
#pragma unroll
    for (float& value : run) value += carry_in;
    carry += __shfl_sync(~0U, inclusive, lanes - 1, lanes);
  }
  return carry;
}

template <typename T>
__global__ void __launch_bounds__(kThreads) cumsum_lines(const __grid_constant__ LineParams p) {
  __shared__ float warp_totals[kWarps];
  __shared__ float earlier_tiles[kWarps];  // each warp's share of the tile's carry-in
  const LineTile<T> tile(p);
  if (p.plan.tiles == 1) tile.prefetch();
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  Floats<kRunLength> values[kRuns];
  tile.load(values);
  float earlier = 0.0f;
  for (int i = threadIdx.x; i < tile.tile; i += kThreads) earlier += p.totals[tile.line * p.plan.tiles + i];
  const float warp_total = scan_warp(values, tile.lanes);

  if (blockDim.x > kWarpSize) {
    const int warp = (threadIdx.y * blockDim.x + threadIdx.x) / kWarpSize;
    const int first_warp = warp - threadIdx.x / kWarpSize;
    earlier_tiles[warp] = sum_over_warp(earlier);
    warp_totals[warp] = warp_total;
    __syncthreads();
    float carry_in = 0.0f;
#pragma unroll
    for (const float share : earlier_tiles) carry_in += share;
#pragma unroll
    for (int other = 0; other < kWarps; ++other) {
      if (other >= first_warp && other < warp) carry_in += warp_totals[other];
    }
#pragma unroll
    for (int i = 0; i < kRuns * kRunLength; ++i) values[i / kRunLength][i % kRunLength] += carry_in;
  }
  tile.store(values);
}

}  // namespace

void launch_line_scan(const LineParams& params, const Stream& stream) {
  const LinePlan& plan = params.plan;
  const dim3 grid = plan.tiles > 1 ? dim3(plan.tiles, plan.lines) : dim3(ceil_div(plan.lines, plan.lines_per_cta()));
  const LaunchShape shape{grid, dim3(plan.threads_per_line, plan.lines_per_cta())};
  with_type(params.dtype, [&](auto type) {
    if (plan.tiles > 1) launch<cumsum_line_totals<decltype(type)>>(shape, stream, params);
    launch<cumsum_lines<decltype(type)>>(shape, stream, params);
  });
}

}  // namespace fusekit::scan

// How the norms' rows are spread over threads.
//
// Thread x of a row takes vectors x, x + threads, x + 2 * threads and so on. Few vectors a thread give the least
// latency, and more give the most throughput; the bits are the same either way (row_sum.cuh). A cluster counts as one
// block, whose threads follow one another along the row.
#pragma once

#include <cstdint>

#include "common/dtype.h"
#include "common/stream.h"

namespace fusekit {

struct NormPlan {
  static constexpr int kMaxThreads = 1024;
  static constexpr int kMaxThreadsOfOneVector = 512;
  static constexpr int kMaxVectors = 4;
  static constexpr int kMaxResidualWidth = 16 * kMaxThreads;  ///< a thread has registers for 16 fp32 sums
  static constexpr int kStreamingThreads = 512;

  int threads = 0;     ///< for one row: whole warps, or a power of two below a warp with one vector each
  int vectors = 0;     ///< that a thread holds: 1, 2 or 4; 0 if the row is not held in registers but read twice
  int height = 0;      ///< rows that a block works on at once
  int blocks = 0;      ///< each takes every `blocks`-th group of rows
  int first_wave = 0;  ///< blocks that prefetch while the kernel before may still run
  int too_early = 0;   ///< a forward's blocks before those, which do not
  int cluster = 1;     ///< blocks of `threads` that share a forward's row: 1, or with one vector a thread 2, 4 or 8
  bool releases_at_once = false;  ///< the next kernel may start before this one has waited for the one before
};

/// The weight's gradient is a sum over all rows, and is had in one of two ways.
struct NormBackwardPlan {
  static constexpr int kMaxThreads = 512;

  NormPlan rows;
  /// Blocks loop over the rows and keep partial sums in registers. That reads the data once, but takes a second launch.
  bool persistent = false;
  /// Or else further blocks of the same launch read it again, by strips of columns that are `lanes` vectors wide.
  int lanes = 0;
  int strips = 0;  ///< none for a single row, whose block stores the gradient
  int parts = 0;   ///< blocks that share a strip

  /// The number of partial rows; 0 if the kernel writes the gradient itself.
  [[nodiscard]] constexpr int partial_rows() const {
    const int count = persistent ? rows.blocks : parts;
    return count > 1 ? count : 0;
  }
};

struct NormShape {
  int64_t rows;
  int64_t width;
  DType dtype;
  bool vectorized;            ///< every operand has aligned, contiguous rows; only such rows are held in registers
  bool evenly_spaced = true;  ///< one stride leads from row to row, in every operand that is read
};

struct NormForwardKind {
  bool with_residual;
  bool with_clusters;         ///< what `norm_forward_has_clusters` says of the device
  bool for_backward = false;  ///< it saves the rows' scales
};

NormPlan plan_norm_forward(const NormShape& shape, NormForwardKind kind, const DeviceInfo& device);

NormBackwardPlan plan_norm_backward(NormShape shape, bool wants_dx, bool wants_dweight, const DeviceInfo& device);

}  // namespace fusekit

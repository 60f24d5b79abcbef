// The launchers of the kernels around linear_cross_entropy's three products.
#pragma once

#include "common/column_tile_plan.h"
#include "common/rows.h"
#include "gemm/problem.h"
#include "loss/segments.h"

namespace fusekit {

/// A strided vector of int64 or int32.
struct Targets {
  const void* data;
  int64_t stride;
  bool is_int64;

  [[nodiscard]] constexpr int64_t operator[](int64_t token) const {
    return is_int64 ? static_cast<const int64_t*>(data)[token * stride]
                    : static_cast<const int32_t*>(data)[token * stride];
  }
};

/// Lists the tokens that count, so that the products need not visit the others.
struct Compaction {
  Targets targets;
  int64_t ignore_index;
  int tokens;
  int chunk_rows;
  float unit;  ///< before the division by the count
  bool is_mean;

  int* order;      ///< gets the tokens that count
  int* live;       ///< gets each chunk's share of them
  int* last_live;  ///< gets the last chunk's share again
  float* count;
  float* unit_out;
  float* token_losses;  ///< zeroed
  float* dx_scales;     ///< zeroed; may be null
};

/// What becomes of a row of exponentials.
struct RowUpdate {
  enum Kind { kKeep, kZero, kRescale };
  Kind kind;
  float top;      ///< the largest offset
  float factor;   ///< on an exponential at that offset
  float uniform;  ///< label smoothing's share
  float target;   ///< the value for the target's column
};

/// One chunk. Row r is token `order[r]`, if r is below `*live`.
struct LossChunk {
  DType dtype;
  int width;
  Exponentiation job;
  int segment_columns = 0;
  const int* order = nullptr;
  const int* live = nullptr;
  int dead_row_multiple;  ///< dead rows are zeroed up to a multiple of this, for wgrad

  Rows x, weight, bias;
  Targets targets;
  const float* token_weights;  ///< may be null
  float label_smoothing;
  float z_loss;

  TokenRow* tokens;
  float* token_losses;
  Rows chunk_x;

  // With gradients only. The logits' gradient is a row of `dlogits` times its row scale.
  Matrix dlogits = {};
  Matrix tanh = {};
  RowUpdate* updates = nullptr;
  float* row_scales = nullptr;
  void* bias_operand = nullptr;  ///< `[rows, kBiasColumns]`: each row's scale in the dtype; may be null
};

/// The bias's gradient is a product with this many equal columns, the fewest that TMA takes.
inline constexpr int kBiasColumns = 8;

void launch_compaction(const Compaction& compaction, const Stream& stream);

/// Copies the live rows of x, and computes their targets' logits.
void launch_gather(const LossChunk& chunk, const Stream& stream);

/// The Hopper GEMM's epilogue as a kernel, for the fp32 `products` of the columns from `first_column` on. Its segments
/// are kFallbackSegmentColumns wide.
inline constexpr int kFallbackSegmentColumns = 256;
void launch_exponentials(const LossChunk& chunk, const Matrix& products, int first_column, const Stream& stream);

/// From the segments to the tokens' losses, and to the operands of dgrad and wgrad.
void launch_softmax(const LossChunk& chunk, const Stream& stream);

/// Rounds the live rows of dgrad's fp32 result into their tokens' rows of `dx`.
void launch_scatter(const LossChunk& chunk, const Rows& products, const float* unit, const Rows& dx, float* dx_scales,
                    const Stream& stream);

/// out = dx * dx_scales * grad, and 0 in a row whose scale is 0.
struct RowScaling {
  DType dtype;
  int64_t rows;
  int64_t width;
  Rows dx, out;
  const float* dx_scales;
  const float* grad;
};

void launch_row_scaling(const RowScaling& scaling, const ColumnTilePlan& plan, const Stream& stream);

}  // namespace fusekit

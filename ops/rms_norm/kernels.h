// Launchers of the norm kernels. One pair serves both rms_norm and add_rms_norm.
#pragma once

#include "common/column_sums.h"
#include "common/rows.h"
#include "rms_norm/plan.h"

namespace fusekit {

struct NormProblem {
  DType dtype;
  DType stream_dtype;  ///< of the residual, the sum and their gradients: `dtype` or fp32
  DType weight_dtype;  ///< `dtype` or fp32
  int64_t rows;
  int64_t width;
  float inverse_width;
  float weight_offset;  ///< with a null weight, the whole factor
  Rows x;
  Rows weight;
  float* scales;  ///< one rsqrt(mean(x^2) + eps) a row: written by the forward unless null, read by the backward
};

/// `residual` and `sum` are both null for a plain norm. An output may be the very same rows as an input.
struct NormForward : NormProblem {
  float eps;
  Rows residual;
  Rows y;
  Rows sum;
};

/// For add_rms_norm, `x` is the sum and `dsum` the sum's own gradient. `dsum` and each result may be null. `dresidual`
/// is `dx` again in `stream_dtype`, and is null where `stream_dtype` is `dtype`.
struct NormBackward : NormProblem {
  Rows dy;
  Rows dsum;
  Rows dx;
  Rows dresidual;
  ColumnSums dweight;
};

bool norms_have_clusters(const DeviceInfo& device);

void launch_norm_forward(const NormForward& problem, const NormPlan& plan, const Stream& stream);

void launch_norm_backward(const NormBackward& problem, const NormBackwardPlan& plan, const Stream& stream);

// What the two launchers above call for a plan with no `vectors`.
void launch_norm_forward_streaming(const NormForward& problem, const NormPlan& plan, const Stream& stream);
void launch_norm_backward_streaming(const NormBackward& problem, const NormBackwardPlan& plan, const Stream& stream);

}  // namespace fusekit

// How the output layer's product leaves its logits: as exponentials, with a sum for each segment of a row.
//
// A logit v, in units of log 2, is stored as 2^(v - offset). The softmax's gradient is then the stored row times one
// factor, and that factor commutes with both gradient products, so no pass has to normalise the row. For that, all
// segments of a row need one offset, and need it before the row's maximum is known. They take the target's logit,
// which a dot product gives beforehand: bf16 and fp32 have the range for any token whose loss is under 41. A segment
// that exceeds that range takes an offset of its own, and its row is rescaled later. So is every row in fp16.
//
// The target's own column is left out of the exponentials and the sums. A small loss then keeps its digits.
#pragma once

#include <cstdint>

#include "common/dtype.h"

namespace fusekit {

/// From an element of x @ weight^T + bias to a logit.
struct LogitTransform {
  float to_tanh = 0;   ///< logit_scale / softcap
  float to_base2 = 0;  ///< log2(e) times softcap, or without a cap times logit_scale
  bool has_cap = false;
};

/// A token that counts.
struct alignas(8) TokenRow {
  int target;   ///< -1 if out of range
  float logit;  ///< the target's, in units of log 2
};

struct alignas(8) Segment {
  float offset;
  float sum;
};

struct Exponentiation {
  LogitTransform logits;
  bool narrow_range = false;  ///< the exponentials are stored in fp16
  int rows = 0;
  int vocabulary = 0;
  const TokenRow* tokens = nullptr;
  Segment* segments = nullptr;  ///< `[segments of a row, rows]`
  float* logit_sums = nullptr;  ///< laid out like `segments`; null without label smoothing
};

/// No segment is narrower.
inline constexpr int kLeastSegmentColumns = 128;

/// The softmax's gradient is stored times this power of two, which keeps small probabilities within fp16's range.
constexpr float gradient_headroom(bool narrow_range) { return narrow_range ? 0x1p14F : 1.0F; }

}  // namespace fusekit

// The launchers of the chunked kernels of wkv7 and rwkv7_mix, for bf16 and fp16 and heads of 64 or 128.
#pragma once

#include <array>
#include <cstdint>

#include "common/column_sums.h"
#include "common/dtype.h"
#include "common/stream.h"
#include "rwkv7/chunked/plan.h"
#include "rwkv7/inputs.h"

namespace fusekit::rwkv7::chunked {

/// A tensor of `[B, T, H, D]` as B * T rows of H * D contiguous elements, each row aligned to 16 bytes.
struct Tokens {
  void* data = nullptr;  ///< null for a gradient that is not wanted
  uint32_t stride = 0;   ///< in bytes
};

/// The six inputs, or their gradients. For rwkv7_mix, `a` is the learning rate and `b` the gate.
struct TokenSet {
  Tokens r, w, k, v, a, b;
};

/// The parameters of rwkv7_mix are the inputs from `kKk` on.
inline constexpr int kParameterCount = kMixInputs - kKk;

/// `[H * D]`, contiguous.
struct Parameter {
  const void* data = nullptr;
  DType dtype = DType::Float;
};

/// rwkv7_mix's norm over a head that ends in `padding` zeros.
struct Norm {
  float eps = 0;
  float padding = 0;
  float inverse_size = 0;  ///< of the head without its padding
};

struct Inputs {
  DType dtype = DType::BFloat16;
  bool wide_w = false;  ///< w and its gradient are fp32
  bool mix = false;     ///< rwkv7_mix rather than wkv7
  int heads = 0;
  int dim = 0;
  TokenSet tokens;
  std::array<Parameter, kParameterCount> parameters;
  Norm norm;
};

/// What the forward leaves for the backward, in bf16. Null when no gradient is needed.
struct Saved {
  void* checkpoints = nullptr;  ///< `[checkpoint_slots, H, D + kChunk, D]`
  Tokens y;                     ///< for rwkv7_mix: the recurrence's output
};

/// The states, or their gradients, at the ends of the sequences: `[N, H, D, D]`.
struct States {
  const float* entering = nullptr;  ///< null for zeros
  float* leaving = nullptr;         ///< null when not wanted
  float* cuts = nullptr;            ///< scratch of `[cut_slots, H, 2, D, D]`
};

struct Gradients {
  Tokens out;
  TokenSet tokens;
  std::array<ColumnSums, kParameterCount> parameters;  ///< with a partial row for each segment slot
};

void launch_forward(const Inputs& inputs, const States& states, const Tokens& out, const Saved& saved, const Plan& plan,
                    const Stream& stream);

void launch_backward(const Inputs& inputs, const States& states, const Gradients& gradients, const Saved& saved,
                     const Plan& plan, const Stream& stream);

/// For the two launchers above: fills `states.cuts` with the state at each cut, or with its gradient.
void find_states_at_cuts(const Inputs& inputs, const States& states, const Plan& plan, const Stream& stream);
void find_gradients_at_cuts(const Inputs& inputs, const States& states, const Tokens& grad_out, const Saved& saved,
                            const Plan& plan, const Stream& stream);

/// Whether the device has the shared memory for heads of `dim`.
bool forward_runs(int dim, const DeviceInfo& device);
bool backward_runs(int dim, const DeviceInfo& device);

}  // namespace fusekit::rwkv7::chunked

// What all paths of wkv7 and rwkv7_mix share. The two ops have one forward and one backward, and differ in their
// inputs.
#pragma once

#include <cstdint>
#include <vector>

#include "common/checks.h"
#include "common/tensors.h"
#include "rwkv7/inputs.h"

namespace fusekit::rwkv7 {

/// The checked arguments of either op, in any layout.
struct Arguments {
  Arguments(at::TensorList tensors, const OptionalTensor& first_state, const OptionalTensor& offsets, double epsilon);

  at::TensorList inputs;  ///< in the order of `Input`
  at::Tensor state;       ///< may be undefined
  at::Tensor cu_seqlens;  ///< may be undefined
  double eps;
  c10::SymInt sequence_count;
  int64_t padding = 0;  ///< the channels of zeros that end each head, and that rwkv7_mix's norm leaves out

  [[nodiscard]] const at::Tensor& operator[](Input input) const { return inputs[input]; }
  [[nodiscard]] bool is_mix() const { return inputs.size() == kMixInputs; }
  [[nodiscard]] Checks checks() const { return Checks(is_mix() ? "rwkv7_mix" : "wkv7"); }
  [[nodiscard]] c10::SymDimVector state_shape() const;
};

/// What a forward fills in. All are contiguous.
struct Outputs {
  Outputs(const Arguments& arguments, bool for_backward);

  at::Tensor y;
  at::Tensor state;
  at::Tensor saved;  ///< `saved_bytes` that only the backward understands; undefined if there will be no backward
};

/// The size of `Outputs::saved`. Meta tensors do not tell their device, so it depends on shapes and dtypes alone.
c10::SymInt saved_bytes(const Arguments& arguments);

/// What a backward gets besides the forward's arguments, in any layout.
struct Upstream {
  at::Tensor dy;
  at::Tensor dstate;  ///< undefined for 0
  at::Tensor saved;
};

/// What a backward fills in. Each is contiguous with its input's shape and dtype, or undefined if it is not wanted.
struct Gradients {
  /// `wanted` has places among the inputs. The place after the last input is the state's.
  Gradients(const Arguments& arguments, at::IntArrayRef wanted);

  std::vector<at::Tensor> inputs;
  at::Tensor state;

  [[nodiscard]] const at::Tensor& operator[](Input input) const { return inputs[input]; }
};

/// One way to compute an op. It gets at least one token, one sequence and one channel.
struct Path {
  void (*forward)(const Arguments&, const Outputs&);
  void (*backward)(const Arguments&, const Upstream&, const Gradients&);
};

}  // namespace fusekit::rwkv7

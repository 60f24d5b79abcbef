// The chunked path of wkv7 and rwkv7_mix: which calls take it, and what its forward saves.
#pragma once

#include "rwkv7/arguments.h"
#include "rwkv7/chunked/plan.h"

namespace fusekit::rwkv7::chunked {

/// Whether the shapes and dtypes suit the kernels. A single token is left to the decode kernel.
inline bool suits(const Arguments& arguments) {
  const at::Tensor& r = arguments[kR];
  return (r.scalar_type() == at::kBFloat16 || r.scalar_type() == at::kHalf) && !surely_equal(r.sym_size(1), 1) &&
         (r.sym_size(3) == 64 || r.sym_size(3) == 128);
}

/// The saved bytes start with the checkpoints, which this function counts as `Plan::checkpoint_slots` does.
inline c10::SymInt checkpoint_bytes(const Arguments& arguments) {
  const at::Tensor& r = arguments[kR];
  const c10::SymInt length = r.sym_size(1);
  const c10::SymInt slots = arguments.cu_seqlens.defined()
                                ? length / kChunk + arguments.sequence_count
                                : arguments.sequence_count * ((length + (kChunk - 1)) / kChunk);
  return slots * r.sym_size(2) * (r.sym_size(3) + kChunk) * r.sym_size(3) * r.element_size();
}

/// For rwkv7_mix, the recurrence's output follows.
inline c10::SymInt saved_bytes(const Arguments& arguments) {
  const at::Tensor& r = arguments[kR];
  return checkpoint_bytes(arguments) + (arguments.is_mix() ? r.sym_numel() * r.element_size() : c10::SymInt(0));
}

/// The chunked kernels for each direction in which the GPU can run them, and `otherwise` for the rest. `otherwise` must
/// need nothing saved.
Path cuda_path(const Arguments& arguments, Path otherwise);

}  // namespace fusekit::rwkv7::chunked

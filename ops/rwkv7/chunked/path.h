// The chunked path of wkv7 and rwkv7_mix: which calls take it, and what its forward saves.
#pragma once

#include "rwkv7/arguments.h"
#include "rwkv7/chunked/plan.h"

namespace fusekit::rwkv7::chunked {

/// Whether the shapes and dtypes suit the kernels. A single token is left to the decode kernel. Heads are padded to the
/// kernels' sizes, but to no more than twice their own.
inline bool suits(const Arguments& arguments) {
  const at::Tensor& r = arguments[kR];
  return (r.scalar_type() == at::kBFloat16 || r.scalar_type() == at::kHalf) && !surely_equal(r.sym_size(1), 1) &&
         r.sym_size(3) >= 32 && r.sym_size(3) <= 128;
}

inline int64_t padded_size(const Arguments& arguments) { return arguments[kR].sym_size(3) <= 64 ? 64 : 128; }

/// The saved bytes start with the checkpoints, which this function counts as `Plan::checkpoint_slots` does.
inline c10::SymInt checkpoint_bytes(const Arguments& arguments) {
  const at::Tensor& r = arguments[kR];
  const c10::SymInt length = r.sym_size(1);
  const c10::SymInt slots = arguments.cu_seqlens.defined()
                                ? length / kChunk + arguments.sequence_count
                                : arguments.sequence_count * ((length + (kChunk - 1)) / kChunk);
  const int64_t size = padded_size(arguments);
  return slots * r.sym_size(2) * ((size + kChunk) * size * r.element_size());
}

/// For rwkv7_mix, the recurrence's output follows.
inline c10::SymInt saved_bytes(const Arguments& arguments) {
  const at::Tensor& r = arguments[kR];
  const int64_t head_bytes = arguments.is_mix() ? padded_size(arguments) * r.element_size() : 0;
  return checkpoint_bytes(arguments) + r.sym_size(0) * r.sym_size(1) * r.sym_size(2) * head_bytes;
}

/// The chunked kernels for each direction in which the GPU can run them, and `otherwise` for the rest. `otherwise` must
/// need nothing saved.
Path cuda_path(const Arguments& arguments, Path otherwise);

}  // namespace fusekit::rwkv7::chunked

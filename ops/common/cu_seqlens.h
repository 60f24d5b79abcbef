// The argument cu_seqlens, which packs several sequences along one dimension.
#pragma once

#include <vector>

#include "common/checks.h"
#include "common/sequences.h"

namespace fusekit {

/// Checks all but the values: `cu_seqlens` is a list of integers on the device of `x`.
void check_cu_seqlens(const Checks& checks, const at::Tensor& cu_seqlens, Argument x);

/// The number of sequences in an `x` of `[B, T, ...]`, after checking `cu_seqlens`, which may be undefined.
c10::SymInt checked_sequence_count(const Checks& checks, const at::Tensor& cu_seqlens, Argument x);

/// For the CPU: the values, after checking that they ascend within `[0, length]`. `{0, length}` without `cu_seqlens`.
std::vector<int64_t> read_offsets(const Checks& checks, const at::Tensor& cu_seqlens, int64_t length);

/// For a kernel. `cu_seqlens` may be undefined.
Offsets offsets_of(const at::Tensor& cu_seqlens);

/// The sequences of an `x` of `[B, T, ...]`.
Sequences sequences_of(const at::Tensor& x, const at::Tensor& cu_seqlens);

}  // namespace fusekit

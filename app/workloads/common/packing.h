// Packed sequences, for the workloads of ops that take cu_seqlens.
#pragma once

#include <functional>
#include <string>

#include "config/op_spec.h"
#include "run/problem.h"

namespace fusekit::app {

/// Offsets of `count` sequences of random lengths that cover `length` positions. Empty if `count` is 0.
Shape random_offsets(std::int64_t count, std::int64_t length);

/// The input cu_seqlens with these values.
Operand offsets_operand(const Shape& offsets, at::ScalarType dtype = at::kLong);

/// For an op on `[batch, seq_len, ...]` whose option cu_seqlens counts the sequences.
std::string objection_to_packing(const config::Case& item);

/// Maps a sequence's index and its part of each input to its part of each output.
using SequenceFunction = std::function<Tensors(std::int64_t, const Tensors&)>;

/// Applies `function` along dimension 1 to each sequence that has tokens, and joins the `outputs` results. Each has the
/// shape of the first input, and is 0 where no sequence covers it.
Tensors map_sequences(const Shape& offsets, const Tensors& inputs, std::size_t outputs,
                      const SequenceFunction& function);

/// For a case without tokens: `outputs` as results of all `inputs`, so that autograd finds gradients of 0.
Tensors depending_on(const Tensors& inputs, Tensors outputs);

}  // namespace fusekit::app

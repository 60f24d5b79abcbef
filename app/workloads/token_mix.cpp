#include "workloads/token_mix.h"

#include <ATen/ops/cat.h>

#include <algorithm>
#include <cmath>

#include "common/tensors.h"
#include "fusekit/rwkv7.h"
#include "run/checker/magnitude.h"
#include "run/workload.h"
#include "workloads/common/packing.h"

namespace fusekit::app {
namespace {

// The inputs are x, the mixes, and then `previous` and cu_seqlens if the case has them.

Tensors fused(const TokenMix& mix, const Tensors& in) {
  return token_mix(in[0], at::TensorList(in).slice(1, mix.mixes),
                   mix.previous ? OptionalTensor(in[1 + mix.mixes]) : std::nullopt,
                   mix.offsets.empty() ? std::nullopt : OptionalTensor(in.back()));
}

/// `x + (shifted + sign * x) * mix`: with a sign of -1, the `torch` baseline, and in fp64 the reference.
Tensors formula(const TokenMix& mix, int sign, const Tensors& in) {
  if (in[0].numel() == 0) return depending_on(in, Tensors(mix.mixes, in[0]));
  const auto of_sequence = [&](std::int64_t index, const Tensors& tokens) {
    const at::Tensor& x = tokens[0];
    const at::Tensor first = mix.previous ? in[1 + mix.mixes].narrow(0, index, x.size(0)).unsqueeze(1)
                                          : x.new_zeros({x.size(0), 1, x.size(2)});
    const at::Tensor step = at::cat({first.slice(1, 0, x.size(1)), x.slice(1, 0, -1)}, 1).add(x, sign);
    Tensors outputs;
    for (int i = 1; i <= mix.mixes; ++i) outputs.push_back(x.addcmul(step, in[i]).to(x.scalar_type()));
    return outputs;
  };
  return mix.offsets.empty() ? of_sequence(0, in) : map_sequences(mix.offsets, {in[0]}, mix.mixes, of_sequence);
}

Tensors magnitude(const TokenMix& mix, Tensors in) {
  std::ranges::transform(in, in.begin(), rising_abs);
  return formula(mix, 1, in);
}

std::string objection(const config::Case& item) {
  const std::int64_t mixes = item.params.integer("mixes");
  return mixes < 1 || mixes > 8 ? "mixes must be from 1 to 8" : objection_to_packing(item);
}

Problem describe(const config::Case& item, c10::Device /*device*/) {
  const std::int64_t length = item.params.integer("seq_len");
  return token_mix_problem({.batch = item.params.integer("batch"),
                            .length = length,
                            .width = item.params.integer("dim"),
                            .mixes = static_cast<int>(item.params.integer("mixes")),
                            .fp32_mixes = item.params.flag("mixed_precision") ? ~0U : 0U,
                            .previous = item.params.flag("previous"),
                            .offsets = random_offsets(item.params.integer("cu_seqlens"), length)},
                           parse_dtype(item.dtype));
}

using enum config::OptionType;
const RegisterWorkload kRegistered({{.name = "token_mix",
                                     .axes = {"batch", "seq_len", "dim"},
                                     .options = {{"mixes", Int, std::int64_t{6}},
                                                 {"previous", Bool, false},
                                                 {"cu_seqlens", Int, std::int64_t{0}},
                                                 {"mixed_precision", Bool, false}},
                                     .objection = objection},
                                    describe});

}  // namespace

Problem token_mix_problem(const TokenMix& mix, at::ScalarType dtype) {
  const Operand x{.shape = {mix.batch, mix.length, mix.width}, .dtype = dtype, .slice_dim = 2};
  const double rows = row_count(x.shape);
  Problem problem{
      .inputs = {x.as("x", 1)},
      .outputs = {},
      .providers = {{"fused", std::bind_front(fused, mix)},
                    baseline("torch", std::bind_front(formula, mix, -1), "cat + addcmul")},
      .reference = std::bind_front(formula, mix, -1),
      .magnitude = std::bind_front(magnitude, mix),
      .tolerance = {.forward = arithmetic_error(dtype, 1), .backward = arithmetic_error(dtype, rows + 3 * mix.mixes)},
      .largest_intermediate = mix.mixes * x.elements() / 2,  // the check holds all outputs at once
      .longest_sum = rows + 3 * mix.mixes,
      .backward_bytes = (2 + mix.mixes) * x.bytes(),
  };
  for (int i = 0; i < mix.mixes; ++i) {
    const Operand weight{.shape = mix.flat_mixes ? Shape{mix.width} : Shape{1, 1, mix.width},
                         .dtype = (mix.fp32_mixes >> i & 1) != 0 ? at::toOpMathType(dtype) : dtype,
                         .slice_dim = mix.flat_mixes ? 0 : 2,
                         .generator = uniform_values(0, 1)};
    problem.inputs.push_back(weight.as(c10::str("mixes[", i, "]"), std::sqrt(rows)));
    problem.outputs.push_back(x.as(c10::str("output ", i), 1));
    problem.backward_bytes += 2 * weight.bytes();
  }
  if (mix.previous) {
    const std::int64_t sequences = mix.offsets.empty() ? mix.batch : std::ssize(mix.offsets) - 1;
    const Operand previous{.shape = {sequences, mix.width}, .dtype = dtype, .slice_dim = 1};
    problem.inputs.push_back(previous.as("previous", 1));
    problem.backward_bytes += 2 * previous.bytes();
  }
  if (!mix.offsets.empty()) problem.inputs.push_back(offsets_operand(mix.offsets, at::kInt));
  return problem;
}

}  // namespace fusekit::app

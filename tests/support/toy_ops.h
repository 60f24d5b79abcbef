// Toy ops in plain ATen. Each needs something of a case's description that no shipped op needs yet.
#pragma once

#include <ATen/ops/cross_entropy_loss.h>

#include <algorithm>
#include <string>
#include <vector>

#include "common/tensors.h"
#include "run/checker/magnitude.h"
#include "run/workload.h"

namespace fusekit::app::toy {

inline Operand matrix_of(const config::Case& item) {
  return {.shape = {item.params.integer("rows"), item.params.integer("width")},
          .dtype = parse_dtype(item.dtype),
          .slice_dim = 0};
}

/// An op that computes `formula` in fp32 and rounds once, to `dtype`.
inline Function rounded_once(const Function& formula, at::ScalarType dtype) {
  return [=](Tensors in) -> Tensors {
    for (at::Tensor& input : in) input = input.is_floating_point() ? widened(input) : input;
    return {formula(in)[0].to(dtype)};
  };
}

/// An integer input with a generator, and a scalar output that is the sum over the slices.
inline Problem loss(const config::Case& item, c10::Device /*device*/) {
  const Operand logits = matrix_of(item);
  const auto [rows, classes] = std::pair(logits.shape[0], logits.shape[1]);
  const Operand target{.shape = {rows},
                       .dtype = at::kLong,
                       .slice_dim = 0,
                       .name = "target",
                       .generator = integer_values(0, std::max<std::int64_t>(classes, 1))};
  const Operand total{.shape = {}, .dtype = at::toOpMathType(logits.dtype), .name = "the loss"};
  const Function formula = [](const Tensors& in) -> Tensors {
    if (in[0].numel() == 0) return {in[0].sum()};
    return {at::cross_entropy_loss(in[0], in[1], {}, at::Reduction::Sum)};
  };
  return {.inputs = {logits.as("logits"), target},
          .outputs = {total},
          .providers = {{"fused", rounded_once(formula, total.dtype)}},
          .reference = formula,
          .longest_sum = logits.elements()};
}

/// A constant input, with a generator that keeps the square root's argument positive.
inline Problem rotate(const config::Case& item, c10::Device /*device*/) {
  const Operand x = matrix_of(item);
  const Operand cos{.shape = {x.shape[1]},
                    .dtype = x.dtype,
                    .name = "cos",
                    .generator = uniform_values(-0.9, 0.9),
                    .has_gradient = false};
  const Function formula = [](const Tensors& in) -> Tensors {
    return {in[0].mul(in[1]).add(in[0].flip(-1).mul(in[1].square().neg().add(1).sqrt()))};
  };
  return {.inputs = {x.as("x", 1), cos},
          .outputs = {x.as("the output", 1)},
          .providers = {{"fused", rounded_once(formula, x.dtype)}},
          .reference = formula};
}

/// Rows that mix: each token takes in the token before.
inline Problem token_shift(const config::Case& item, c10::Device /*device*/) {
  Operand x = matrix_of(item);
  x.slice_dim.reset();
  const Function formula = [](const Tensors& in) -> Tensors { return {in[0].add(in[0].roll(1, 0), 0.5)}; };
  return {.inputs = {x.as("x", 1)},
          .outputs = {x.as("the output", 1)},
          .providers = {{"fused", rounded_once(formula, x.dtype)}},
          .reference = formula};
}

inline constexpr int kChainLength = 100;

/// More than one rounding: a chain of products, each of which is stored in the dtype.
inline Problem chain(const config::Case& item, c10::Device /*device*/) {
  const Operand x = matrix_of(item);
  const Function formula = [](const Tensors& in) -> Tensors {
    at::Tensor y = in[0];
    for (int link = 0; link < kChainLength; ++link) y = y.mul(link % 4 < 2 ? 1.37 + link * 1e-3 : 0.68);
    return {y};
  };
  const double error = arithmetic_error(x.dtype, kChainLength);
  return {.inputs = {x.as("x")},
          .outputs = {x.as("the output")},
          .providers = {{"fused", formula}},
          .reference = formula,
          .magnitude = [formula](const Tensors& in) -> Tensors {
            return formula({rising_abs(in[0]).add(0x1p-10)});  // below this, the chain passes through fp16's subnormals
          },
          .tolerance = {.forward = error, .backward = error},
          .intermediate_roundings = kChainLength - 1};
}

inline Workload workload(const std::string& name, Problem (*describe)(const config::Case&, c10::Device)) {
  return {{.name = name, .axes = {"rows", "width"}}, describe};
}

inline std::vector<Workload> all() {
  return {workload("toy_loss", loss), workload("toy_rotate", rotate), workload("toy_token_shift", token_shift),
          workload("toy_chain", chain)};
}

}  // namespace fusekit::app::toy

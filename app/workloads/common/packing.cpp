#include "workloads/common/packing.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <random>

#include "run/inputs.h"

namespace fusekit::app {

Shape random_offsets(std::int64_t count, std::int64_t length) {
  if (count == 0) return {};
  std::mt19937_64 random(kSeed);  // NOLINT(bugprone-random-generator-seed): runs are meant to repeat
  Shape offsets = {0, length};
  for (std::int64_t i = 1; i < count; ++i) offsets.push_back(static_cast<std::int64_t>(random() % (length + 1)));
  std::ranges::sort(offsets);
  return offsets;
}

Operand offsets_operand(const Shape& offsets, at::ScalarType dtype) {
  return {.shape = {std::ssize(offsets)},
          .dtype = dtype,
          .name = "cu_seqlens",
          .generator = fixed_values(at::tensor(offsets, at::kLong))};
}

std::string objection_to_packing(const config::Case& item) {
  constexpr std::int64_t kMostSequences = 4096;  // the reference takes the sequences one by one
  const std::int64_t count = item.params.integer("cu_seqlens");
  if (count > kMostSequences) return "cu_seqlens counts sequences, 4096 at most";
  return count > 0 && item.params.integer("batch") != 1 ? "packed sequences need a batch of 1" : "";
}

Tensors map_sequences(const Shape& offsets, const Tensors& inputs, std::size_t outputs,
                      const SequenceFunction& function) {
  Shape lengths = {offsets.front()};
  for (std::size_t i = 1; i < offsets.size(); ++i) lengths.push_back(offsets[i] - offsets[i - 1]);
  lengths.push_back(inputs[0].size(1) - offsets.back());
  std::vector<Tensors> pieces(lengths.size());
  for (const at::Tensor& input : inputs) {
    const Tensors parts = input.split_with_sizes(lengths, 1);
    for (std::size_t i = 0; i < parts.size(); ++i) pieces[i].push_back(parts[i]);
  }

  std::vector<Tensors> results(outputs);
  for (std::int64_t i = 0; i < std::ssize(pieces); ++i) {
    const bool covered = i > 0 && i + 1 < std::ssize(pieces) && lengths[i] > 0;
    const Tensors parts = covered ? function(i - 1, pieces[i]) : Tensors(outputs, at::zeros_like(pieces[i][0]));
    for (std::size_t j = 0; j < outputs; ++j) results[j].push_back(parts[j]);
  }
  Tensors joined;
  for (const Tensors& parts : results) joined.push_back(at::cat(parts, 1));
  return joined;
}

Tensors depending_on(const Tensors& inputs, Tensors outputs) {
  for (const at::Tensor& input : inputs) {
    const at::Tensor zero = input.narrow(0, 0, 0).sum();
    for (at::Tensor& output : outputs) output = output.add(zero);
  }
  return outputs;
}

}  // namespace fusekit::app

#include "fusekit/cumsum.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "run/inputs.h"
#include "run/workload.h"
#include "workloads/common/precision.h"

namespace fusekit::app {
namespace {

using Sizes = std::vector<std::int64_t>;

/// Offsets of `count` sequences of random lengths that cover `length` positions.
Sizes random_offsets(std::int64_t count, std::int64_t length) {
  std::mt19937_64 random(kSeed);  // NOLINT(bugprone-random-generator-seed): runs are meant to repeat
  Sizes offsets = {0, length};
  for (std::int64_t i = 1; i < count; ++i) offsets.push_back(static_cast<std::int64_t>(random() % (length + 1)));
  std::ranges::sort(offsets);
  return offsets;
}

at::Tensor running_sum(const at::Tensor& x, std::int64_t dim, const CumsumOptions& options) {
  const at::Tensor sums = options.reverse ? x.flip(dim).cumsum(dim).flip(dim) : x.cumsum(dim);
  return options.exclusive ? sums - x : sums;
}

at::Tensor sum_of_sequence(const at::Tensor& x, std::int64_t dim, const CumsumOptions& options) {
  const std::int64_t length = x.size(dim);
  const std::int64_t chunk = options.chunk_size.value_or(length);
  if (chunk >= length) return running_sum(x, dim, options);

  Sizes padding(2 * (x.dim() - dim));  // pairs, from the last dimension back
  padding.back() = (chunk - length % chunk) % chunk;
  const at::Tensor padded = padding.back() == 0 ? x : at::constant_pad_nd(x, padding);
  const at::Tensor chunks = padded.unflatten(dim, {padded.size(dim) / chunk, chunk});
  const at::Tensor sums = running_sum(chunks, dim + 1, options).flatten(dim, dim + 1);
  return padding.back() == 0 ? sums : sums.narrow(dim, 0, length);
}

/// Without options this is `x.float().cumsum(dim)`: ATen would accumulate half precision in half precision.
at::Tensor plain(const at::Tensor& x, std::int64_t dim, const CumsumOptions& options, const Sizes& lengths) {
  Tensors sequences = lengths.empty() ? Tensors{widened(x)} : widened(x).split_with_sizes(lengths, dim);
  for (at::Tensor& sequence : sequences) sequence = sum_of_sequence(sequence, dim, options);
  const at::Tensor sums = sequences.size() == 1 ? sequences.front() : at::cat(sequences, dim);
  return options.scale ? sums * *options.scale : sums;
}

CumsumOptions read_options(const results::Params& params) {
  CumsumOptions options{
      .reverse = params.flag("reverse"), .exclusive = params.flag("exclusive"), .algorithm = params.text("algorithm")};
  if (params.integer("chunk_size") > 0) options.chunk_size = params.integer("chunk_size");
  if (params.number("scale") != 1) options.scale = params.number("scale");
  if (params.text("out_dtype") != "same") options.out_dtype = parse_dtype(params.text("out_dtype"));
  return options;
}

/// `layout` gives the order of the axes by their letters, with `t` for seq_len.
Operand input_of(const config::Case& item, std::int64_t dim) {
  Operand x{.shape = {}, .dtype = parse_dtype(item.dtype)};
  for (const char letter : item.params.text("layout")) {
    constexpr std::array kAxes = {"batch", "heads", "seq_len", "dim"};
    x.shape.push_back(item.params.integer(kAxes.at(std::string_view("bhtd").find(letter))));
  }
  Sizes others = x.shape;
  others[dim] = -1;
  x.slice_dim = std::ranges::max_element(others) - others.begin();
  return x;
}

Problem describe(const config::Case& item, c10::Device device) {
  const auto dim = static_cast<std::int64_t>(item.params.text("layout").find('t'));
  const std::int64_t seq_len = item.params.integer("seq_len");
  CumsumOptions options = read_options(item.params);
  Sizes lengths;
  if (const std::int64_t count = item.params.integer("cu_seqlens"); count > 0) {
    const Sizes offsets = random_offsets(count, seq_len);
    options.cu_seqlens = at::tensor(offsets, at::kLong).to(device);
    std::adjacent_difference(offsets.begin() + 1, offsets.end(), std::back_inserter(lengths));
  }

  const Operand x = input_of(item, dim).as("x");
  Operand sums = x.as("the sums");
  sums.dtype = options.out_dtype.value_or(x.dtype);

  const auto fused = [=](const Tensors& in) -> Tensors { return {fusekit::cumsum(in[0], dim, options)}; };
  const auto exact = [=](const Tensors& in) -> Tensors { return {plain(in[0], dim, options, lengths)}; };
  const auto rounded = [=](const Tensors& in) -> Tensors { return {exact(in)[0].to(sums.dtype)}; };
  return {
      .inputs = {x},
      .outputs = {sums},
      .providers = {{"fused", fused}, {"torch", rounded, "cumsum in fp32"}},
      .reference = exact,
      .longest_sum = static_cast<double>(std::min(seq_len, options.chunk_size.value_or(seq_len))),
      .wants_max_abs_diff = true,
      .backward_bytes = x.bytes() + sums.bytes(),
  };
}

std::string objection(const config::Case& item) {
  constexpr std::int64_t kMostSequences = 65536;  // the reference takes them one by one
  return item.params.integer("cu_seqlens") > kMostSequences ? "cu_seqlens counts sequences, 65536 at most" : "";
}

using enum config::OptionType;
const RegisterWorkload kRegistered({{.name = "cumsum",
                                     .axes = {"batch", "heads", "seq_len", "dim"},
                                     .options = {{"layout", Enum, "bhtd", {"bhtd", "bthd", "bhdt"}},
                                                 {"algorithm", Enum, "auto", {"auto", "scan", "matmul"}},
                                                 {"reverse", Bool, false},
                                                 {"exclusive", Bool, false},
                                                 {"chunk_size", Int, std::int64_t{0}},
                                                 {"cu_seqlens", Int, std::int64_t{0}},
                                                 {"scale", Float, 1.0},
                                                 {"out_dtype", Enum, "same", {"same", "bf16", "fp16", "fp32"}}},
                                     .objection = objection},
                                    describe});

}  // namespace
}  // namespace fusekit::app

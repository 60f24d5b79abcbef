// The formula here is not the CPU path's. Restarts, chunks and reversal are where a scan goes wrong, and without a GPU
// only a second formula can show such a fault.
#include "workloads/cumsum.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <cmath>

#include "common/tensors.h"
#include "run/checker/magnitude.h"
#include "run/workload.h"
#include "workloads/common/packing.h"

namespace fusekit::app {
namespace {

at::Tensor running_sum(const at::Tensor& x, std::int64_t dim, const CumsumOptions& options) {
  at::Tensor sums = (options.reverse ? x.flip(dim) : x).cumsum(dim);
  if (options.exclusive) sums = at::cat({at::zeros_like(sums.slice(dim, 0, 1)), sums.slice(dim, 0, -1)}, dim);
  return options.reverse ? sums.flip(dim) : sums;
}

at::Tensor sum_of_sequence(const at::Tensor& x, std::int64_t dim, const CumsumOptions& options) {
  const std::int64_t length = x.size(dim);
  const std::int64_t chunk = options.chunk_size.value_or(length);
  if (chunk >= length) return running_sum(x, dim, options);

  Shape padding(2 * (x.dim() - dim));  // pairs, from the last dimension back
  padding.back() = (chunk - length % chunk) % chunk;
  const at::Tensor padded = padding.back() == 0 ? x : at::constant_pad_nd(x, padding);
  const at::Tensor chunks = padded.unflatten(dim, {padded.size(dim) / chunk, chunk});
  const at::Tensor sums = running_sum(chunks, dim + 1, options).flatten(dim, dim + 1);
  return padding.back() == 0 ? sums : sums.narrow(dim, 0, length);
}

/// Positions that no sequence covers are 0.
at::Tensor sum_of_packed_sequences(const Scan& scan, const at::Tensor& x) {
  Shape lengths = {scan.offsets.front()};
  for (std::size_t i = 1; i < scan.offsets.size(); ++i) lengths.push_back(scan.offsets[i] - scan.offsets[i - 1]);
  lengths.push_back(x.size(scan.dim) - scan.offsets.back());

  Tensors parts = x.split_with_sizes(lengths, scan.dim);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const bool covered = i > 0 && i + 1 < parts.size();
    parts[i] = covered ? sum_of_sequence(parts[i], scan.dim, scan.options) : at::zeros_like(parts[i]);
  }
  return at::cat(parts, scan.dim);
}

/// Without options this is `x.float().cumsum(dim)`: ATen would accumulate half precision in half precision.
at::Tensor formula(const Scan& scan, const at::Tensor& x) {
  const at::Tensor sums = scan.offsets.empty() ? sum_of_sequence(widened(x), scan.dim, scan.options)
                                               : sum_of_packed_sequences(scan, widened(x));
  return scan.options.scale ? sums.mul(*scan.options.scale) : sums;
}

Tensors fused(const Scan& scan, const Tensors& in) {
  if (in.size() == 1) return {fusekit::cumsum(in[0], scan.dim, scan.options)};
  CumsumOptions options = scan.options;
  options.cu_seqlens = in[1];
  return {fusekit::cumsum(in[0], scan.dim, options)};
}

Tensors magnitude(Scan scan, const Tensors& in) {
  if (scan.options.scale) scan.options.scale = std::abs(*scan.options.scale);
  return {formula(scan, rising_abs(in[0]))};
}

CumsumOptions read_options(const results::Params& params) {
  CumsumOptions options{
      .reverse = params.flag("reverse"), .exclusive = params.flag("exclusive"), .algorithm = params.text("algorithm")};
  if (params.integer("chunk_size") > 0) options.chunk_size = params.integer("chunk_size");
  if (params.number("scale") != 1) options.scale = params.number("scale");
  if (params.text("out_dtype") != "same") options.out_dtype = parse_dtype(params.text("out_dtype"));
  return options;
}

Problem describe(const config::Case& item, c10::Device /*device*/) {
  // `layout` gives the order of the axes by their letters, with `t` for seq_len.
  const std::string& layout = item.params.text("layout");
  Scan scan{.shape = {}, .dim = static_cast<std::int64_t>(layout.find('t')), .options = read_options(item.params)};
  for (const char letter : layout) {
    constexpr std::array kAxes = {"batch", "heads", "seq_len", "dim"};
    scan.shape.push_back(item.params.integer(kAxes.at(std::string_view("bhtd").find(letter))));
  }
  scan.offsets = random_offsets(item.params.integer("cu_seqlens"), item.params.integer("seq_len"));
  return cumsum_problem(scan, parse_dtype(item.dtype));
}

std::string objection(const config::Case& item) {
  constexpr std::int64_t kMostSequences = 65536;  // the reference takes the sequences one by one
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

Problem cumsum_problem(const Scan& scan, at::ScalarType dtype) {
  const Operand x{.shape = scan.shape, .dtype = dtype, .slice_dim = longest_dim_besides(scan.shape, scan.dim)};
  Operand sums = x.as("the sums");
  sums.dtype = scan.options.out_dtype.value_or(dtype);
  const std::int64_t length = scan.shape.at(scan.dim);
  const double error = arithmetic_error(dtype, static_cast<double>(length));

  const auto rounded = [scan, to = sums.dtype](const Tensors& in) -> Tensors { return {formula(scan, in[0]).to(to)}; };
  Problem problem{
      .inputs = {x.as("x")},
      .outputs = {sums},
      .providers = {{"fused", std::bind_front(fused, scan)}, baseline("torch", rounded, "cumsum in fp32")},
      .reference = [scan](const Tensors& in) -> Tensors { return {formula(scan, in[0])}; },
      .magnitude = std::bind_front(magnitude, scan),
      .tolerance = {.forward = error, .backward = error},
      .longest_sum = static_cast<double>(std::min(length, scan.options.chunk_size.value_or(length))),
      .wants_max_abs_diff = true,
      .backward_bytes = x.bytes() + sums.bytes(),
      .arguments = {{"dim", scan.dim},
                    {"chunk_size", scan.options.chunk_size},
                    {"scale", scan.options.scale},
                    {"out_dtype", scan.options.out_dtype}},
  };
  if (!scan.offsets.empty()) problem.inputs.push_back(offsets_operand(scan.offsets));
  return problem;
}

}  // namespace fusekit::app

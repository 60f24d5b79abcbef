// wkv7 and rwkv7_mix on a GPU: the choice of a path, and from tensors to the recurrent and decode launches.
#include <torch/library.h>

#include <algorithm>
#include <limits>

#include "common/cu_seqlens.h"
#include "common/gpu_call.h"
#include "common/record_path.h"
#include "rwkv7/chunked/path.h"
#include "rwkv7/device_kernels.h"
#include "rwkv7/kernels.h"
#include "rwkv7/mix_formula.h"
#include "rwkv7/recurrent/kernels.h"

namespace fusekit::rwkv7 {
namespace {

/// `tensor` has four dimensions, or is undefined.
Strided strided(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {
      address_of(tensor), dtype_of(tensor), {tensor.stride(0), tensor.stride(1), tensor.stride(2), tensor.stride(3)}};
}

Dense dense_output(const at::Tensor& tensor) {
  return tensor.defined() ? Dense{tensor.data_ptr(), dtype_of(tensor)} : Dense{};
}

Strided strided_parameter(const at::Tensor& parameter, int64_t size) {
  const int64_t head_stride = parameter.dim() == 2 ? parameter.stride(0) : size * parameter.stride(0);
  return {address_of(parameter), dtype_of(parameter), {0, 0, head_stride, parameter.stride(-1)}};
}

/// The kernels take a CTA for each head of each sequence.
unsigned checked_sequences(const Arguments& arguments) {
  const int64_t sequences = arguments.sequence_count.expect_int();
  constexpr int64_t kMost = std::numeric_limits<int>::max();
  arguments.checks().that(sequences * arguments[kR].size(2) <= kMost, "the sequences must have at most ", kMost,
                          " heads in all, got ", sequences * arguments[kR].size(2));
  return static_cast<unsigned>(sequences);
}

/// Calls `launch` with a problem for each group of heads.
template <typename Launch>
void for_each_group(const Arguments& arguments, bool backward, Launch launch) {
  const at::Tensor& r = arguments[kR];
  arguments.checks().that(r.size(3) <= recurrent::kLargestSize, "on a GPU, a head must have at most ",
                          recurrent::kLargestSize, " channels, got ", r.size(3));
  GpuCall call(r);
  recurrent::Problem problem{};
  std::ranges::transform(arguments.inputs, problem.inputs.begin(), strided);
  problem.state = strided(arguments.state);
  problem.all_heads = r.size(2);
  problem.plan = recurrent::make_plan(sequences_of(r, arguments.cu_seqlens), checked_sequences(arguments), r.size(2),
                                      static_cast<int>(r.size(3)), backward, call.device());
  problem.scratch = static_cast<float*>(call.scratch(problem.plan.scratch_floats() * size_of(DType::Float)));
  for (; problem.first_head < problem.all_heads; problem.first_head += problem.plan.heads) {
    problem.plan.heads = std::min(problem.plan.heads, problem.all_heads - problem.first_head);
    launch(problem, call.stream());
  }
}

void recurrent_forward(const Arguments& arguments, const Outputs& outputs) {
  if (arguments.cu_seqlens.defined()) outputs.y.zero_();
  record_path("wkv7_recurrent");
  for_each_group(arguments, /*backward=*/false, [&](const recurrent::Problem& problem, const Stream& stream) {
    recurrent::launch_records(problem, /*dy=*/{}, stream);
    recurrent::launch_forward(problem, dense_output(outputs.y), dense_output(outputs.state), stream);
  });
}

void recurrent_backward(const Arguments& arguments, const Upstream& upstream, const Gradients& gradients) {
  for (const at::Tensor& gradient : gradients.inputs) {
    if (gradient.defined() && arguments.cu_seqlens.defined()) gradient.zero_();
  }
  recurrent::Gradients d{strided(upstream.dstate), {}, dense_output(gradients.state)};
  std::ranges::transform(gradients.inputs, d.inputs.begin(), dense_output);
  record_path("wkv7_recurrent_backward");
  for_each_group(arguments, /*backward=*/true, [&](const recurrent::Problem& problem, const Stream& stream) {
    recurrent::launch_records(problem, strided(upstream.dy), stream);
    recurrent::launch_both_ways(problem, d, stream);
    recurrent::launch_rows(problem, d, stream);
  });
}

constexpr Path kRecurrent{recurrent_forward, recurrent_backward};

bool decodes(const Arguments& arguments) {
  const int64_t size = arguments[kR].size(3);
  return arguments[kR].size(1) == 1 && !arguments.cu_seqlens.defined() && size <= DecodeProblem::kLargestSize &&
         size % DecodeProblem::kSizeMultiple == 0;
}

void decode(const Arguments& arguments, const Outputs& outputs) {
  const at::Tensor& r = arguments[kR];
  const GpuCall call(r);
  const at::Tensor state = dense_and_aligned(arguments.state);
  DecodeProblem problem{.inputs = {},
                        .is_mix = arguments.is_mix(),
                        .eps = static_cast<float>(arguments.eps),
                        .state = state.defined() ? state.const_data_ptr<float>() : nullptr,
                        .last_state = outputs.state.data_ptr<float>(),
                        .y = dense_output(outputs.y),
                        .sequences = checked_sequences(arguments),
                        .heads = static_cast<unsigned>(r.size(2)),
                        .size = static_cast<int>(r.size(3))};
  for (int i = 0; i < std::ssize(arguments.inputs); ++i) {
    problem.inputs.at(i) = i < kKk ? strided(arguments.inputs[i]) : strided_parameter(arguments.inputs[i], r.size(3));
  }
  record_path(arguments.is_mix() ? "rwkv7_mix_decode" : "wkv7_decode");
  launch_decode(problem, call.stream());
}

Path choose_cuda_path(const Arguments& arguments) {
  const Path recurrent = path_around<kRecurrent>(arguments);
  if (decodes(arguments)) return {decode, recurrent.backward};
  return chunked::cuda_path(arguments, recurrent);
}

}  // namespace

TORCH_LIBRARY_IMPL(fusekit, CUDA, library) {
  using Cuda = DeviceKernels<choose_cuda_path>;
  library.impl("wkv7", TORCH_FN(Cuda::Public::wkv7));
  library.impl("rwkv7_mix", TORCH_FN(Cuda::Public::mix));
  library.impl("_rwkv7_forward", TORCH_FN(Cuda::forward));
  library.impl("_rwkv7_backward", TORCH_FN(Cuda::backward));
}

}  // namespace fusekit::rwkv7

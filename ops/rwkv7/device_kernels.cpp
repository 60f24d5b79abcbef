#include "rwkv7/device_kernels.h"

#include "common/cu_seqlens.h"

namespace fusekit::rwkv7 {
namespace {

bool has_work(const Arguments& arguments) {
  // Only the CPU can read the offsets without waiting.
  if (arguments[kR].is_cpu()) read_offsets(arguments.checks(), arguments.cu_seqlens, arguments[kR].size(1));
  return arguments[kR].numel() > 0 && arguments.sequence_count > 0;
}

void copy_or_zero(const at::Tensor& target, const at::Tensor& source) {
  if (target.defined()) source.defined() ? target.copy_(source) : target.zero_();
}

void check_upstream(const Arguments& arguments, const Upstream& upstream) {
  constexpr Checks kChecks("_rwkv7_backward");
  const Argument r{"r", arguments[kR]};
  kChecks.alike({"dy", upstream.dy}, r);
  kChecks.same_device({"saved", upstream.saved}, r);
  kChecks.shape({"saved", upstream.saved}, {saved_bytes(arguments)});
  kChecks.that(upstream.saved.scalar_type() == at::kByte, "saved must be as the forward gave it");
  if (!upstream.dstate.defined()) return;
  const Argument dstate{"dstate", upstream.dstate};
  kChecks.same_device(dstate, r);
  kChecks.that(dstate.tensor.scalar_type() == at::toOpMathType(r.tensor.scalar_type()),
               "dstate must have the dtype of the last state, got ", dtype_name(dstate.tensor.scalar_type()));
  kChecks.shape(dstate, arguments.state_shape());
}

}  // namespace

Outputs run_forward(PathChoice choose, const Arguments& arguments, bool for_backward) {
  Outputs outputs(arguments, for_backward);
  if (outputs.y.is_meta()) return outputs;
  if (has_work(arguments)) {
    choose(arguments).forward(arguments, outputs);
  } else {
    outputs.y.zero_();
    copy_or_zero(outputs.state, arguments.state);
  }
  return outputs;
}

std::vector<at::Tensor> run_backward(PathChoice choose, const Arguments& arguments, const Upstream& upstream,
                                     at::IntArrayRef wanted) {
  check_upstream(arguments, upstream);
  const Gradients gradients(arguments, wanted);
  std::vector<at::Tensor> results;
  for (const int64_t place : wanted) {
    results.push_back(place < std::ssize(gradients.inputs) ? gradients.inputs[place] : gradients.state);
  }
  if (upstream.dy.is_meta()) return results;
  if (has_work(arguments)) {
    choose(arguments).backward(arguments, upstream, gradients);
  } else {
    for (const at::Tensor& gradient : gradients.inputs) copy_or_zero(gradient, {});
    copy_or_zero(gradients.state, upstream.dstate);
  }
  return results;
}

}  // namespace fusekit::rwkv7

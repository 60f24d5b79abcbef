#include <ATen/TensorOperators.h>

#include "activation/activation.h"
#include "common/dispatch.h"
#include "gemm/arguments.h"
#include "gemm/families.h"

namespace fusekit {
namespace {

/// All elements of a product at once, for a family's `apply`.
struct TensorValues {
  const GemmArguments& arguments;
  at::Tensor values;

  void map(const auto& f) { values = f(values); }

  template <int kInput>
  void combine(Input<kInput> /*input*/, const auto& f) {
    if (arguments.inputs[kInput].defined()) values = f(values, widened(arguments.inputs[kInput]));
  }

  template <int kOutput>
  void activate(Output<kOutput> /*output*/) {
    if (arguments.outputs[kOutput].defined()) arguments.outputs[kOutput].copy_(values);
    values = activate_with_aten(arguments.activation, values);
  }
};

}  // namespace

void run_gemm_with_aten(const GemmArguments& arguments) {
  const BelowAutocast guard;
  TensorValues product{arguments, widened(arguments.a).mm(widened(arguments.b))};
  with_portable_family(*arguments.epilogue, [&](auto family) { decltype(family)::apply(product); });
  arguments.out().copy_(product.values);
}

}  // namespace fusekit

#include "rwkv7/arguments.h"

#include <array>

#include "common/cu_seqlens.h"
#include "rwkv7/chunked/path.h"

namespace fusekit::rwkv7 {
namespace {

const char* name_of(const Arguments& arguments, int input) {
  constexpr std::array<const char*, kMixInputs> kNames = {"r",   "w",   "k",   "v",           "a",        "b",
                                                          "k_k", "k_a", "r_k", "norm_weight", "norm_bias"};
  return input == kG && arguments.is_mix() ? "g" : kNames.at(input);
}

}  // namespace

Arguments::Arguments(at::TensorList tensors, const OptionalTensor& first_state, const OptionalTensor& offsets,
                     double epsilon)
    : inputs(tensors),
      state(first_state.value_or(at::Tensor())),
      cu_seqlens(offsets.value_or(at::Tensor())),
      eps(epsilon) {
  const Checks check = checks();
  check.that(is_mix() || inputs.size() == kWkv7Inputs, "inputs must hold ", kWkv7Inputs, " or ", kMixInputs,
             " tensors, got ", inputs.size());
  const Argument r{"r", inputs[kR]};
  check.floating(r);
  check.rank(r, 4);
  const c10::SymInt heads = r.tensor.sym_size(2);
  const c10::SymInt size = r.tensor.sym_size(3);
  for (int i = kW; i < std::ssize(inputs); ++i) {
    const Argument input{name_of(*this, i), inputs[i]};
    check.same_device(input, r);
    i == kW || i >= kKk ? check.same_dtype_or_fp32(input, r) : check.same_dtype(input, r);
    if (i < kKk) {
      check.shape(input, r.tensor.sym_sizes());
    } else {
      input.tensor.dim() == 1 ? check.shape(input, {heads * size}) : check.shape(input, {heads, size});
    }
  }
  check.that(eps >= 0, "eps must be at least 0, got ", eps);
  sequence_count = checked_sequence_count(check, cu_seqlens, r);
  if (!state.defined()) return;
  check.same_device({"state", state}, r);
  check.that(state.scalar_type() == at::kFloat || state.scalar_type() == at::toOpMathType(r.tensor.scalar_type()),
             "state must have dtype fp32, got ", dtype_name(state.scalar_type()));
  check.shape({"state", state}, state_shape());
}

c10::SymDimVector Arguments::state_shape() const {
  const at::Tensor& r = inputs[kR];
  return {sequence_count, r.sym_size(2), r.sym_size(3), r.sym_size(3)};
}

// The recurrent paths save nothing: their backward makes its own checkpoints.
c10::SymInt saved_bytes(const Arguments& arguments) {
  return chunked::suits(arguments) ? chunked::saved_bytes(arguments) : c10::SymInt(0);
}

Outputs::Outputs(const Arguments& arguments, bool for_backward) : y(contiguous_empty_like(arguments[kR])) {
  state = at::empty_symint(arguments.state_shape(), y.options().dtype(at::toOpMathType(y.scalar_type())));
  if (for_backward) saved = at::empty_symint({saved_bytes(arguments)}, y.options().dtype(at::kByte));
}

Gradients::Gradients(const Arguments& arguments, at::IntArrayRef wanted) : inputs(arguments.inputs.size()) {
  const int64_t places = std::ssize(inputs) + (arguments.state.defined() ? 1 : 0);
  for (const int64_t place : wanted) {
    arguments.checks().that(place >= 0 && place < places, "wanted must lie in [0, ", places, "), got ", place);
    if (place < std::ssize(inputs)) {
      inputs[place] = contiguous_empty_like(arguments.inputs[place]);
    } else {
      state = contiguous_empty_like(arguments.state);
    }
  }
}

}  // namespace fusekit::rwkv7

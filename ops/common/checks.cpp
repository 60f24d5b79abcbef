#include "common/checks.h"

#include <ATen/EmptyTensor.h>

#include "common/overlap.h"

namespace fusekit {

std::string_view dtype_name(at::ScalarType dtype) {
  switch (dtype) {
    case at::kBFloat16:
      return "bf16";
    case at::kHalf:
      return "fp16";
    case at::kFloat:
      return "fp32";
    case at::kDouble:
      return "fp64";
    case at::kInt:
      return "int32";
    case at::kLong:
      return "int64";
    default:
      return c10::toString(dtype);
  }
}

void Checks::present(Argument argument) const {
  const at::Tensor& tensor = argument.tensor;
  that(tensor.defined(), argument.name, " must be a tensor, got an undefined one");
  // Tensors that only stand for others, as in tracing, have no memory to check.
  using enum c10::DispatchKey;
  constexpr c10::DispatchKeySet kStandIns({Python, Functionalize, FuncTorchGradWrapper, FuncTorchBatched, ZeroTensor});
  if (tensor.is_meta() || !tensor.has_storage() || tensor.key_set().has_any(kStandIns)) return;
  const std::size_t needed =
      at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize(), tensor.storage_offset());
  that(tensor.storage().nbytes() >= needed, argument.name, " must have its memory, but its storage holds ",
       tensor.storage().nbytes(), " of ", needed, " bytes; it may have been freed, as FSDP does between uses");
}

void Checks::floating(Argument argument) const {
  present(argument);
  const at::ScalarType dtype = argument.tensor.scalar_type();
  const bool on_gpu = argument.tensor.is_cuda();
  that(dtype == at::kBFloat16 || dtype == at::kHalf || dtype == at::kFloat || (dtype == at::kDouble && !on_gpu),
       argument.name, " must have dtype ", on_gpu ? "bf16, fp16 or fp32 on a GPU" : "bf16, fp16, fp32 or fp64",
       ", got ", dtype_name(dtype));
}

void Checks::min_rank(Argument argument, int64_t rank) const {
  that(argument.tensor.dim() >= rank, argument.name, " must have at least ", rank, " dimension(s), got shape ",
       argument.tensor.sym_sizes());
}

void Checks::rank(Argument argument, int64_t rank) const {
  that(argument.tensor.dim() == rank, argument.name, " must have ", rank, " dimension(s), got shape ",
       argument.tensor.sym_sizes());
}

void Checks::shape(Argument argument, c10::SymIntArrayRef expected) const {
  that(argument.tensor.sym_sizes() == expected, argument.name, " must have shape ", expected, ", got ",
       argument.tensor.sym_sizes());
}

void Checks::same_device(Argument argument, Argument model) const {
  present(argument);
  that(argument.tensor.device() == model.tensor.device(), argument.name, " must be on the device of ", model.name, ", ",
       model.tensor.device(), ", got ", argument.tensor.device());
}

void Checks::same_dtype(Argument argument, Argument model) const {
  that(argument.tensor.scalar_type() == model.tensor.scalar_type(), argument.name, " must have the dtype of ",
       model.name, ", ", dtype_name(model.tensor.scalar_type()), ", got ", dtype_name(argument.tensor.scalar_type()));
}

void Checks::same_dtype_or_fp32(Argument argument, Argument model) const {
  const at::ScalarType dtype = argument.tensor.scalar_type();
  that(dtype == model.tensor.scalar_type() || dtype == at::kFloat, argument.name, " must have the dtype of ",
       model.name, ", ", dtype_name(model.tensor.scalar_type()), ", or fp32, got ", dtype_name(dtype));
}

void Checks::residual_stream(Argument stream, Argument x) const {
  same_device(stream, x);
  x.tensor.element_size() == 2 ? same_dtype_or_fp32(stream, x) : same_dtype(stream, x);
}

void Checks::projection(Argument weight, Argument bias, Argument x) const {
  same_device(weight, x);
  same_dtype(weight, x);
  rank(weight, 2);
  that(weight.tensor.sym_size(1) == x.tensor.sym_size(-1), weight.name, "'s last dimension must be ", x.name, "'s, ",
       x.tensor.sym_size(-1), ", got shape ", weight.tensor.sym_sizes());
  if (!bias.tensor.defined()) return;
  same_device(bias, x);
  same_dtype(bias, x);
  shape(bias, {weight.tensor.sym_size(0)});
}

void Checks::alike(Argument argument, Argument model) const {
  same_device(argument, model);
  same_dtype(argument, model);
  shape(argument, model.tensor.sym_sizes());
}

void Checks::writable(Argument argument) const {
  const at::Tensor& tensor = argument.tensor;
  that(!overlaps_itself(tensor), argument.name, " must not overlap itself in memory, as it is written to; got shape ",
       tensor.sizes(), " with strides ", tensor.strides());
  static_cast<void>(tensor.mutable_data_ptr());
}

}  // namespace fusekit

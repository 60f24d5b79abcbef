// The GEMM op on a GPU: allocates the results and gives the operands layouts that the Hopper kernels can take.
#include <torch/library.h>

#include "activation/activation_cuda.h"
#include "common/gpu_call.h"
#include "gemm/gemm_op.h"
#include "gemm/operand_copies.h"
#include "gemm/padding.h"
#include "gemm/run.h"

namespace fusekit {
namespace {

/// The output and, if `kKeepPreactivation`, the pre-activation.
template <bool kKeepPreactivation>
TensorPair run_forward(GemmArguments arguments) {
  GpuCall call(arguments.a);
  at::Tensor& y = arguments.outputs[0];
  at::Tensor& z = arguments.outputs[1];
  y = call.empty({arguments.a.size(0), arguments.b.size(1)}, arguments.a.scalar_type());
  if (kKeepPreactivation) z = call.empty_like(y);
  pad_operands(call, arguments);
  run_lone_gemm(call, arguments);
  return {std::move(y), std::move(z)};
}

at::Tensor forward(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend, std::string_view name,
                   const OptionalTensor& residual, bool one_launch) {
  GemmArguments arguments = forward_arguments(a, b, addend, name, residual);
  arguments.one_launch = one_launch;
  return std::get<0>(run_forward<false>(std::move(arguments)));
}

TensorPair forward_both(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend, std::string_view name) {
  return run_forward<true>(forward_arguments(a, b, addend, name, std::nullopt));
}

template <bool kSumColumns>
TensorTriple backward_all(const at::Tensor& grad, const OptionalTensor& given_a, const OptionalTensor& given_b,
                          std::array<bool, 2> column_major, bool may_copy_b) {
  const auto [da, db] = allocate_gemm_gradients(grad, given_a, given_b, column_major);
  GpuCall call(grad);
  const bool on_hopper = grad.numel() > 0 && hopper_gemm_allowed(dtype_of(grad), call.device());
  const bool tf32 = on_hopper && grad.scalar_type() == at::kFloat;

  // The incoming gradient's layout is not the user's choice: it may be broadcast, or have an odd width.
  at::Tensor dz = grad;
  if (on_hopper && !by_rows(grad) && (tf32 || !by_columns(grad))) dz = copy_by_rows(call, grad);

  at::Tensor a = given_a.value_or(at::Tensor());
  at::Tensor b = given_b.value_or(at::Tensor());
  at::Tensor none;
  pad_for_tma(call, db.defined() && should_pad(call, a.t(), dz) ? a : none,
              may_copy_b && da.defined() && should_pad_b(call, dz, b.t(), da) ? b : none);

  // wgrad sums over the rows of both a and dz, and TF32 needs one of the two to be K-major. The smaller is transposed.
  at::Tensor dz_for_wgrad = tf32 && by_columns(grad) ? grad : dz;
  if (tf32 && db.defined() && db.numel() > 0 && by_rows(a) && !by_columns(a) && !by_columns(dz_for_wgrad)) {
    at::Tensor& smaller = a.size(1) <= dz.size(1) ? a : dz_for_wgrad;
    smaller = copy_by_columns(call, smaller);
  }

  GemmArguments dgrad{dz, da.defined() ? b.t() : b, {da}};
  GemmArguments wgrad{db.defined() ? a.t() : a, dz_for_wgrad, {db}};
  dgrad.one_launch = !may_copy_b && needs_padding(as_matrix(b), dtype_of(grad));
  wgrad.one_launch = !may_copy_b && needs_padding(as_matrix(a), dtype_of(grad));
  std::optional<ActivationPass> summing;
  if (kSumColumns && db.defined() && gemm_sums_columns(call, wgrad)) {
    wgrad.b_column_sums = call.empty({grad.size(1)}, grad.scalar_type());
  } else if (kSumColumns) {
    summing.emplace(call, grad, at::Tensor(), Activation::None, std::array{false, true});
  }

  PdlDependency last = PdlDependency::Waits;
  if (da.defined() && db.defined()) {
    last = run_gemm_pair(call, dgrad, wgrad);
  } else if (da.defined() || db.defined()) {
    last = run_gemm(call, da.defined() ? dgrad : wgrad);
  }
  // The bias's pass comes last, so that the pass runs on the SMs that the GEMMs leave idle, and finds dz in L2.
  if (summing) summing->launch(call, last);
  return {da, db, summing ? summing->sums() : wgrad.b_column_sums};
}

TensorPair backward(const at::Tensor& grad, const OptionalTensor& a, const OptionalTensor& b,
                    std::array<bool, 2> column_major, bool may_copy_b) {
  auto [da, db, sums] = backward_all<false>(grad, a, b, column_major, may_copy_b);
  return {std::move(da), std::move(db)};
}

}  // namespace

TORCH_LIBRARY_IMPL(fusekit, CUDA, library) {
  library.impl("_gemm", TORCH_FN(forward));
  library.impl("_gemm_and_preactivation", TORCH_FN(forward_both));
  library.impl("_gemm_backward", TORCH_FN(backward));
  library.impl("_gemm_and_bias_backward", TORCH_FN(backward_all<true>));
}

}  // namespace fusekit

// The product op on a GPU: allocates the results and gives the operands layouts that the engine can take.
#include <torch/library.h>

#include "activation/activation_cuda.h"
#include "common/gpu_call.h"
#include "common/record_path.h"
#include "gemm/helper_kernels.h"
#include "gemm/multiply.h"
#include "gemm/product.h"

namespace fusekit {
namespace {

using OptionalTensor = std::optional<at::Tensor>;
using TensorPair = std::tuple<at::Tensor, at::Tensor>;
using TensorTriple = std::tuple<at::Tensor, at::Tensor, at::Tensor>;

template <bool kKeepPreactivation>
TensorPair forward_both(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend, std::string_view name) {
  const Activation activation = check_product(Checks("_product"), a, b, addend, name);
  GpuCall call(a);
  const at::Tensor y = call.empty({a.size(0), b.size(1)}, a.scalar_type());
  const at::Tensor z = kKeepPreactivation ? call.empty_like(y) : at::Tensor();
  multiply(call, {a, b, y, addend.value_or(at::Tensor()), z, activation});
  return {y, z};
}

at::Tensor forward(const at::Tensor& a, const at::Tensor& b, const OptionalTensor& addend, std::string_view name) {
  return std::get<0>(forward_both<false>(a, b, addend, name));
}

bool by_rows(const at::Tensor& matrix) { return has_tma_rows(as_matrix(matrix), dtype_of(matrix)); }

bool by_columns(const at::Tensor& matrix) { return has_tma_rows(as_matrix(matrix).transposed(), dtype_of(matrix)); }

/// An empty matrix whose rows are padded to whole vectors.
at::Tensor empty_by_rows(const GpuCall& call, int64_t rows, int64_t columns, const at::Tensor& model) {
  const int64_t pitch = round_up(columns, vector_length(dtype_of(model)));
  return call.empty({rows, pitch}, model.scalar_type()).narrow(1, 0, columns);
}

at::Tensor copy_by_columns(const GpuCall& call, const at::Tensor& matrix) {
  const at::Tensor copy = empty_by_rows(call, matrix.size(1), matrix.size(0), matrix).t();
  record_path("relayout");
  launch_relayout(as_matrix(matrix), as_matrix(copy), call.stream());
  return copy;
}

template <bool kSumColumns>
TensorTriple backward_all(const at::Tensor& grad, const OptionalTensor& given_a, const OptionalTensor& b,
                          std::array<bool, 2> column_major) {
  const auto [da, db] = allocate_product_gradients(grad, given_a, b, column_major);
  GpuCall call(grad);
  const bool on_engine = grad.numel() > 0 && engine_allowed(dtype_of(grad), call.device());
  const bool tf32 = on_engine && grad.scalar_type() == at::kFloat;

  // The incoming gradient's layout is not the user's choice: it may be broadcast, or have an odd width.
  at::Tensor dz = grad;
  if (on_engine && !by_rows(grad) && (tf32 || !by_columns(grad))) {
    dz = empty_by_rows(call, grad.size(0), grad.size(1), grad).copy_(grad);
  }

  // a^T @ dz sums over the rows of both, and TF32 needs one of them laid out along that sum. The smaller is copied.
  at::Tensor a = given_a.value_or(at::Tensor());
  at::Tensor dz_for_db = tf32 && by_columns(grad) ? grad : dz;
  if (tf32 && db.defined() && db.numel() > 0 && by_rows(a) && !by_columns(a) && !by_columns(dz_for_db)) {
    at::Tensor& smaller = a.size(1) <= dz.size(1) ? a : dz_for_db;
    smaller = copy_by_columns(call, smaller);
  }

  Multiplication for_db{db.defined() ? a.t() : a, dz_for_db, db};
  std::optional<ActivationPass> summing;
  if (kSumColumns && db.defined() && engine_sums_columns(call, for_db)) {
    for_db.b_column_sums = call.empty({grad.size(1)}, grad.scalar_type());
  } else if (kSumColumns) {
    summing.emplace(call, grad, at::Tensor(), Activation::None, std::array{false, true});
  }

  Prior last = Prior::Unknown;
  if (da.defined() && db.defined()) {
    last = multiply_both(call, {dz, b.value().t(), da}, for_db);
  } else if (da.defined() || db.defined()) {
    last = multiply(call, da.defined() ? Multiplication{dz, b.value().t(), da} : for_db);
  }
  // Last, so that it runs on the SMs that the products leave idle, and finds the gradient in L2.
  if (summing) summing->launch(call, last);
  return {da, db, summing ? summing->sums() : for_db.b_column_sums};
}

TensorPair backward(const at::Tensor& grad, const OptionalTensor& a, const OptionalTensor& b,
                    std::array<bool, 2> column_major) {
  auto [da, db, sums] = backward_all<false>(grad, a, b, column_major);
  return {std::move(da), std::move(db)};
}

}  // namespace

TORCH_LIBRARY_IMPL(fusekit, CUDA, library) {
  library.impl("_product", TORCH_FN(forward));
  library.impl("_product_and_preactivation", TORCH_FN(forward_both<true>));
  library.impl("_product_backward", TORCH_FN(backward));
  library.impl("_product_and_bias_backward", TORCH_FN(backward_all<true>));
}

}  // namespace fusekit

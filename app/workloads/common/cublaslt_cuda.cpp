// cuBLASLt is column-major, so it computes the transposed product: D^T = B^T A^T + C^T.
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDAStream.h>
#include <c10/util/accumulate.h>
#include <cublasLt.h>

#include <algorithm>
#include <climits>
#include <memory>

#include "activation/formula.h"
#include "workloads/common/cublaslt.h"

namespace fusekit::app {
namespace {

constexpr int kChoices = 3;
constexpr std::int64_t kWorkspaceBytes = std::int64_t{64} << 20;

void check(cublasStatus_t status) {
  TORCH_CHECK(status == CUBLAS_STATUS_SUCCESS, "cuBLASLt: ", cublasLtGetStatusString(status));
}

template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

template <typename Handle, typename... Parameters, typename... Arguments>
Owned<Handle> create(cublasStatus_t (*make)(Handle*, Parameters...), cublasStatus_t (*destroy)(Handle),
                     Arguments... arguments) {
  Handle handle = nullptr;
  check(make(&handle, arguments...));
  return {handle, destroy};
}

cublasLtHandle_t library() {
  static const auto handle = create(cublasLtCreate, cublasLtDestroy);
  return handle.get();
}

Owned<cublasLtMatrixLayout_t> layout(at::ScalarType dtype, std::int64_t rows, std::int64_t columns) {
  const cudaDataType half = dtype == at::kHalf ? CUDA_R_16F : CUDA_R_16BF;
  return create(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, dtype == at::kFloat ? CUDA_R_32F : half, rows,
                columns, rows);
}

/// cuBLASLt's GELU is the tanh form.
bool has_epilogue(Activation activation) {
  return activation == Activation::None || activation == Activation::Relu || activation == Activation::GeluTanh;
}

cublasLtEpilogue_t epilogue(Activation activation, bool bias) {
  if (activation == Activation::Relu) return bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  if (activation == Activation::GeluTanh) return bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

class Matmul {
 public:
  Matmul(const Product& product, Activation activation, bool tf32)
      : activation_(activation), bias_(product.addend && product.addend->shape.size() == 1), shape_(product.a.shape) {
    const at::ScalarType dtype = product.a.dtype;
    const std::int64_t m = c10::multiply_integers(shape_.begin(), shape_.end() - 1);
    const std::int64_t k = shape_.back();
    const std::int64_t n = shape_.back() = product.b.shape.at(product.b_transposed ? 0 : 1);
    a_ = layout(dtype, k, m);
    b_ = product.b_transposed ? layout(dtype, k, n) : layout(dtype, n, k);
    d_ = layout(dtype, n, m);

    const auto compute = tf32 && dtype == at::kFloat ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    operation_ = create(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy, compute, CUDA_R_32F);
    set(CUBLASLT_MATMUL_DESC_TRANSA, product.b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue(activation, bias_));
  }

  /// Empty if cuBLASLt has no kernel for the problem.
  [[nodiscard]] std::vector<cublasLtMatmulHeuristicResult_t> choices() const {
    const auto preference = create(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
    check(cublasLtMatmulPreferenceSetAttribute(preference.get(), CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                               &kWorkspaceBytes, sizeof kWorkspaceBytes));
    std::vector<cublasLtMatmulHeuristicResult_t> found(kChoices);
    int count = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(library(), operation_.get(), b_.get(), a_.get(), d_.get(), d_.get(),
                                       preference.get(), kChoices, found.data(), &count);
    found.resize(status == CUBLAS_STATUS_SUCCESS ? count : 0);
    return found;
  }

  [[nodiscard]] at::Tensor run(const Tensors& in, const cublasLtMatmulAlgo_t& algorithm,
                               const at::Tensor& workspace) const {
    const at::Tensor d = at::empty(shape_, in[0].options());
    const bool matrix_addend = in.size() > (bias_ ? 3 : 2);
    if (bias_) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, in[2].data_ptr());
    const float alpha = 1;
    const float beta = matrix_addend ? 1 : 0;
    check(cublasLtMatmul(library(), operation_.get(), &alpha, in[1].data_ptr(), b_.get(), in[0].data_ptr(), a_.get(),
                         &beta, (matrix_addend ? in.back() : d).data_ptr(), d_.get(), d.data_ptr(), d_.get(),
                         &algorithm, workspace.data_ptr(), workspace.nbytes(), c10::cuda::getCurrentCUDAStream()));
    return has_epilogue(activation_) ? d : formula::activate(d, activation_);
  }

 private:
  template <typename Value>
  void set(cublasLtMatmulDescAttributes_t attribute, Value value) const {
    check(cublasLtMatmulDescSetAttribute(operation_.get(), attribute, static_cast<const void*>(&value), sizeof value));
  }

  Activation activation_;
  bool bias_;
  std::vector<std::int64_t> shape_;  // the result's
  Owned<cublasLtMatrixLayout_t> a_, b_, d_;
  Owned<cublasLtMatmulDesc_t> operation_;
};

}  // namespace

std::vector<Provider> cublaslt_providers(const Product& product, Activation activation, bool tf32) {
  const auto in_range = [](const Operand& operand) { return operand.elements() > 0 && operand.elements() <= INT_MAX; };
  if (!in_range(product.a) || !in_range(product.b)) return {};
  if (product.has_residual && activation != Activation::None) return {};  // cuBLASLt adds C before the activation

  const Matmul matmul(product, activation, tf32);
  const at::Tensor workspace = at::empty({kWorkspaceBytes}, at::device(at::kCUDA).dtype(at::kByte));
  std::vector<Provider> providers;
  for (const cublasLtMatmulHeuristicResult_t& choice : matmul.choices()) {
    providers.push_back({
        .name = "cublaslt",
        .call = [=](const Tensors& in) -> Tensors { return {matmul.run(in, choice.algo, workspace)}; },
        .path = c10::str("heuristic choice ", providers.size(), has_epilogue(activation) ? "" : " + ATen activation"),
        .forward_only = true,
        .role = Role::kBaseline,
    });
  }
  return providers;
}

}  // namespace fusekit::app

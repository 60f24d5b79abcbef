// cuBLASLt is column-major, so it computes the transposed GEMM: out^T = b^T @ a^T + inputs^T.
#include <ATen/cuda/CUDAContextLight.h>
#include <cublasLt.h>

#include <array>
#include <climits>
#include <optional>
#include <utility>

#include "common/gpu_call.h"
#include "gemm/fallback.h"
#include "gemm/settings.h"

namespace fusekit {
namespace {

void check(cublasStatus_t status) {
  TORCH_CHECK(status == CUBLAS_STATUS_SUCCESS, "fusekit: cuBLASLt: ", cublasLtGetStatusString(status));
}

/// The transpose of a matrix, as cuBLASLt sees it.
struct Operand {
  cublasLtMatrixLayoutOpaque_t layout;
  cublasOperation_t operation;
  uint32_t alignment;
};

uint32_t alignment_of(const void* address) {
  constexpr uintptr_t kMost = 256;
  const uintptr_t bits = reinterpret_cast<uintptr_t>(address) | kMost;
  return static_cast<uint32_t>(bits & -bits);
}

/// The elements from row to row, if the rows are contiguous, and apart or broadcast.
std::optional<int64_t> pitch_of(const Matrix& matrix, bool may_broadcast) {
  const int64_t pitch = matrix.rows == 1 ? matrix.columns : matrix.row_stride;
  const bool dense =
      (matrix.column_stride == 1 || matrix.columns == 1) && (pitch >= matrix.columns || (may_broadcast && pitch == 0));
  return dense && std::max(pitch, matrix.rows) <= INT_MAX ? std::optional(pitch) : std::nullopt;
}

std::optional<Operand> as_operand(const Matrix& matrix, DType dtype, bool may_broadcast = false) {
  const bool row_major = pitch_of(matrix, may_broadcast).has_value();
  const Matrix stored = row_major ? matrix : matrix.transposed();
  const std::optional<int64_t> pitch = pitch_of(stored, may_broadcast);
  if (!pitch) return std::nullopt;
  Operand operand{{}, row_major ? CUBLAS_OP_N : CUBLAS_OP_T, alignment_of(matrix.data)};
  const cudaDataType type = dtype == DType::Float ? CUDA_R_32F : dtype == DType::Half ? CUDA_R_16F : CUDA_R_16BF;
  check(cublasLtMatrixLayoutInit(&operand.layout, type, stored.columns, stored.rows, *pitch));
  return operand;
}

}  // namespace

bool run_on_cublaslt(GpuCall& call, const GemmProblem& problem, BiasAs bias_as, const float* alpha_and_beta) {
  const Stream& stream = call.stream();
  const Matrix* source = nullptr;
  for (const Matrix& input : problem.inputs) {
    if (input.data != nullptr && std::exchange(source, &input) != nullptr) return false;
  }
  const bool in_epilogue = bias_as == BiasAs::Epilogue && source == problem.inputs.data();
  const Matrix* const bias = in_epilogue ? std::exchange(source, nullptr) : nullptr;
  const Matrix& out = problem.out();
  auto a = as_operand(problem.a, problem.dtype);
  auto b = as_operand(problem.b, problem.dtype);
  auto c = as_operand(source != nullptr ? *source : out, problem.dtype, /*may_broadcast=*/true);
  auto d = as_operand(out, problem.dtype);
  if (problem.k() == 0 || !a || !b || !c || !d || c->operation != CUBLAS_OP_N) return false;

  cublasLtMatmulDescOpaque_t matmul{};
  const bool tf32 = problem.dtype == DType::Float && tf32_enabled();
  check(cublasLtMatmulDescInit(&matmul, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F));
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    check(cublasLtMatmulDescSetAttribute(&matmul, attribute, static_cast<const void*>(&value), sizeof value));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, b->operation);
  set(CUBLASLT_MATMUL_DESC_TRANSB, a->operation);
  if (bias != nullptr) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias->data);
  }
  if (alpha_and_beta != nullptr) set(CUBLASLT_MATMUL_DESC_POINTER_MODE, CUBLASLT_POINTER_MODE_DEVICE);
  if (sm_carveout() > 0) set(CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, std::max(stream.device.sm_count - sm_carveout(), 1));

  cublasLtMatmulPreferenceOpaque_t preference{};
  check(cublasLtMatmulPreferenceInit(&preference));
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check(cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof value));
  };
  // The workspace sways the heuristic's choice, so this offers as much as ATen does on Hopper.
  constexpr std::size_t kMiB = 1 << 20;
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, bias != nullptr ? kMiB : 32 * kMiB);
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         problem.may_split_k ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE : CUBLASLT_REDUCTION_SCHEME_NONE);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, b->alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, a->alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, c->alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, d->alignment);

  cublasLtHandle_t library = at::cuda::getCurrentCUDABlasLtHandle();
  cublasLtMatmulHeuristicResult_t choice{};
  int found = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(library, &matmul, &b->layout, &a->layout, &c->layout,
                                                               &d->layout, &preference, 1, &choice, &found);
  if (status != CUBLAS_STATUS_SUCCESS || found == 0) return false;
  void* const workspace = choice.workspaceSize > 0 ? call.scratch(static_cast<int64_t>(choice.workspaceSize)) : nullptr;
  const std::array on_host = {1.0F, source != nullptr ? 1.0F : 0.0F};
  const float* const alpha = alpha_and_beta != nullptr ? alpha_and_beta : on_host.data();
  check(cublasLtMatmul(library, &matmul, alpha, problem.b.data, &b->layout, problem.a.data, &a->layout, alpha + 1,
                       source != nullptr ? source->data : out.data, &c->layout, out.data, &d->layout, &choice.algo,
                       workspace, choice.workspaceSize, stream.handle));
  return true;
}

}  // namespace fusekit

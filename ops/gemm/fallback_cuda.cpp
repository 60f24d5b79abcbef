#include "gemm/fallback.h"

#include <ATen/Context.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/mm.h>

#include <algorithm>
#include <bit>

#include "common/gpu_call.h"
#include "gemm/epilogue_kernel.h"

namespace fusekit {
namespace {

/// LibTorch refuses an fp32 output of fp16 operands while fp16 accumulation is allowed. TF32 holds every fp16 number
/// exactly.
at::Tensor for_fp32_output(const at::Tensor& operand) {
  const bool refused = operand.scalar_type() == at::kHalf && at::globalContext().allowFP16AccumulationCuBLAS();
  return refused ? operand.to(at::kFloat) : operand;
}

/// How much of K one call of cuBLAS gets. cuBLAS can sum wrongly if an operand spans 2^31 elements along K.
int64_t k_per_call(const at::Tensor& a, const at::Tensor& b) {
  constexpr int64_t kTooFar = int64_t{1} << 31;
  const int64_t stride = std::max(a.stride(1), b.stride(0));
  return a.size(1) * stride < kTooFar ? a.size(1)
                                      : static_cast<int64_t>(std::bit_floor<uint64_t>(ceil_div(kTooFar / 2, stride)));
}

/// On up to this many fp32 rows, cuBLAS's heuristic is erratic: one call can take 1.7 times as long as another that
/// does the same. So such a product takes the call that eager PyTorch would make.
constexpr int64_t kMostErraticRows = 16;

/// Whether to add input 0 in cuBLASLt's own epilogue, as `at::addmm` does with a bias. Those fp32 kernels are the
/// fastest on an output that is large for its K. On a smaller one they leave SMs idle, and can take twice as long.
bool suits_bias_epilogue(const GemmArguments& arguments, const GemmProblem& problem) {
  constexpr int64_t kFewestOutputsPerK = 512;
  const at::Tensor& input = arguments.inputs[0];
  const bool is_shallow = problem.m() * problem.n() >= kFewestOutputsPerK * problem.k();
  return problem.epilogue->only_adds && input.defined() && input.dim() == 1 &&
         (is_shallow || problem.m() <= kMostErraticRows);
}

bool has_input(const GemmProblem& problem) {
  return std::ranges::any_of(problem.inputs, [](const Matrix& input) { return input.data != nullptr; });
}

/// An fp32 product needs no scratch memory, as the output can hold the accumulators.
void run_in_fp32(GpuCall& call, const GemmArguments& arguments, GemmProblem problem) {
  at::Tensor out = arguments.out();
  if (suits_bias_epilogue(arguments, problem)) {
    at::addmm_out(out, arguments.inputs[0], arguments.a, arguments.b);
    problem.inputs[0] = {};
  } else {
    const bool adds_as_c = has_input(problem) && problem.only_adds() && problem.m() > kMostErraticRows;
    if (adds_as_c && run_on_cublaslt(call, problem)) return;
    at::mm_out(out, arguments.a, arguments.b);
  }
  if (has_input(problem) || !problem.only_adds())
    launch_epilogue({out.data_ptr<float>(), 1, out.stride(0)}, problem, call.stream());
}

/// The GEMM of `count` rows from `first`.
GemmProblem some_rows(GemmProblem problem, int64_t first, int64_t count) {
  const auto narrow = [&](Matrix& matrix) {
    if (matrix.data == nullptr) return;
    matrix.data = static_cast<std::byte*>(matrix.data) + first * matrix.row_stride * size_of(problem.dtype);
    matrix.rows = count;
  };
  problem.a.rows = count;
  std::ranges::for_each(problem.inputs, narrow);
  std::ranges::for_each(problem.outputs, narrow);
  return problem;
}

/// cuBLAS leaves its fp32 accumulators in scratch memory, and the epilogue kernel rounds once.
void run_through_scratch(const GpuCall& call, const GemmArguments& arguments, const GemmProblem& problem) {
  // Blocks of rows keep the accumulators in L2 until the epilogue has read them. Half of the product takes as many
  // bytes as eager PyTorch's temporary, but a smaller block than the least would leave SMs idle.
  constexpr int64_t kLeastBlock = int64_t{4} << 20;
  const int64_t block = std::clamp(problem.m() * problem.n() / 2, kLeastBlock, 2 * kLeastBlock);
  const int64_t block_rows = std::min(problem.m(), round_up(ceil_div(block, problem.n()), 256));
  const at::Tensor scratch = call.empty({block_rows, problem.n()}, at::kFloat);
  const at::Tensor b = for_fp32_output(arguments.b);
  for (int64_t first = 0; first < problem.m(); first += block_rows) {
    const int64_t rows = std::min(block_rows, problem.m() - first);
    const at::Tensor product = scratch.narrow(0, 0, rows);
    multiply_into_fp32(product, arguments.a.narrow(0, first, rows), b);
    launch_epilogue({product.data_ptr<float>(), 1, problem.n()}, some_rows(problem, first, rows), call.stream());
  }
}

}  // namespace

void multiply_into_fp32(at::Tensor out, const at::Tensor& a, const at::Tensor& b, bool accumulates) {
  if (a.size(1) == 0 && !accumulates) out.zero_();
  const int64_t k = k_per_call(a, b);
  for (int64_t first = 0; first < a.size(1); first += k, accumulates = true) {
    const at::Tensor left = for_fp32_output(a.slice(1, first, first + k));
    const at::Tensor right = for_fp32_output(b.slice(0, first, first + k));
    if (left.scalar_type() == at::kFloat) {
      accumulates ? at::addmm_out(out, out, left, right) : at::mm_out(out, left, right);
    } else {
      accumulates ? at::addmm_out(out, out, left, right, at::kFloat) : at::mm_out(out, left, right, at::kFloat);
    }
  }
}

void run_on_cublas(GpuCall& call, const GemmArguments& arguments, BiasAs bias_as) {
  const GemmProblem problem = describe(arguments);
  if (k_per_call(arguments.a, arguments.b) < problem.k()) return run_through_scratch(call, arguments, problem);
  if (problem.dtype == DType::Float && !problem.in_place()) return run_in_fp32(call, arguments, problem);
  if (problem.dtype != DType::Float && problem.only_adds() && run_on_cublaslt(call, problem, bias_as)) return;
  run_through_scratch(call, arguments, problem);
}

}  // namespace fusekit

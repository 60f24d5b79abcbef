#include "gemm/fallback.h"

#include <ATen/Context.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/mm.h>

#include <algorithm>

#include "common/gpu_call.h"
#include "gemm/helper_kernels.h"

namespace fusekit {
namespace {

bool has_epilogue_pass(const GemmArguments& arguments) {
  return arguments.activation != Activation::None || arguments.preactivation.defined();
}

void run_in_fp32(const GpuCall& call, const GemmArguments& arguments) {
  at::Tensor out = arguments.out;
  if (arguments.addend.defined() && !has_epilogue_pass(arguments)) {
    at::addmm_out(out, arguments.addend, arguments.a, arguments.b);
    return;
  }
  at::mm_out(out, arguments.a, arguments.b);
  if (has_epilogue_pass(arguments)) launch_epilogue(out.const_data_ptr<float>(), describe(arguments), call.stream());
}

/// cuBLAS leaves its fp32 accumulators in scratch memory, and the epilogue kernel rounds once.
void run_through_fp32_output(const GpuCall& call, const GemmArguments& arguments) {
  const GemmProblem whole = describe(arguments);
  // Blocks of rows bound the scratch memory, and keep the accumulators in L2 until the epilogue has read them.
  constexpr int64_t kBandElements = int64_t{8} << 20;
  const int64_t band = std::min(whole.m(), round_up(ceil_div(kBandElements, whole.n()), 256));
  const at::Tensor scratch = call.empty({band, whole.n()}, at::kFloat);
  // LibTorch refuses an fp32 output of fp16 operands while fp16 accumulation is allowed. TF32 holds every fp16 number
  // exactly.
  const bool widen = whole.dtype == DType::Half && at::globalContext().allowFP16AccumulationCuBLAS();
  const at::Tensor b = widen ? arguments.b.to(at::kFloat) : arguments.b;
  for (int64_t first = 0; first < whole.m(); first += band) {
    const int64_t rows = std::min(band, whole.m() - first);
    at::Tensor sums = scratch.narrow(0, 0, rows);
    const at::Tensor a = arguments.a.narrow(0, first, rows);
    if (whole.k() == 0) {
      sums.zero_();
    } else {
      widen ? at::mm_out(sums, a.to(at::kFloat), b) : at::mm_out(sums, a, b, at::kFloat);
    }
    GemmProblem part = whole;
    for (Matrix* matrix : {&part.a, &part.out, &part.addend, &part.preactivation}) {
      if (matrix->data != nullptr) {
        matrix->data = static_cast<std::byte*>(matrix->data) + first * matrix->row_stride * size_of(part.dtype);
      }
      matrix->rows = rows;
    }
    launch_epilogue(sums.const_data_ptr<float>(), part, call.stream());
  }
}

}  // namespace

void run_on_cublas(GpuCall& call, const GemmArguments& arguments) {
  if (arguments.out.scalar_type() == at::kFloat) return run_in_fp32(call, arguments);
  if (!has_epilogue_pass(arguments) && run_on_cublaslt(describe(arguments), call.stream())) return;
  run_through_fp32_output(call, arguments);
}

}  // namespace fusekit

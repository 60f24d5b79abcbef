#include "gemm/fallback.h"

#include <ATen/Context.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/mm.h>

#include <algorithm>

#include "common/gpu_call.h"
#include "gemm/helper_kernels.h"

namespace fusekit {
namespace {

bool has_epilogue_pass(const Multiplication& work) {
  return work.activation != Activation::None || work.preactivation.defined();
}

void multiply_in_fp32(const GpuCall& call, const Multiplication& work) {
  at::Tensor out = work.out;
  if (work.addend.defined() && !has_epilogue_pass(work)) {
    at::addmm_out(out, work.addend, work.a, work.b);
    return;
  }
  at::mm_out(out, work.a, work.b);
  if (has_epilogue_pass(work)) launch_epilogue(out.const_data_ptr<float>(), describe(work), call.stream());
}

/// cuBLAS leaves fp32 sums, and the epilogue kernel rounds them.
void multiply_through_fp32_sums(const GpuCall& call, const Multiplication& work) {
  const GemmProblem whole = describe(work);
  // Bands of rows bound the scratch memory, and keep the sums in L2 until the epilogue has read them.
  constexpr int64_t kBandElements = int64_t{8} << 20;
  const int64_t band = std::min(whole.m(), round_up(ceil_div(kBandElements, whole.n()), 256));
  const at::Tensor scratch = call.empty({band, whole.n()}, at::kFloat);
  // LibTorch refuses fp32 sums of fp16 operands while fp16 sums are allowed. TF32 holds every fp16 number exactly.
  const bool widen = whole.dtype == DType::Half && at::globalContext().allowFP16AccumulationCuBLAS();
  const at::Tensor b = widen ? work.b.to(at::kFloat) : work.b;
  for (int64_t first = 0; first < whole.m(); first += band) {
    const int64_t rows = std::min(band, whole.m() - first);
    at::Tensor sums = scratch.narrow(0, 0, rows);
    const at::Tensor a = work.a.narrow(0, first, rows);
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

void multiply_with_cublas(GpuCall& call, const Multiplication& work) {
  if (work.out.scalar_type() == at::kFloat) return multiply_in_fp32(call, work);
  if (!has_epilogue_pass(work) && multiply_with_cublaslt(describe(work), call.stream())) return;
  multiply_through_fp32_sums(call, work);
}

}  // namespace fusekit

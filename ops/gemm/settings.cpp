#include "gemm/settings.h"

#include <ATen/Context.h>
#include <c10/util/env.h>

#include <algorithm>

namespace fusekit {

bool tf32_enabled() {
  static const bool overridden = c10::utils::get_env("NVIDIA_TF32_OVERRIDE") == "0";
  return !overridden && !at::NoTF32Guard::should_disable_tf32() &&
         at::globalContext().float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL) ==
             at::Float32Precision::TF32;
}

bool split_k_allowed(DType dtype) {
  if (dtype == DType::Float) return true;
  const at::Context& context = at::globalContext();
  return (dtype == DType::Half ? context.allowFP16ReductionCuBLAS() : context.allowBF16ReductionCuBLAS()) !=
         at::CuBLASReductionOption::DisallowReducedPrecisionDisallowSplitK;
}

int sm_carveout() { return std::max(at::globalContext()._SMCarveout_EXPERIMENTAL().value_or(0), 0); }

}  // namespace fusekit

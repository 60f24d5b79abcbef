#include "gemm/multiply.h"

#include <ATen/Context.h>
#include <ATen/ops/mm.h>

#include <algorithm>

#include "common/gpu_call.h"
#include "common/record_path.h"
#include "gemm/helper_kernels.h"
#include "gemm/search.h"

namespace fusekit {
namespace {

#ifdef FUSEKIT_WITH_HOPPER
constexpr bool kEngineBuilt = true;
#else
constexpr bool kEngineBuilt = false;
#endif

/// `tensor` has up to two dimensions and broadcasts to `shape`.
Matrix broadcast(const at::Tensor& tensor, const Matrix& shape) {
  if (!tensor.defined()) return {};
  const auto stride = [&](int64_t dim) {
    return tensor.dim() >= -dim && tensor.size(dim) > 1 ? tensor.stride(dim) : 0;
  };
  return {tensor.data_ptr(), shape.rows, shape.columns, stride(-2), stride(-1)};
}

GemmProblem describe(const Multiplication& work) {
  const Matrix out = as_matrix(work.out);
  return {dtype_of(work.a),
          as_matrix(work.a),
          as_matrix(work.b),
          out,
          broadcast(work.addend, out),
          as_matrix(work.preactivation),
          work.activation};
}

/// Nothing if the engine cannot take the work, or there is none.
std::optional<EngineProblem> for_engine(const GpuCall& call, const Multiplication& work) {
  if (!engine_allowed(dtype_of(work.a), call.device())) return std::nullopt;
  GemmProblem problem = work.out.is_contiguous() ? describe(work) : describe(work).transposed();
  if (work.b_column_sums.defined()) problem.a_row_sums = work.b_column_sums.data_ptr();
  const std::optional<GemmLayout> layout = gemm_layout(problem);
  if (!layout) return std::nullopt;
  return EngineProblem{problem, *layout};
}

[[maybe_unused]] GemmPlan plan_alone(const EngineProblem& work, const GemmDevice& device) {
  if (const int forced = forced_gemm_choice(); forced >= 0) {
    if (const auto plan = plan_gemm(work.problem, work.layout, all_gemm_choices()[forced], device)) return *plan;
  }
  return best_gemm_plan(work.problem, work.layout, device);
}

[[maybe_unused]] void record(const GemmPlan& plan) {
  if (!recording_paths()) return;
  record_path(plan.choice.name());
  if (plan.row_sum_sharers > 0) record_path("bias_in_product");
}

/// cuBLAS leaves fp32 sums, so that the result is still rounded once. `work.out` is row-major.
void multiply_with_cublas(GpuCall& call, const Multiplication& work) {
  const GemmProblem whole = describe(work);
  if (whole.dtype == DType::Float) {
    at::Tensor out = work.out;
    at::mm_out(out, work.a, work.b);
    if (!work.addend.defined() && !work.preactivation.defined() && work.activation == Activation::None) return;
    return launch_epilogue(out.const_data_ptr<float>(), whole, call.stream());
  }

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

Matrix as_matrix(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {tensor.data_ptr(), tensor.size(0), tensor.size(1), tensor.stride(0), tensor.stride(1)};
}

bool engine_allowed(DType dtype, const DeviceInfo& device) {
  return kEngineBuilt && device.compute_capability == 90 && forced_gemm_choice() != kFallbackChoice &&
         (dtype != DType::Float || tf32_enabled());
}

bool engine_sums_columns(const GpuCall& call, const Multiplication& work) {
  const std::optional<EngineProblem> engine = for_engine(call, work);
  return engine && !work.out.is_contiguous() && sums_rows(engine->layout, engine->problem.dtype);
}

Prior multiply(GpuCall& call, const Multiplication& work) {
  if (work.out.numel() == 0) return Prior::Unknown;
  if constexpr (kEngineBuilt) {
    if (const std::optional<EngineProblem> engine = for_engine(call, work)) {
      const GemmPlan plan = plan_alone(*engine, gemm_device(call.device()));
      record(plan);
      launch_gemm(engine->problem, plan, Prior::Unknown, call.stream());
      return Prior::IndependentProduct;
    }
  }
  record_path("fallback_cublas");
  multiply_with_cublas(call, work.out.is_contiguous() ? work : Multiplication{work.b.t(), work.a.t(), work.out.t()});
  return Prior::Unknown;
}

Prior multiply_both(GpuCall& call, const Multiplication& one, const Multiplication& other) {
  if constexpr (kEngineBuilt) {
    const std::optional<EngineProblem> first = for_engine(call, one);
    const std::optional<EngineProblem> second = for_engine(call, other);
    if (first && second) {
      const std::array works = {*first, *second};
      const GemmDevice& device = gemm_device(call.device());
      const PairPlan pair = forced_gemm_choice() == kAutomaticChoice
                                ? best_pair_plan(works, device)
                                : PairPlan{{plan_alone(*first, device), plan_alone(*second, device)}};
      for (const GemmPlan& plan : pair.plans) record(plan);
      if (pair.side_by_side) record_path("side_by_side");
      launch_gemm(works.at(pair.first).problem, pair.plans.at(pair.first), Prior::Unknown, call.stream());
      launch_gemm(works.at(1 - pair.first).problem, pair.plans.at(1 - pair.first), Prior::IndependentProduct,
                  call.stream());
      return Prior::IndependentProduct;
    }
  }
  multiply(call, one);
  return multiply(call, other);
}

std::vector<std::string> engine_kernels(const at::Tensor& a, const at::Tensor& b) {
  const GpuCall call(a);
  GemmProblem problem = describe({a, b, {}});
  problem.out = {nullptr, problem.m(), problem.n(), problem.n(), 1};
  const std::optional<GemmLayout> layout = gemm_layout(problem);
  std::vector<std::string> names;
  if (!layout || !engine_allowed(problem.dtype, call.device())) return names;
  if constexpr (kEngineBuilt) {
    for (const GemmChoice& choice : all_gemm_choices()) {
      if (plan_gemm(problem, *layout, choice, gemm_device(call.device()))) names.push_back(choice.name());
    }
  }
  return names;
}

}  // namespace fusekit

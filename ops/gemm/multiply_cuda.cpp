#include "gemm/multiply.h"

#include "common/gpu_call.h"
#include "common/record_path.h"
#include "gemm/fallback.h"
#include "gemm/padding.h"
#include "gemm/search.h"
#include "gemm/settings.h"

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
  return {address_of(tensor), shape.rows, shape.columns, stride(-2), stride(-1)};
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

[[maybe_unused]] GemmDevice available_sms(const GpuCall& call) {
  if constexpr (kEngineBuilt) return gemm_device(call.stream()).without(sm_carveout());
  return {};
}

}  // namespace

Matrix as_matrix(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {address_of(tensor), tensor.size(0), tensor.size(1), tensor.stride(0), tensor.stride(1)};
}

GemmProblem describe(const Multiplication& work) {
  const Matrix out = as_matrix(work.out);
  return {.dtype = dtype_of(work.a),
          .a = as_matrix(work.a),
          .b = as_matrix(work.b),
          .out = out,
          .addend = broadcast(work.addend, out),
          .preactivation = as_matrix(work.preactivation),
          .activation = work.activation,
          .may_split_k = split_k_allowed(dtype_of(work.a))};
}

bool should_pad(const GpuCall& call, const at::Tensor& a, const at::Tensor& b) {
  const GemmProblem problem = describe({a, b, {}});
  // Without split-K a row's bits must not depend on its batch, and so nor may the route.
  const bool always = forced_gemm_choice() >= 0 || !problem.may_split_k;
  return engine_allowed(problem.dtype, call.device()) && padded_elements(problem) > 0 &&
         (always || padding_pays(problem));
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
      const GemmPlan plan = plan_alone(*engine, available_sms(call));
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
      const GemmDevice device = available_sms(call);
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
  if (should_pad(call, a, b)) problem = with_padded_operands(problem);
  problem.out = {nullptr, problem.m(), problem.n(), problem.n(), 1};
  const std::optional<GemmLayout> layout = gemm_layout(problem);
  std::vector<std::string> names;
  if (!layout || !engine_allowed(problem.dtype, call.device())) return names;
  if constexpr (kEngineBuilt) {
    for (const GemmChoice& choice : all_gemm_choices()) {
      if (plan_gemm(problem, *layout, choice, available_sms(call))) names.push_back(choice.name());
    }
  }
  return names;
}

}  // namespace fusekit

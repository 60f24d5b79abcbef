#include "gemm/run.h"

#include <algorithm>

#include "common/gpu_call.h"
#include "common/record_path.h"
#include "gemm/cublas_route.h"
#include "gemm/fallback.h"
#include "gemm/gemv_kernel.h"
#include "gemm/gemv_plan.h"
#include "gemm/operand_copies.h"
#include "gemm/padding.h"
#include "gemm/search.h"
#include "gemm/settings.h"

namespace fusekit {
namespace {

#ifdef FUSEKIT_WITH_HOPPER
constexpr bool kHopperBuilt = true;
#else
constexpr bool kHopperBuilt = false;
#endif

/// `tensor` has up to two dimensions and broadcasts to `[rows, columns]`.
Matrix broadcast(const at::Tensor& tensor, int64_t rows, int64_t columns) {
  if (!tensor.defined()) return {};
  const auto stride = [&](int64_t dim) {
    return tensor.dim() >= -dim && tensor.size(dim) > 1 ? tensor.stride(dim) : 0;
  };
  return {address_of(tensor), rows, columns, stride(-2), stride(-1)};
}

bool is_row_major(const at::Tensor& output) {
  return !output.defined() || output.stride(1) == 1 || output.is_contiguous();
}

/// The GEMM as the Hopper kernels take it, or nothing if the GEMM is empty or must go to cuBLAS.
std::optional<HopperProblem> for_hopper(const GpuCall& call, const GemmArguments& arguments) {
  if (!hopper_gemm_allowed(dtype_of(arguments.a), call.device())) return std::nullopt;
  GemmProblem problem = is_row_major(arguments.out()) ? describe(arguments) : describe(arguments).transposed();
  if (arguments.b_column_sums.defined()) problem.a_row_sums = arguments.b_column_sums.data_ptr();
  const std::optional<GemmLayout> layout = gemm_layout(problem);
  if (!layout) return std::nullopt;
  return HopperProblem{problem, *layout};
}

/// `for_hopper`, for a GEMM that is not one of a pair.
std::optional<HopperProblem> alone_on_hopper(const GpuCall& call, const GemmArguments& arguments) {
  std::optional<HopperProblem> hopper = for_hopper(call, arguments);
  if (hopper) hopper->problem.alone = true;
  return hopper;
}

[[maybe_unused]] GemmPlan plan_alone(const HopperProblem& gemm, const GemmDevice& device) {
  if (const int forced = forced_gemm_choice(); forced >= 0) {
    if (const auto plan = plan_gemm(gemm.problem, gemm.layout, all_gemm_choices()[forced], device)) return *plan;
  }
  return best_gemm_plan(gemm.problem, gemm.layout, device);
}

[[maybe_unused]] void record(const GemmProblem& problem, const GemmPlan& plan) {
  if (!recording_paths()) return;
  record_path(plan.choice.name());
  if (problem.epilogue->hopper_only) record_path(std::string(problem.epilogue->name) + "_epilogue");
  if (plan.layout.uses_cp_async()) record_path("cp_async");
  if (plan.row_sum_ctas > 0) record_path("bias_in_product");
}

/// Returns how the next kernel of the same op may depend on this GEMM.
[[maybe_unused]] PdlDependency launch(GpuCall& call, const GemmProblem& problem, const GemmPlan& plan,
                                      PdlDependency dependency) {
  const int64_t floats = plan.slices > 1 ? plan.slices * workspace_layout(problem, plan).slice_stride : 0;
  void* const workspace = floats > 0 ? call.scratch(floats * size_of(DType::Float)) : nullptr;
  if constexpr (kHopperBuilt) launch_gemm(problem, plan, dependency, call.stream(), static_cast<float*>(workspace));
  return floats > 0 ? PdlDependency::Waits : PdlDependency::OvertakesGemm;
}

[[maybe_unused]] GemmDevice available_sms(const GpuCall& call) {
  if constexpr (kHopperBuilt) return gemm_device(call.stream()).without(sm_carveout());
  return {};
}

void run_fallback(GpuCall& call, const GemmArguments& arguments, BiasAs bias_as) {
  TORCH_INTERNAL_ASSERT(!arguments.epilogue->hopper_only);
  record_path("fallback_cublas");
  run_on_cublas(call,
                is_row_major(arguments.out()) ? arguments
                                              : GemmArguments{arguments.b.t(), arguments.a.t(), {arguments.out().t()}},
                bias_as);
}

/// Runs the GEMM on the matrix-vector kernel if that suits it. Returns whether it did.
bool try_gemv(const GpuCall& call, const GemmArguments& arguments) {
  if (forced_gemm_choice() != kAutomaticChoice || arguments.b_column_sums.defined()) return false;
  const GemmProblem problem = describe(arguments);
  if (!suits_gemv(problem, problem.dtype == DType::Float && tf32_enabled())) return false;
  record_path("gemv");
  launch_gemv(problem, call.stream());
  return true;
}

PdlDependency run_alone(GpuCall& call, const GemmArguments& arguments, [[maybe_unused]] bool may_prefer_cublas) {
  if (arguments.a.size(0) == 0 || arguments.b.size(1) == 0 || try_gemv(call, arguments)) return PdlDependency::Waits;
  if constexpr (kHopperBuilt) {
    if (const std::optional<HopperProblem> hopper = alone_on_hopper(call, arguments)) {
      const GemmPlan plan = plan_alone(*hopper, available_sms(call));
      if (may_prefer_cublas && suits_cublas(hopper->problem, plan)) {
        run_fallback(call, arguments, BiasAs::Epilogue);
        return PdlDependency::Waits;
      }
      record(hopper->problem, plan);
      return launch(call, hopper->problem, plan, PdlDependency::Waits);
    }
  }
  run_fallback(call, arguments, BiasAs::MatrixC);
  return PdlDependency::Waits;
}

}  // namespace

Matrix as_matrix(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {address_of(tensor), tensor.size(0), tensor.size(1), tensor.stride(0), tensor.stride(1)};
}

GemmProblem describe(const GemmArguments& arguments) {
  GemmProblem problem{.dtype = dtype_of(arguments.a),
                      .a = as_matrix(arguments.a),
                      .b = as_matrix(arguments.b),
                      .outputs = {},
                      .inputs = {},
                      .epilogue = arguments.epilogue,
                      .activation = arguments.activation,
                      .may_split_k = split_k_allowed(dtype_of(arguments.a)) && arguments.live_k == nullptr,
                      .one_launch = arguments.one_launch,
                      .accumulates = arguments.accumulates,
                      .live_m = arguments.live_m,
                      .live_k = arguments.live_k,
                      .second_a = as_matrix(arguments.second_a),
                      .second_b = as_matrix(arguments.second_b),
                      .family_arguments = arguments.family_arguments};
  std::ranges::transform(arguments.outputs, problem.outputs.begin(), as_matrix);
  std::ranges::transform(arguments.inputs, problem.inputs.begin(),
                         [&](const at::Tensor& input) { return broadcast(input, problem.m(), problem.b.columns); });
  return problem;
}

bool should_pad(const GpuCall& call, const at::Tensor& a, const at::Tensor& b) {
  const GemmProblem problem = describe({a, b});
  // Without split-K a row's bits must not depend on its batch, so the choice to pad must not depend on the batch
  // either.
  const bool always = forced_gemm_choice() >= 0 || !problem.may_split_k;
  return hopper_gemm_allowed(problem.dtype, call.device()) && padded_elements(problem) > 0 &&
         (always || padding_pays(problem));
}

bool should_pad_b(const GpuCall& call, const at::Tensor& a, const at::Tensor& b, const at::Tensor& out) {
  if (!should_pad(call, a, b)) return false;
  const GemmArguments arguments{a, b, {out}};
  return !reads_b_in_place(describe(arguments)) || !runs_on_hopper(call, arguments);
}

void pad_operands(const GpuCall& call, GemmArguments& arguments) {
  at::Tensor none;
  if (arguments.one_launch) {
    const DType dtype = dtype_of(arguments.a);
    if (!needs_padding(as_matrix(arguments.a), dtype) || !hopper_gemm_allowed(dtype, call.device())) return;
    const GemmProblem problem = describe(arguments);
    if (!gemm_layout(problem) && gemm_layout(with_padded_a(problem))) pad_for_tma(call, arguments.a, none);
  } else if (should_pad(call, arguments.a, arguments.b)) {
    const GemmProblem problem = describe(arguments);
    if (!reads_both_in_place(problem)) pad_for_tma(call, arguments.a, reads_b_in_place(problem) ? none : arguments.b);
  }
}

bool hopper_gemm_allowed(DType dtype, const DeviceInfo& device) {
  return kHopperBuilt && device.compute_capability == 90 && forced_gemm_choice() != kFallbackChoice &&
         (dtype != DType::Float || tf32_enabled());
}

bool runs_on_hopper(const GpuCall& call, const GemmArguments& arguments) {
  return for_hopper(call, arguments).has_value();
}

int gemm_tile_width(const GpuCall& call, const GemmArguments& arguments) {
  return plan_alone(alone_on_hopper(call, arguments).value(), available_sms(call)).choice.tile().n;
}

bool gemm_sums_columns(const GpuCall& call, const GemmArguments& arguments) {
  const std::optional<HopperProblem> hopper = for_hopper(call, arguments);
  return hopper && !is_row_major(arguments.out()) && sums_rows(hopper->layout, hopper->problem.dtype);
}

PdlDependency run_gemm(GpuCall& call, const GemmArguments& arguments) {
  return run_alone(call, arguments, /*may_prefer_cublas=*/false);
}

void run_lone_gemm(GpuCall& call, const GemmArguments& arguments) {
  run_alone(call, arguments, forced_gemm_choice() == kAutomaticChoice && !arguments.one_launch);
}

PdlDependency run_gemm_pair(GpuCall& call, const GemmArguments& one, const GemmArguments& other) {
  if constexpr (kHopperBuilt) {
    const std::optional<HopperProblem> first = for_hopper(call, one);
    const std::optional<HopperProblem> second = for_hopper(call, other);
    if (first && second) {
      const std::array problems = {*first, *second};
      const GemmDevice device = available_sms(call);
      const bool automatic = forced_gemm_choice() == kAutomaticChoice;
      const PairPlan pair = automatic ? best_pair_plan(problems, one.a.numel() * one.a.element_size(), device)
                                      : PairPlan{{plan_alone(*first, device), plan_alone(*second, device)}};
      const auto launch_one = [&](int i, PdlDependency dependency) {
        return launch(call, problems.at(i).problem, pair.plans.at(i), dependency);
      };
      record(first->problem, pair.plans[0]);
      if (automatic && second_suits_cublas(second->problem, pair, device)) {
        launch_one(0, PdlDependency::Waits);
        run_fallback(call, other, BiasAs::MatrixC);
        return PdlDependency::Waits;
      }
      record(second->problem, pair.plans[1]);
      if (pair.side_by_side) record_path("side_by_side");
      return launch_one(1 - pair.first, launch_one(pair.first, PdlDependency::Waits));
    }
  }
  run_gemm(call, one);
  return run_gemm(call, other);
}

std::vector<std::string> hopper_kernels(const at::Tensor& a, const at::Tensor& b) {
  const GpuCall call(a);
  GemmProblem problem = describe({a, b});
  problem.outputs[0] = {nullptr, problem.m(), problem.n(), problem.n(), 1};
  if (should_pad(call, a, b) && !reads_both_in_place(problem))
    problem = reads_b_in_place(problem) ? with_padded_a(problem) : with_padded_operands(problem);
  const std::optional<GemmLayout> layout = gemm_layout(problem);
  std::vector<std::string> names;
  if (!layout || !hopper_gemm_allowed(problem.dtype, call.device())) return names;
  if constexpr (kHopperBuilt) {
    for (const GemmChoice& choice : all_gemm_choices()) {
      if (plan_gemm(problem, *layout, choice, available_sms(call))) names.push_back(choice.name());
    }
  }
  return names;
}

}  // namespace fusekit

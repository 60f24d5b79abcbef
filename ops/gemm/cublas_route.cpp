#include "gemm/cublas_route.h"

#include <algorithm>

#include "common/arithmetic.h"

namespace fusekit {
namespace {

constexpr int64_t kLongK = 1536;
constexpr int64_t kVeryLongK = 4096;  // where cuBLAS starts behind: with an addend, or without a pair's overlap

bool has_bias(const GemmProblem& problem) { return problem.inputs[0].data != nullptr; }
bool has_addend(const GemmProblem& problem) { return problem.inputs[1].data != nullptr; }

/// cuBLAS takes its fast kernels only where each contiguous extent is whole vectors.
bool is_aligned(const GemmProblem& problem, const GemmPlan& plan) {
  const Matrix& bias = problem.inputs[0];
  const int64_t along_a = problem.a.column_stride == 1 ? problem.k() : problem.m();
  const int64_t along_b = problem.b.column_stride == 1 ? problem.n() : problem.k();
  return (along_a | along_b | problem.n()) % vector_length(problem.dtype) == 0 && !plan.layout.uses_cp_async() &&
         (!has_bias(problem) || has_tma_rows({bias.data, 1, problem.n(), 0, bias.column_stride}, problem.dtype)) &&
         (!has_addend(problem) || has_tma_rows(problem.inputs[1], problem.dtype));
}

/// Whether, given a long K, a tile that fits better would make cuBLAS the faster. It would not where DRAM is the limit.
/// Nor would it on a small output, or one that needs split-K, as cuBLAS's heuristic often misses that need.
bool fit_decides(const GemmProblem& problem, const GemmPlan& plan) {
  constexpr int64_t kMostStreamedRows = 128;
  constexpr int64_t kFewestOutputs = int64_t{1} << 20;
  const bool plain = problem.only_adds() && !problem.epilogue->hopper_only &&
                     !(has_bias(problem) && has_addend(problem)) && problem.a_row_sums == nullptr;
  return plain && is_aligned(problem, plan) && problem.dtype != DType::Float && problem.may_split_k &&
         std::min(problem.m(), problem.n()) > kMostStreamedRows && problem.m() * problem.n() >= kFewestOutputs &&
         plan.choice.split == 1;
}

/// The share of the device's waves that the output covers.
double wave_efficiency(const GemmProblem& problem, const GemmPlan& plan, const GemmDevice& device) {
  const Tile& tile = plan.choice.tile();
  const int waves = ceil_div(plan.cluster_tiles_m * plan.cluster_tiles_n, plan.clusters);
  return static_cast<double>(problem.m() * problem.n()) / (1.0 * waves * device.sm_count() * tile.m * tile.n);
}

}  // namespace

bool suits_cublas(const GemmProblem& problem, const GemmPlan& plan) {
  constexpr int64_t kBlock = 256;  // more tiles gain nothing on an output of whole blocks
  return problem.k() >= (has_addend(problem) ? kVeryLongK : kLongK) && fit_decides(problem, plan) &&
         (problem.m() % kBlock != 0 || problem.n() % kBlock != 0);
}

bool second_suits_cublas(const GemmProblem& second, const PairPlan& pair, const GemmDevice& device) {
  constexpr double kLeastEfficiency = 0.9;
  const GemmPlan& plan = pair.plans[1];
  return !pair.side_by_side && plan.slices == 1 && second.k() >= kVeryLongK && fit_decides(second, plan) &&
         wave_efficiency(second, plan, device) < kLeastEfficiency;
}

}  // namespace fusekit

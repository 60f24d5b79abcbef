#include "gemm/plan.h"

#include <algorithm>
#include <limits>

#include "common/arithmetic.h"
#include "gemm/cost_model.h"

namespace fusekit {
namespace {

constexpr int kSharedBytes = 227 * 1024;
constexpr int kMinStages = 4;
constexpr double kMostMulticastGain = 1.3;

AddendKind addend_kind(const GemmProblem& problem, bool tiled_output) {
  if (problem.addend.data == nullptr) return AddendKind::None;
  if (problem.addend.row_stride == 0 || problem.addend.rows == 1) return AddendKind::Bias;
  return tiled_output && has_tma_rows(problem.addend, problem.dtype) ? AddendKind::Tiled : AddendKind::Strided;
}

/// Shares shared memory between the pipeline and the epilogue. The epilogue gets room for two pieces a warp, or for
/// the whole tile if it has an addend to fetch ahead, as far as that leaves enough stages; then it gets what is left.
void divide_shared_memory(const GemmProblem& problem, GemmPlan& plan) {
  const Tile& tile = plan.choice.tile();
  const int pieces = tile.pieces(problem.dtype);
  const int room = kSharedBytes - tile.bookkeeping_bytes();
  const int bytes_per_slot = 4 * tile.consumers() * tile.piece_bytes(problem.dtype);
  const int wanted_slots = plan.layout.addend == AddendKind::Tiled ? pieces : std::min(pieces, 2);

  plan.stages = std::clamp((room - wanted_slots * bytes_per_slot) / tile.stage_bytes(), kMinStages, kMaxStages);
  plan.slots = std::min({(room - plan.stages * tile.stage_bytes()) / bytes_per_slot, pieces, kMaxSlots});
  plan.shared_bytes = plan.stages * tile.stage_bytes() + plan.slots * bytes_per_slot + tile.bookkeeping_bytes();
}

/// The part of a plan that says which block does what. False if the choice cannot compute the product.
bool lay_out_grid(const GemmProblem& problem, const GemmDevice& device, GemmPlan& plan) {
  const GemmChoice& choice = plan.choice;
  const Tile& tile = choice.tile();
  if (tile.feed != plan.layout.feed || !tile.suits(problem.dtype)) return false;
  const auto m = static_cast<int>(plan.layout.swapped ? problem.n() : problem.m());
  const auto n = static_cast<int>(plan.layout.swapped ? problem.m() : problem.n());
  plan.cluster_tiles_m = ceil_div(m, tile.m * choice.cluster_m);
  plan.cluster_tiles_n = ceil_div(n, tile.n * choice.cluster_n);
  plan.k_steps = static_cast<int>(ceil_div(problem.k() * size_of(problem.dtype), kStepBytes));
  // TMA takes longer to fill a line with zeros than to load one, so A's tiles stay inside it where they can. Tiles that
  // overlap store the same bits, unless a split adds their sums in different orders.
  plan.a_rows = plan.layout.a_k_major && choice.cluster_n == 1 ? std::min(m, tile.m) : tile.m;
  const bool may_overlap = plan.layout.a_k_major && choice.split == 1;
  plan.last_tile_m = may_overlap ? std::max(m - tile.m, 0) : std::numeric_limits<int>::max();
  const int tiles = plan.cluster_tiles_m * plan.cluster_tiles_n;
  const int resident = device.resident_clusters.at(choice.cluster());
  plan.clusters = choice.split > 1 ? tiles : std::min(tiles, resident);
  if (choice.split == 1) return resident > 0;

  // A split adds its sums in the pipeline's memory, so such a cluster takes one tile and no more.
  const int inboxes = ceil_div(4 * tile.sharers(), choice.split) * (choice.split - 1);
  const int inbox_bytes = tile.accumulators() * kWarpSize * size_of(DType::Float);
  return choice.split <= plan.k_steps && tiles <= 2 * resident &&
         inboxes * inbox_bytes <= kMinStages * tile.stage_bytes();
}

}  // namespace

std::optional<GemmLayout> gemm_layout(const GemmProblem& problem) {
  constexpr int64_t kMaxOutputs = int64_t{1} << 36;  // keeps the number of tiles within an int
  if (problem.m() == 0 || problem.n() == 0 || problem.k() == 0 || problem.m() > kMaxOutputs / problem.n()) {
    return std::nullopt;
  }
  const auto by_rows = [&](const Matrix& matrix) { return has_tma_rows(matrix, problem.dtype); };
  GemmLayout layout;
  layout.a_k_major = by_rows(problem.a);
  layout.b_k_major = by_rows(problem.b.transposed());
  if ((!layout.a_k_major && !by_rows(problem.a.transposed())) || (!layout.b_k_major && !by_rows(problem.b))) {
    return std::nullopt;
  }
  if (problem.dtype == DType::Float && !(layout.a_k_major && layout.b_k_major)) {
    if (!layout.a_k_major && !layout.b_k_major) return std::nullopt;
    layout.feed = Feed::Registers;
    layout.swapped = layout.a_k_major;
    layout.a_k_major = false;
    layout.b_k_major = true;
  }
  layout.tiled_output = by_rows(problem.out);
  layout.addend = addend_kind(problem, layout.tiled_output);
  return layout;
}

std::optional<GemmPlan> plan_gemm(const GemmProblem& problem, const GemmLayout& layout, const GemmChoice& choice,
                                  const GemmDevice& device) {
  GemmPlan plan{.layout = layout, .choice = choice};
  if (!lay_out_grid(problem, device, plan)) return std::nullopt;
  divide_shared_memory(problem, plan);
  return plan;
}

GemmPlan best_gemm_plan(const GemmProblem& problem, const GemmLayout& layout, const GemmDevice& device) {
  constexpr double kNever = std::numeric_limits<double>::infinity();
  GemmPlan best;
  double least = kNever;
  const auto consider = [&](const GemmChoice& choice) {
    GemmPlan plan{.layout = layout, .choice = choice};
    const double cost = lay_out_grid(problem, device, plan) ? estimate_cycles(problem, plan, device) : kNever;
    if (cost < least) {
      least = cost;
      best = plan;
    }
    return cost;
  };

  // This runs on every call, so the plain tiles come first, and a cluster is tried only where there is hope for it.
  std::array<double, kTiles.size()> plain{};
  for (int tile = 0; tile < std::ssize(kTiles); ++tile) plain.at(tile) = consider({tile});
  for (int tile = static_cast<int>(kTiles.size()) - 1; tile >= 0; --tile) {
    if (plain.at(tile) < kMostMulticastGain * least) {
      consider({.tile_index = tile, .cluster_m = 2});
      consider({.tile_index = tile, .cluster_n = 2});
    }
    if (plain.at(tile) == kNever || !kTiles.at(tile).can_split()) continue;
    for (const int split : kSplits) {
      const GemmChoice choice{.tile_index = tile, .split = split};
      if (least_cycles(best.k_steps, choice) < least) consider(choice);
    }
  }
  divide_shared_memory(problem, best);
  return best;
}

}  // namespace fusekit

#include "gemm/plan.h"

#include <algorithm>
#include <bit>

#include "common/arithmetic.h"

namespace fusekit {
namespace {

constexpr int kBandRows = 2048;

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
  // Where memory is the limit, a deeper pipeline only lets some blocks starve others, and a split waits for its last.
  const int most_stages = plan.choice.split > 1 ? kMaxStages / 2 : kMaxStages;

  plan.stages = std::clamp((room - wanted_slots * bytes_per_slot) / tile.stage_bytes(), kMinStages, most_stages);
  plan.slots = std::min({(room - plan.stages * tile.stage_bytes()) / bytes_per_slot, pieces, kMaxSlots});
  plan.shared_bytes = plan.stages * tile.stage_bytes() + plan.slots * bytes_per_slot + tile.bookkeeping_bytes();
}

/// A split adds its sums in the pipeline's memory, so such a cluster takes one tile and no more. All are launched at
/// once, so a second wave needs the whole GPU: it would take the SMs of a product beside this one.
bool split_suits(const GemmPlan& plan, const GemmDevice& device) {
  const Tile& tile = plan.choice.tile();
  const int split = plan.choice.split;
  const int inboxes = ceil_div(4 * tile.sharers(), split) * (split - 1);
  const int inbox_bytes = (tile.accumulators() + 4) * kWarpSize * size_of(DType::Float);  // with the sums of rows
  const int most_clusters = (device.share < 1 ? 1 : 2) * device.resident_clusters.at(plan.choice.cluster());
  return split <= plan.k_steps && plan.clusters <= most_clusters &&
         inboxes * inbox_bytes <= kMinStages * tile.stage_bytes();
}

/// TMA takes longer to fill a line with zeros than to load one, so the last tiles move back inside the operands, and
/// store the same bits as those that they overlap. A box must start on 16 bytes along the contiguous side, of its
/// operand and of the output. A split keeps a row's bits only if its tile moves by whole warps; see SplitK.
void keep_tiles_inside(GemmPlan& plan, int m, int n, DType dtype) {
  const Tile& tile = plan.choice.tile();
  const GemmLayout& layout = plan.layout;
  const int m_multiple = layout.a_k_major && !layout.swapped ? 1 : vector_length(dtype);
  const int n_multiple = layout.b_k_major && layout.swapped ? 1 : vector_length(dtype);
  plan.a_rows = layout.a_k_major && plan.choice.cluster_n == 1 ? std::min(m, tile.m) : tile.m;
  plan.last_tile_m = round_up(std::max(m - tile.m, 0), plan.choice.split > 1 ? tile.warp_m() : m_multiple);
  plan.last_tile_n = round_up(std::max(n - tile.n, 0), n_multiple);
}

}  // namespace

GemmDevice GemmDevice::without(int sms) const {
  sms = std::min(sms, sm_count() - 1);
  GemmDevice rest{.share = share * (sm_count() - sms) / sm_count()};
  for (int size = 1; size <= kMaxCluster; ++size) {
    rest.resident_clusters.at(size) = std::max(resident_clusters.at(size) - ceil_div(sms, size), 0);
  }
  return rest;
}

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

bool tile_suits(const GemmProblem& problem, const GemmLayout& layout, const Tile& tile) {
  if (tile.feed != layout.feed || !tile.suits(problem.dtype)) return false;
  if (tile.needs_k_major_b() && !layout.with(tile).b_k_major) return false;
  if (!tile.moves_elements() && (!layout.tiled_output || layout.addend == AddendKind::Strided)) return false;
  // A warp sums the rows of one band at most, so a warpgroup's bands need as many tiles to share them.
  const int64_t bands = tile.warpgroup_m() / 64;
  return problem.a_row_sums == nullptr || (tile.sums_rows(problem.dtype) && problem.n() > (bands - 1) * tile.n);
}

std::optional<GemmPlan> plan_grid(const GemmProblem& problem, const GemmLayout& layout, const GemmChoice& choice,
                                  const GemmDevice& device) {
  const Tile& tile = choice.tile();
  const int resident = device.resident_clusters.at(choice.cluster());
  if (resident == 0 || !tile_suits(problem, layout, tile)) return std::nullopt;
  GemmPlan plan{.layout = layout.with(tile), .choice = choice};
  const auto m = static_cast<int>(plan.layout.swapped ? problem.n() : problem.m());
  const auto n = static_cast<int>(plan.layout.swapped ? problem.m() : problem.n());
  plan.cluster_tiles_m = ceil_div(m, tile.m * choice.cluster_m);
  plan.cluster_tiles_n = ceil_div(n, tile.n * choice.cluster_n);
  plan.band_height = std::min(kBandRows / (tile.m * choice.cluster_m), plan.cluster_tiles_m);
  plan.k_steps = static_cast<int>(ceil_div(problem.k() * size_of(problem.dtype), kStepBytes));
  const int tiles = plan.cluster_tiles_m * plan.cluster_tiles_n;
  plan.clusters = choice.split > 1 ? tiles : std::min(tiles, resident);
  if (choice.split > 1 && !(problem.may_split_k && split_suits(plan, device))) return std::nullopt;
  keep_tiles_inside(plan, m, n, problem.dtype);
  return plan;
}

std::optional<GemmPlan> plan_gemm(const GemmProblem& problem, const GemmLayout& layout, const GemmChoice& choice,
                                  const GemmDevice& device) {
  std::optional<GemmPlan> plan = plan_grid(problem, layout, choice, device);
  if (!plan) return plan;
  divide_shared_memory(problem, *plan);
  if (problem.a_row_sums != nullptr) {
    const auto tiles_across = static_cast<unsigned>(ceil_div(problem.n(), choice.tile().n));
    plan->row_sum_sharers = std::min(static_cast<int>(std::bit_floor(tiles_across)), choice.tile().m / 16);
  }
  return plan;
}

}  // namespace fusekit

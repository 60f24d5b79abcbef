#include "gemm/plan.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "common/arithmetic.h"
#include "gemm/tma_store.h"

namespace fusekit {
namespace {

constexpr int kRasterGroupRows = 2048;

InputLoad input_load(const GemmProblem& problem, int index, bool tiled_output) {
  const Matrix& input = problem.inputs.at(index);
  if (input.data == nullptr) return InputLoad::None;
  if (problem.epilogue->is_row(index)) return InputLoad::Row;
  return tiled_output && has_tma_rows(input, problem.epilogue->input_dtype(problem.dtype)) ? InputLoad::Tma
                                                                                           : InputLoad::Elements;
}

/// One epilogue stage for each of a CTA's consumer warps.
int epilogue_stage_bytes(const GemmProblem& problem, const Tile& tile) {
  const EpilogueTraits& family = *problem.epilogue;
  return 4 * tile.consumers() * family.subtiles_per_epilogue_stage() *
         family.output_tile(tile).subtile_bytes(problem.output_dtype());
}

/// Divides shared memory between the mainloop's stages and the epilogue's. The epilogue asks for two
/// subtiles a warp, or for the whole tile if an input is loaded ahead. The mainloop gets the rest but no less than
/// kMinStages, and the epilogue then gets what is left.
void divide_shared_memory(const GemmProblem& problem, GemmPlan& plan) {
  const Tile& tile = plan.choice.tile();
  const EpilogueTraits& family = *problem.epilogue;
  const bool loads = plan.layout.loads(InputLoad::Tma);
  const int subtiles =
      family.output_tile(tile).subtiles(loads ? family.input_dtype(problem.dtype) : problem.output_dtype());
  const int stage_bytes = tile.stage_bytes(plan.layout.realigned);
  const int room = kSharedBytes - tile.bookkeeping_bytes();
  const int bytes_per_epilogue_stage = epilogue_stage_bytes(problem, tile);
  const int wanted_epilogue_stages = loads ? subtiles : std::min(subtiles, 2);
  // Where DRAM is the limit, a deeper pipeline only lets some CTAs starve others, and split-K waits for the slowest
  // CTA.
  int most_stages = plan.k_ways() > 1 ? kMaxStages / 2 : kMaxStages;
  // cp.async's words wait in L1, which has what shared memory leaves.
  constexpr int kBytesBesideL1 = 144 * 1024;
  if (plan.layout.uses_cp_async()) most_stages = std::clamp(kBytesBesideL1 / stage_bytes, kMinStages, most_stages);

  plan.stages =
      std::clamp((room - wanted_epilogue_stages * bytes_per_epilogue_stage) / stage_bytes, kMinStages, most_stages);
  plan.epilogue_stages =
      std::min({(room - plan.stages * stage_bytes) / bytes_per_epilogue_stage, subtiles, kMaxEpilogueStages});
  plan.shared_bytes =
      plan.stages * stage_bytes + plan.epilogue_stages * bytes_per_epilogue_stage + tile.bookkeeping_bytes();
}

/// With one tile's height of rows, as in decoding, a GEMM only streams B, and DRAM would idle from the last load of one
/// kernel to the first load of the next. So such a GEMM prefetches B into L2 while it waits for the kernel before it,
/// and releases the next kernel when its own last load has left. Returns the k-tiles to prefetch, or 0.
int prefetched_k_tiles(const GemmProblem& problem, const GemmPlan& plan) {
  constexpr int kPrefetchedBytes = 32 * 1024;  // for each CTA: what DRAM gives in the time that the gap lasts
  const Tile& tile = plan.choice.tile();
  if (!problem.alone || !tile.can_stream() || problem.m() > tile.m) return 0;
  return std::min(kPrefetchedBytes / (tile.n * kTileKBytes), plan.k_tiles / plan.k_ways());
}

/// Split-K reduces in the mainloop's stages, so a cluster takes one tile and no more. All clusters are launched at
/// once, so a second wave needs the whole GPU: that wave would take the SMs of a kernel beside this GEMM.
bool split_suits(const GemmPlan& plan, const GemmDevice& device) {
  const Tile& tile = plan.choice.tile();
  const int split = plan.choice.split;
  const int reduction_buffers = ceil_div(4 * tile.math_warpgroups(), split) * (split - 1);
  const int reduction_buffer_bytes =
      (tile.accumulators() + 4) * kWarpSize * size_of(DType::Float);  // with room for A's row sums
  const int most_clusters = (device.share < 1 ? 1 : 2) * device.resident_clusters.at(plan.choice.cluster());
  return split <= plan.k_tiles && plan.clusters <= most_clusters &&
         reduction_buffers * reduction_buffer_bytes <= kMinStages * tile.stage_bytes();
}

/// Gives the plan as many slices as run at once. The second kernel loads the epilogue's inputs, and cannot sum A's
/// rows.
bool split_through_workspace(const GemmProblem& problem, GemmPlan& plan, int resident_clusters) {
  plan.slices = std::min({resident_clusters / (plan.cluster_tiles_m * plan.cluster_tiles_n), plan.k_tiles, kMaxSlices});
  plan.layout.inputs = {};
  return problem.may_split_k && !problem.one_launch && problem.a_row_sums == nullptr &&
         !problem.epilogue->hopper_only && plan.slices > 1;
}

/// Moves the last tiles back inside the operands; see tile_map.h. A TMA box must start on 16 bytes along the contiguous
/// side, of its operand and of the output. Split-K keeps a row's bits only if the tile moves by whole warps; see
/// SplitK.
void keep_tiles_inside(const GemmProblem& problem, GemmPlan& plan, int m, int n) {
  const DType dtype = problem.dtype;
  const Tile& tile = plan.choice.tile();
  const GemmLayout& layout = plan.layout;
  const int of_rows = (layout.swapped ? layout.b_k_major : layout.a_k_major) ? 1 : vector_length(dtype);
  const int of_columns = vector_length(dtype) * problem.epilogue->products_side_by_side();
  const int m_multiple = layout.swapped ? of_columns : of_rows;
  const int n_multiple = layout.swapped ? of_rows : of_columns;
  plan.last_tile_m = round_up(std::max(m - tile.m, 0), plan.choice.split > 1 ? tile.warp_m() : m_multiple);
  plan.last_tile_n = round_up(std::max(n - tile.n, 0), n_multiple);
}

/// An elementwise epilogue with a single stage waits for each subtile's inputs in turn. Only a long mainloop hides
/// that.
bool hides_input_latency(const GemmProblem& problem, const Tile& tile) {
  constexpr int kLeastKTiles = 24;
  const int room = kSharedBytes - tile.bookkeeping_bytes() - kMinStages * tile.stage_bytes();
  return room >= 2 * epilogue_stage_bytes(problem, tile) ||
         problem.k() * size_of(problem.dtype) >= int64_t{kLeastKTiles} * kTileKBytes;
}

/// cp.async fills whole 128-byte lines, so an MN-major b must come in swizzle atoms of that width.
bool cp_async_suits(const GemmProblem& problem, const GemmLayout& layout, const Tile& tile) {
  if (!problem.epilogue->can_cp_async(problem.dtype)) return false;
  if (layout.a_by_cp_async) return tile.can_cp_async_both();
  return tile.can_cp_async_b() && (layout.b_k_major || tile.b_extent() * size_of(problem.dtype) % kTileKBytes == 0);
}

enum class Major { Neither, K, MN };

/// How a loader that `fetches` a matrix by rows can take `operand`, which is `[M or N, K]`, and a second one alike.
Major major_of(const Matrix& operand, const Matrix& second, const auto& fetches) {
  const auto both = [&](const Matrix& one, const Matrix& other) {
    return fetches(one) && (other.rows == 0 || fetches(other));
  };
  if (both(operand, second)) return Major::K;
  return both(operand.transposed(), second.transposed()) ? Major::MN : Major::Neither;
}

/// The operands' part of the layout. They come by TMA if they can, or else b alone by cp.async, or else both.
std::optional<GemmLayout> operand_layout(const GemmProblem& problem) {
  const bool side_by_side = problem.epilogue->products == Products::SideBySide;
  const auto majors = [&](const auto& fetches_a, const auto& fetches_b) -> std::optional<GemmLayout> {
    const Major a = major_of(problem.a, problem.second_a, fetches_a);
    const Major b = major_of(problem.b.transposed(), problem.second_b.transposed(), fetches_b);
    if (a == Major::Neither || b == Major::Neither || (side_by_side && b == Major::MN)) return std::nullopt;
    return GemmLayout{.a_k_major = a == Major::K, .b_k_major = b == Major::K};
  };
  const auto by_tma = [&](const Matrix& matrix) { return has_tma_rows(matrix, problem.dtype); };
  const auto in_words = [&](const Matrix& matrix) { return has_word_rows(matrix, problem.dtype); };

  std::optional<GemmLayout> layout = majors(by_tma, by_tma);
  if (layout) return layout;
  if (!side_by_side) layout = majors(by_tma, in_words);
  const bool both = !layout;
  if (!layout) layout = majors(in_words, in_words);
  const bool realigned = !layout;
  if (!layout) layout = majors(has_contiguous_rows, has_contiguous_rows);
  if (!layout) return layout;
  layout->a_by_cp_async = both;
  layout->b_by_cp_async = true;
  layout->realigned = realigned;
  return layout;
}

/// cp.async nears TMA's pace with b alone, and an output that TMA stores. In other layouts, few rows still gain, as
/// cuBLAS then has only its kernels for older GPUs. Its matrix-vector kernels do beat realigned loads.
bool cp_async_beats_cublas(const GemmProblem& problem, const GemmLayout& layout) {
  constexpr int64_t kMostVectors = 4;
  if (!layout.a_by_cp_async && layout.tiled_output) return true;
  return problem.m() <= kFewRows && problem.k() > kShortK && (!layout.realigned || problem.m() > kMostVectors);
}

}  // namespace

GemmDevice GemmDevice::without(int sms) const {
  sms = std::min(sms, sm_count() - 1);
  GemmDevice rest{.share = share * (sm_count() - sms) / sm_count(), .costs = costs};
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
  const std::optional<GemmLayout> operands = operand_layout(problem);
  if (!operands || (problem.epilogue->hopper_only && problem.dtype == DType::Float)) return std::nullopt;
  GemmLayout layout = *operands;
  if (problem.dtype == DType::Float && !(layout.a_k_major && layout.b_k_major)) {
    if (!layout.a_k_major && !layout.b_k_major) return std::nullopt;
    layout.mma_mode = MmaMode::RS;
    layout.swapped = layout.a_k_major;
    layout.a_k_major = false;
    layout.b_k_major = true;
  }
  layout.tiled_output = std::ranges::all_of(problem.outputs, [&](const Matrix& output) {
    return output.rows == 0 || takes_tma_stores(output, problem.output_dtype());
  });
  if (layout.uses_cp_async() && !problem.one_launch && !cp_async_beats_cublas(problem, layout)) return std::nullopt;
  for (int i = 0; i < kMaxEpilogueInputs; ++i) layout.inputs.at(i) = input_load(problem, i, layout.tiled_output);
  for (int tile = 0; tile < std::ssize(kTiles); ++tile) {
    if (tile_suits(problem, layout, tile)) return layout;
  }
  return std::nullopt;
}

bool tile_suits(const GemmProblem& problem, const GemmLayout& layout, int index) {
  const Tile& tile = kTiles.at(index);
  if (!problem.epilogue->tiles.has(index) || tile.mma_mode != layout.mma_mode || !tile.suits(problem.dtype))
    return false;
  if (problem.needs_one_owner() && tile.subtiles_overlap(problem.output_dtype())) return false;
  if (problem.epilogue->elementwise && !hides_input_latency(problem, tile)) return false;
  if (layout.b_by_cp_async && !cp_async_suits(problem, layout, tile)) return false;
  if (tile.needs_k_major_b() && !layout.with(tile).b_k_major) return false;
  if (!problem.epilogue->moves_elements(tile) && (!layout.tiled_output || layout.loads(InputLoad::Elements)))
    return false;
  // A warp sums the rows of one MMA-M iteration at most, so each of a warpgroup's iterations needs a CTA along N.
  const int64_t iterations = tile.warpgroup_m() / 64;
  return problem.a_row_sums == nullptr || (problem.epilogue->reduction == Reduction::RowSumsOfA &&
                                           tile.sums_rows(problem.dtype) && problem.n() > (iterations - 1) * tile.n);
}

std::optional<GemmPlan> plan_grid(const GemmProblem& problem, const GemmLayout& layout, const GemmChoice& choice,
                                  const GemmDevice& device) {
  const Tile& tile = choice.tile();
  if (device.resident_clusters.at(choice.cluster()) == 0 || !tile_suits(problem, layout, choice.tile_index))
    return std::nullopt;
  GemmPlan plan{.layout = layout.with(tile), .choice = choice};
  if ((plan.layout.a_by_cp_async && choice.cluster_n > 1) || (plan.layout.b_by_cp_async && choice.cluster_m > 1)) {
    return std::nullopt;
  }
  const auto m = static_cast<int>(plan.layout.swapped ? problem.n() : problem.m());
  const auto n = static_cast<int>(plan.layout.swapped ? problem.m() : problem.n());
  plan.cluster_tiles_m = ceil_div(m, tile.m * choice.cluster_m);
  plan.cluster_tiles_n = ceil_div(n, tile.n * choice.cluster_n);
  plan.raster_group_m = std::min(kRasterGroupRows / (tile.m * choice.cluster_m), plan.cluster_tiles_m);
  plan.k_tiles = static_cast<int>(ceil_div(problem.a.columns * size_of(problem.dtype), kTileKBytes)) *
                 problem.epilogue->products_summed();
  const int resident = device.resident_clusters.at(choice.cluster());
  const int tiles = plan.cluster_tiles_m * plan.cluster_tiles_n;
  plan.clusters = choice.split > 1 ? tiles : std::min(tiles, resident);
  if (choice.split > 1 && !(problem.may_split_k && split_suits(plan, device))) return std::nullopt;
  if (choice.workspace && !split_through_workspace(problem, plan, resident)) return std::nullopt;
  plan.a_rows = plan.layout.a_k_major && choice.cluster_n == 1 ? std::min(m, tile.m) : tile.m;
  plan.last_tile_m = plan.last_tile_n = std::numeric_limits<int>::max();
  if (!problem.needs_one_owner()) keep_tiles_inside(problem, plan, m, n);
  return plan;
}

Partials workspace_layout(const GemmProblem& problem, const GemmPlan& plan) {
  constexpr int kSectorFloats = 8;
  const int64_t pitch = round_up(problem.n(), kSectorFloats);
  return {nullptr, plan.slices, pitch, problem.m() * pitch};
}

std::optional<GemmPlan> plan_gemm(const GemmProblem& problem, const GemmLayout& layout, const GemmChoice& choice,
                                  const GemmDevice& device) {
  std::optional<GemmPlan> plan = plan_grid(problem, layout, choice, device);
  if (!plan) return plan;
  divide_shared_memory(problem, *plan);
  plan->prefetched_k_tiles = prefetched_k_tiles(problem, *plan);
  if (problem.a_row_sums != nullptr) {
    const auto tiles_across = static_cast<unsigned>(ceil_div(problem.n(), choice.tile().n));
    plan->row_sum_ctas = std::min(static_cast<int>(std::bit_floor(tiles_across)), choice.tile().m / 16);
  }
  return plan;
}

}  // namespace fusekit

// A CTA's time is its waves of tiles, each a mainloop and an epilogue. A k-tile of the mainloop is bound by the tensor
// cores, by what one SM can take in, or by what L2 can give to all SMs. cost_constants.h has the fitted constants.
#include "gemm/cost_model.h"

#include <algorithm>
#include <cmath>

#include "common/arithmetic.h"

namespace fusekit {

const CostConstants kH100Costs;

namespace {

constexpr int kMostDecodedRows = 64;

/// Like max(a, b), but a near tie costs more, as the units then hold each other up.
double bottleneck(double a, double b, double contention) {
  const double larger = std::max(a, b);
  const double ratio = std::min(a, b) / larger;
  return larger * (1 + contention * ratio * ratio * ratio);
}

/// The cycles of one k-tile in the tensor cores' arithmetic or in their reads of shared memory. `busy` is the share of
/// the SMs that have work.
double mma_cycles(const CostConstants& c, const Tile& tile, double busy) {
  const bool rs = tile.mma_mode == MmaMode::RS;
  const bool lone = rs && tile.math_warpgroups() == 1;
  double arithmetic = tile.m * tile.n / 32.0 * (1 + c.power_limit * busy);
  if (rs) arithmetic *= lone ? c.lone_rs_mma : c.rs_mma;
  if (!rs && tile.m == 256) arithmetic *= c.tall_tile;
  return std::max({arithmetic, c.line_to_tensor_cores * tile.m / 64 * (64 + tile.n), c.shortest_k_tile}) +
         (lone ? c.lone_reads : 0);
}

/// A CTA's share of the kernel's A or B.
struct OperandTile {
  Matrix matrix;  ///< `[M or N, K]`
  DType dtype;
  bool k_major;
  int extent;  ///< along M or N, and so the lines of a k-tile
  int multicast_width;

  [[nodiscard]] bool has_pitch_in(int bytes) const {
    return (k_major ? matrix.row_stride : matrix.column_stride) * size_of(dtype) % bytes == 0;
  }
};

OperandTile a_tile(const GemmProblem& problem, const GemmPlan& plan) {
  return {plan.layout.swapped ? problem.b.transposed() : problem.a, problem.dtype, plan.layout.a_k_major, plan.a_rows,
          plan.choice.cluster_n};
}

OperandTile b_tile(const GemmProblem& problem, const GemmPlan& plan) {
  return {plan.layout.swapped ? problem.a : problem.b.transposed(), problem.dtype, plan.layout.b_k_major,
          plan.choice.tile().n, plan.choice.cluster_m};
}

/// TMA's work, in plain lines, to request the CTA's part of one k-tile.
double requests(const CostConstants& c, const OperandTile& tile) {
  constexpr int kSectorBytes = 32;
  double factor = tile.has_pitch_in(kTileKBytes) ? 1 : c.across_lines;
  if (!tile.has_pitch_in(kSectorBytes)) factor = c.across_sectors;
  if (!tile.k_major && tile.matrix.rows < tile.extent) factor = c.past_the_edge;
  if (!tile.k_major && tile.extent * size_of(tile.dtype) % kTileKBytes != 0) factor *= c.narrow_atom;
  return tile.extent * factor / tile.multicast_width;
}

/// The cycles for warps to copy their operands' lines of one k-tile. The fit has no samples of such products, so these
/// constants were measured by themselves.
double cp_async_cycles(const GemmPlan& plan) {
  constexpr double kLineOfThreeWarps = 8;
  constexpr double kLineOfFourWarps = 5;
  constexpr double kRealignedLine = 8;
  const GemmLayout& layout = plan.layout;
  const Tile& tile = plan.choice.tile();
  if (!layout.a_by_cp_async || !layout.b_by_cp_async) return kLineOfThreeWarps * tile.b_extent();
  return (layout.realigned ? kRealignedLine : kLineOfFourWarps) * (tile.m + tile.n);
}

/// The cycles for a CTA to request its part of one k-tile, and to take in the whole k-tile.
double intake_cycles(const CostConstants& c, const GemmProblem& problem, const GemmPlan& plan) {
  if (plan.layout.uses_cp_async()) return cp_async_cycles(plan);
  const OperandTile a = a_tile(problem, plan);
  const OperandTile b = b_tile(problem, plan);
  const double lines =
      (a.extent + b.extent) * (plan.choice.multicast_size() == kMaxCluster ? c.widest_multicast_line : 1);
  return c.line_into_sm * std::max(lines, requests(c, a) + requests(c, b));
}

/// The cycles for L2 to serve one k-tile to a CTA while every SM loads. A GPC merges its CTAs' requests for the same
/// line unless they are multicast, and holds a random few of the tiles in flight.
double l2_cycles(const GemmProblem& problem, const GemmPlan& plan, const GemmDevice& device) {
  const CostConstants& c = *device.costs;
  const GemmChoice& choice = plan.choice;
  const double in_flight = std::min(plan.clusters, device.resident_clusters.at(choice.cluster()));
  const double columns = std::clamp<double>(in_flight / plan.raster_group_m, 1, plan.cluster_tiles_n);
  const double in_gpc = c.ctas_per_gpc * in_flight / device.sm_count() * device.share;
  const double same_gpc = std::max(in_gpc - 1, 0.0) / std::max(in_flight - 1, 1.0);  // the chance, for two clusters
  const auto cycles = [&](const OperandTile& tile, double readers) {
    const double line = tile.multicast_width > 1 ? (c.requested_line + c.distinct_line) / tile.multicast_width
                                                 : c.requested_line + c.distinct_line / (1 + same_gpc * (readers - 1));
    const bool straddles = !plan.layout.uses_cp_async() && !tile.has_pitch_in(kTileKBytes);
    return tile.extent * line * (straddles ? c.straddling_l2_line : 1);
  };
  return (cycles(a_tile(problem, plan), columns) + cycles(b_tile(problem, plan), in_flight / columns)) *
         (plan.k_ways() > 1 ? c.split_line : 1);
}

double k_tile_cycles(const GemmProblem& problem, const GemmPlan& plan, const GemmDevice& device, double busy) {
  const CostConstants& c = *device.costs;
  const double shortest = problem.a_row_sums != nullptr ? c.shortest_summing_k_tile : 0;
  const double mma = mma_cycles(c, plan.choice.tile(), busy) * (plan.choice.cluster_n > 1 ? 1 + c.multicast_a : 1);
  // Idle SMs relieve L2 less than in proportion; the root fits the samples.
  const double l2 = std::sqrt(busy) * l2_cycles(problem, plan, device);
  const double load = bottleneck(intake_cycles(c, problem, plan), l2, c.load_contention);
  return bottleneck(std::max(mma, shortest), load, c.contention) + problem.epilogue->cycles_per_k_tile;
}

/// The bytes that the epilogue stores for each accumulator. Adding to memory counts twice. A call without outputs
/// is planned like a call with one, so that both give the same bits.
double stored_bytes(const GemmProblem& problem) {
  const auto outputs = std::ranges::count_if(problem.outputs, [](const Matrix& output) { return output.rows > 0; });
  return static_cast<double>(std::max<int64_t>(outputs, 1) + (problem.accumulates ? 1 : 0)) *
         size_of(problem.output_dtype()) / problem.epilogue->products_side_by_side();
}

/// What the epilogue loads by TMA for each accumulator, in elements of the operands' size.
int loaded_elements(const GemmProblem& problem, const GemmLayout& layout) {
  return static_cast<int>(std::ranges::count(layout.inputs, InputLoad::Tma)) * (problem.epilogue->fp32_inputs ? 2 : 1);
}

double activation_cycles(const CostConstants& c, const GemmProblem& problem) {
  const Activation activation = problem.activation;
  const bool smooth =
      activation == Activation::Gelu || activation == Activation::GeluTanh || activation == Activation::Silu;
  return smooth ? c.smooth_activation / problem.epilogue->products_side_by_side() : 0;
}

double epilogue_cycles(const CostConstants& c, const GemmProblem& problem, const GemmLayout& layout, const Tile& tile) {
  double value = c.store_byte * stored_bytes(problem) * tile.math_warpgroups();
  if (tile.n % 64 != 0) value *= c.narrow_subtile;
  value += problem.epilogue->cycles_per_value + activation_cycles(c, problem);
  const bool in_store_groups = tile.store_warps() > 1;
  value += c.input_value * loaded_elements(problem, layout) * (in_store_groups ? c.store_group_input : 1);
  if (in_store_groups) value *= c.store_group_value;
  return c.epilogue + value * tile.accumulators();
}

/// The cycles from a CTA's first load to the start of its last epilogue.
double work_cycles(const CostConstants& c, const GemmChoice& choice, int waves, double mainloop, double epilogue) {
  const double per_tile = mainloop + epilogue;
  if (choice.tile().schedule != Schedule::PingPong || choice.split > 1) return (waves - 1) * per_tile + mainloop;
  // The samples have too few products where the second warpgroup gets no tile, so this was measured by itself.
  constexpr double kLoneWarpgroup = 1.06;
  if (waves == 1 && choice.tile().mma_mode == MmaMode::SS) return kLoneWarpgroup * mainloop;
  const int earlier_tiles = (waves - 1) / 2;  // of the warpgroup that has the last tile
  return std::max(waves * mainloop + (waves - 1) * std::min(c.unhidden_epilogue * epilogue, c.most_hold_up * mainloop),
                  (waves - 2 * earlier_tiles) * mainloop + earlier_tiles * per_tile * c.crowded_epilogues);
}

/// A smooth activation's long code must be fetched unless the same kernel has just run, so the code's first use counts
/// twice. Only cooperative tiles are charged, as ping-pong can hide the wait.
double fetch_cycles(const CostConstants& c, const GemmProblem& problem, const Tile& tile, int waves) {
  if (waves == 1 || tile.schedule != Schedule::Cooperative) return 0;
  return activation_cycles(c, problem) * tile.accumulators();
}

double dram_cycles(const GemmProblem& problem, const GemmLayout& layout, const GemmDevice& device) {
  const int64_t loaded =
      (problem.m() + problem.n()) * problem.k() + problem.m() * problem.n() * loaded_elements(problem, layout);
  const double bytes = static_cast<double>(loaded) * size_of(problem.dtype) +
                       static_cast<double>(problem.m() * problem.n()) * stored_bytes(problem);
  const double own_bytes = bytes - static_cast<double>(device.common_bytes) / 2;
  return device.costs->line_of_dram / kTileKBytes * own_bytes / device.share;
}

/// Whether the product decodes with a row-major 16-bit weight. The fit's samples do not stream their weights, so the
/// constants for this were measured by themselves. A column-major weight gains little, and can lose much.
bool decodes_by_rows(const GemmProblem& problem, const GemmLayout& layout) {
  return problem.alone && problem.m() <= kMostDecodedRows && problem.b.column_stride == 1 &&
         problem.dtype != DType::Float && !layout.uses_cp_async();
}

struct Pace {
  double mainloop;  ///< a factor on its cycles
  double memory_contention;
};

/// A tile that streams its weight keeps up with DRAM on fewer SMs than the fitted constants allow.
Pace pace_of(const CostConstants& c, const GemmProblem& problem, const GemmLayout& layout, const Tile& tile) {
  constexpr Pace kStreaming{0.7, 0.25};
  return decodes_by_rows(problem, layout) && tile.can_stream() ? kStreaming : Pace{1, c.memory_contention};
}

/// In decoding, the next kernel starts and prefetches early only on the SMs that this one leaves idle.
double crowding_cycles(const GemmProblem& problem, const GemmPlan& plan, const GemmDevice& device) {
  constexpr double kLateStart = 1200;
  const int ctas = plan.clusters * plan.choice.cluster() * plan.slices;
  return decodes_by_rows(problem, plan.layout) && 2 * ctas > device.sm_count() ? kLateStart : 0;
}

double split_cycles(const CostConstants& c, const Tile& tile, int split) {
  if (split == 1) return 0;
  return c.split +
         (c.send_value * tile.math_warpgroups() / split + c.receive_value) * (split - 1) * tile.accumulators();
}

/// What takes the epilogue's place when K is split through a workspace.
double workspace_cycles(const CostConstants& c, const GemmProblem& problem, const GemmPlan& plan) {
  const Tile& tile = plan.choice.tile();
  const double lines =
      static_cast<double>(problem.m() * problem.n() * plan.slices) * size_of(DType::Float) / kTileKBytes;
  // A preference, and no fitted cost: in decoding a cluster is about as fast as a workspace, and saves a launch.
  const double launches = problem.m() <= kMostDecodedRows ? 2 : 1;
  return launches * c.workspace + c.partial_value * tile.accumulators() * tile.math_warpgroups() +
         c.partial_line * lines + c.partial_round * ceil_div(plan.slices - 1, kSlicesInFlight);
}

}  // namespace

CyclesBound::CyclesBound(const GemmProblem& problem, const GemmLayout& layout, const Tile& tile,
                         const GemmDevice& device)
    : costs_(device.costs),
      tile_(&tile),
      dram_(dram_cycles(problem, layout, device)),
      epilogue_(epilogue_cycles(*costs_, problem, layout, tile)) {
  const CostConstants& c = *costs_;
  const auto m = static_cast<int>(layout.swapped ? problem.n() : problem.m());
  const auto n = static_cast<int>(layout.swapped ? problem.m() : problem.n());
  const double k_tiles = static_cast<double>(problem.k()) * size_of(problem.dtype) / kTileKBytes;
  tiles_per_sm_ = 1.0 * ceil_div(m, tile.m) * ceil_div(n, tile.n) / device.sm_count();
  const double idle = mma_cycles(c, tile, 0);
  const Pace pace = pace_of(c, problem, layout, tile);
  mainloop_ = pace.mainloop * k_tiles * bottleneck(idle, c.line_into_sm * (std::min(m, tile.m) + tile.n), c.contention);
  slowdown_ = pace.mainloop * k_tiles * (mma_cycles(c, tile, 1) - idle);
  contention_ = pace.memory_contention;
}

double CyclesBound::of_split(int split) const {
  const double waves = std::ceil(tiles_per_sm_ * split);
  const double between = tile_->schedule == Schedule::PingPong ? 0 : (waves - 1) * epilogue_;
  const double work = waves * mainloop_ / split + between + (tiles_per_sm_ >= 1 ? tiles_per_sm_ * slowdown_ : 0);
  return bottleneck(work, dram_, contention_) + epilogue_ + split_cycles(*costs_, *tile_, split) * waves;
}

double CyclesBound::of_workspace() const {
  return bottleneck(tiles_per_sm_ * mainloop_, dram_, contention_) + costs_->workspace + costs_->partial_round +
         costs_->partial_value * tile_->accumulators() * tile_->math_warpgroups();
}

double estimate_cycles(const GemmProblem& problem, const GemmPlan& plan, const GemmDevice& device) {
  const CostConstants& c = *device.costs;
  const GemmChoice& choice = plan.choice;
  const int tiles = plan.cluster_tiles_m * plan.cluster_tiles_n;
  const int waves = ceil_div(tiles, device.resident_clusters.at(choice.cluster()));
  const double busy = 1.0 * tiles * choice.cluster() * plan.slices / (1.0 * waves * device.sm_count());
  const Pace pace = pace_of(c, problem, plan.layout, choice.tile());
  const double mainloop =
      pace.mainloop * ceil_div(plan.k_tiles, plan.k_ways()) * k_tile_cycles(problem, plan, device, busy);
  const double epilogue =
      choice.workspace ? workspace_cycles(c, problem, plan) : epilogue_cycles(c, problem, plan.layout, choice.tile());
  const double work = work_cycles(c, choice, waves, mainloop, epilogue);
  return (choice.multicasts() ? c.multicast_start : 0) +
         (choice.multicast_size() == kMaxCluster ? c.widest_multicast_start : 0) +
         bottleneck(work, dram_cycles(problem, plan.layout, device), pace.memory_contention) + epilogue +
         fetch_cycles(c, problem, choice.tile(), waves) + split_cycles(c, choice.tile(), choice.split) * waves +
         crowding_cycles(problem, plan, device);
}

}  // namespace fusekit

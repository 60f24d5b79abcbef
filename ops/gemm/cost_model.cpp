// A CTA's time is its waves of tiles, each a mainloop and an epilogue. A k-tile of the mainloop is bound by the
// tensor cores, by what one SM can take in, or by what L2 can give to all. The constants are fitted to the times of
// the choices on an H100.
#include "gemm/cost_model.h"

#include <algorithm>
#include <cmath>

#include "common/arithmetic.h"

namespace fusekit {
namespace {

// Cycles for one 128-byte line.
constexpr double kLineIntoSm = 1.15;
constexpr double kLineToTensorCores = 1.16;
constexpr double kRequestedLine = 0.844;  // from L2, with every SM loading
constexpr double kDistinctLine = 3.17;    // on top, if no other CTA shares the request
constexpr double kLineOfDram = 0.08;
// Factors on those.
constexpr double kNarrowAtom = 2.35;   // lines that are fetched in halves
constexpr double kPastTheEdge = 3.69;  // lines that end in zeros
constexpr double kAcrossLines = 1.67;  // lines that straddle two of the cache's
constexpr double kAcrossSectors = 3.34;
constexpr double kSplitLine = 1.24;  // from L2, where a cluster's CTAs read different k-tiles
// Cycles of a k-tile, however small the tile.
constexpr double kShortestKTile = 233;
constexpr double kShortestSummingKTile = 539;  // with A's row sums
// The tensor cores' time.
constexpr double kPowerLimit = 0.209;  // the share on top, as the clock falls with every SM multiplying
constexpr double kTallTile = 1.02;     // with 256 rows from shared memory
constexpr double kRsMma = 1.05;
constexpr double kLoneRsMma = 0.806;  // with no second warpgroup to cover the reads,
constexpr double kLoneReads = 264;    // which then add these cycles
// What a tie between two units adds; see `bottleneck`.
constexpr double kContention = 0.145;
constexpr double kLoadContention = 0.504;
constexpr double kMemoryContention = 0.299;
constexpr double kCtasPerGpc = 14.8;
// Cycles of the epilogue: for a tile, and for each of a thread's sums.
constexpr double kEpilogue = 615;
constexpr double kStoreByte = 4.46;
constexpr double kNarrowSubtile = 1.11;  // a factor, for subtiles of half the size
constexpr double kSmoothActivation = 27.3;
constexpr double kAddendValue = 6.21;
constexpr double kStoreGroupValue = 1.2;  // a factor on all of those, where warps wait for each other
// Ping-pong.
constexpr double kUnhiddenEpilogue = 0.348;  // the share by which an epilogue holds up the other's mainloop,
constexpr double kMostHoldUp = 0.091;        // up to this share of the loop
constexpr double kCrowdedEpilogues = 1.47;   // a factor, where the epilogues overlap each other
// Cycles of a cluster: to start a multicast group, and to add up a split.
constexpr double kMulticastStart = 327;
constexpr double kSplit = 422;
constexpr double kSendValue = 12.6;
constexpr double kReceiveValue = 7.56;
// A factor for a multicast group that shares A over several waves, which is slower than the rest predicts when it
// starts cold.
constexpr double kMulticastOfA = 1.01;
// And one for the narrowest tiles that swap, which lose where the rest predicts only a small gain.
constexpr double kNarrowSwap = 1.03;

/// Like the larger of the two, but a near tie costs more, as the units then hold each other up.
double bottleneck(double a, double b, double contention) {
  const double larger = std::max(a, b);
  const double ratio = std::min(a, b) / larger;
  return larger * (1 + contention * ratio * ratio * ratio);
}

/// Of one k-tile, by the tensor cores' arithmetic or by their reads of shared memory. `busy` is the share of the SMs
/// that have work.
double mma_cycles(const Tile& tile, double busy) {
  const bool from_registers = tile.mma_mode == MmaMode::RS;
  const bool lone = from_registers && tile.math_warpgroups() == 1;
  double arithmetic = tile.m * tile.n / 32.0 * (1 + kPowerLimit * busy);
  if (from_registers) arithmetic *= lone ? kLoneRsMma : kRsMma;
  if (!from_registers && tile.m == 256) arithmetic *= kTallTile;
  return std::max({arithmetic, kLineToTensorCores * tile.m / 64 * (64 + tile.n), kShortestKTile}) +
         (lone ? kLoneReads : 0);
}

/// TMA's work, in plain lines, to ask for one k-tile's tile of `operand`, which is `[M or N, K]`.
double requests(const Matrix& operand, bool k_major, DType dtype, int extent) {
  constexpr int kSectorBytes = 32;
  const int64_t pitch = (k_major ? operand.row_stride : operand.column_stride) * size_of(dtype);
  double factor = pitch % kTileKBytes == 0 ? 1 : kAcrossLines;
  if (pitch % kSectorBytes != 0) factor = kAcrossSectors;
  if (!k_major && operand.rows < extent) factor = kPastTheEdge;
  return extent * factor * (!k_major && extent * size_of(dtype) % kTileKBytes != 0 ? kNarrowAtom : 1);
}

/// Of one k-tile, for a CTA to ask for its part of the tiles and to take in the whole.
double intake_cycles(const GemmProblem& problem, const GemmPlan& plan) {
  const GemmLayout& layout = plan.layout;
  const int n = plan.choice.tile().n;
  const double a =
      requests(layout.swapped ? problem.b.transposed() : problem.a, layout.a_k_major, problem.dtype, plan.a_rows);
  const double b = requests(layout.swapped ? problem.a : problem.b.transposed(), layout.b_k_major, problem.dtype, n);
  return kLineIntoSm * std::max<double>(plan.a_rows + n, a / plan.choice.cluster_n + b / plan.choice.cluster_m);
}

/// Of one k-tile, for L2 to serve a CTA while every SM loads. The requests of one GPC for the same line are merged,
/// unless they are multicast, and a GPC holds a random few of the tiles in flight.
double l2_cycles(const GemmPlan& plan, const GemmDevice& device) {
  const GemmChoice& choice = plan.choice;
  const double in_flight = std::min(plan.clusters, device.resident_clusters.at(choice.cluster()));
  const double columns = std::clamp<double>(in_flight / plan.raster_group_m, 1, plan.cluster_tiles_n);
  const double in_gpc = kCtasPerGpc * in_flight / device.sm_count() * device.share;
  const double together = std::max(in_gpc - 1, 0.0) / std::max(in_flight - 1, 1.0);  // the chance, for two clusters
  const auto cycles = [&](int lines, int multicast_size, double readers) {
    return multicast_size > 1 ? lines * (kRequestedLine + kDistinctLine) / multicast_size
                              : lines * (kRequestedLine + kDistinctLine / (1 + together * (readers - 1)));
  };
  return (cycles(plan.a_rows, choice.cluster_n, columns) +
          cycles(choice.tile().n, choice.cluster_m, in_flight / columns)) *
         (choice.split > 1 ? kSplitLine : 1);
}

double k_tile_cycles(const GemmProblem& problem, const GemmPlan& plan, const GemmDevice& device, double busy) {
  const double shortest = problem.a_row_sums != nullptr ? kShortestSummingKTile : 0;
  const double load = bottleneck(intake_cycles(problem, plan), busy * l2_cycles(plan, device), kLoadContention);
  return bottleneck(std::max(mma_cycles(plan.choice.tile(), busy), shortest), load, kContention);
}

int outputs(const GemmProblem& problem) { return problem.preactivation.data != nullptr ? 2 : 1; }

double activation_cycles(Activation activation) {
  const bool smooth =
      activation == Activation::Gelu || activation == Activation::GeluTanh || activation == Activation::Silu;
  return smooth ? kSmoothActivation : 0;
}

double epilogue_cycles(const GemmProblem& problem, const GemmLayout& layout, const Tile& tile) {
  double value = kStoreByte * size_of(problem.dtype) * outputs(problem) * tile.math_warpgroups();
  if (tile.n % 64 != 0) value *= kNarrowSubtile;
  value += activation_cycles(problem.activation);
  if (layout.addend == AddendKind::Tiled) value += kAddendValue;
  if (tile.store_warps() > 1) value *= kStoreGroupValue;
  return kEpilogue + value * tile.accumulators();
}

/// From a CTA's first load to the start of its last epilogue.
double work_cycles(const GemmChoice& choice, int waves, double mainloop, double epilogue) {
  const double per_tile = mainloop + epilogue;
  if (choice.tile().schedule != Schedule::PingPong || choice.split > 1) return (waves - 1) * per_tile + mainloop;
  const int earlier_tiles = (waves - 1) / 2;  // of the warpgroup that has the last tile
  return std::max(waves * mainloop + (waves - 1) * std::min(kUnhiddenEpilogue * epilogue, kMostHoldUp * mainloop),
                  (waves - 2 * earlier_tiles) * mainloop + earlier_tiles * per_tile * kCrowdedEpilogues);
}

/// A smooth activation's long code must be fetched unless the same kernel has just run, so its first use counts twice.
/// This is charged to two warpgroups that share their tiles, where ping-pong could hide the wait.
double fetch_cycles(const GemmProblem& problem, const Tile& tile, int waves) {
  if (waves == 1 || tile.schedule != Schedule::Cooperative) return 0;
  return activation_cycles(problem.activation) * tile.accumulators();
}

double dram_cycles(const GemmProblem& problem, const GemmLayout& layout, const GemmDevice& device) {
  const int like_output = outputs(problem) + (layout.addend == AddendKind::Tiled ? 1 : 0);
  const int64_t elements = (problem.m() + problem.n()) * problem.k() + problem.m() * problem.n() * like_output;
  return kLineOfDram / kTileKBytes * static_cast<double>(elements) * size_of(problem.dtype) / device.share;
}

double split_cycles(const Tile& tile, int split) {
  if (split == 1) return 0;
  return kSplit + (kSendValue * tile.math_warpgroups() / split + kReceiveValue) * (split - 1) * tile.accumulators();
}

}  // namespace

CyclesBound::CyclesBound(const GemmProblem& problem, const GemmLayout& layout, const Tile& tile,
                         const GemmDevice& device)
    : tile_(&tile), dram_(dram_cycles(problem, layout, device)), epilogue_(epilogue_cycles(problem, layout, tile)) {
  const auto m = static_cast<int>(layout.swapped ? problem.n() : problem.m());
  const auto n = static_cast<int>(layout.swapped ? problem.m() : problem.n());
  const double k_tiles = static_cast<double>(problem.k()) * size_of(problem.dtype) / kTileKBytes;
  tiles_per_sm_ = 1.0 * ceil_div(m, tile.m) * ceil_div(n, tile.n) / device.sm_count();
  const double idle = mma_cycles(tile, 0);
  mainloop_ = k_tiles * bottleneck(idle, kLineIntoSm * (std::min(m, tile.m) + tile.n), kContention);
  slowdown_ = k_tiles * (mma_cycles(tile, 1) - idle);
}

double CyclesBound::of_split(int split) const {
  const double waves = std::ceil(tiles_per_sm_ * split);
  const double between = tile_->schedule == Schedule::PingPong ? 0 : (waves - 1) * epilogue_;
  const double work = waves * mainloop_ / split + between + (tiles_per_sm_ >= 1 ? tiles_per_sm_ * slowdown_ : 0);
  return bottleneck(work, dram_, kMemoryContention) + epilogue_ + split_cycles(*tile_, split) * waves;
}

double estimate_cycles(const GemmProblem& problem, const GemmPlan& plan, const GemmDevice& device) {
  const GemmChoice& choice = plan.choice;
  const int tiles = plan.cluster_tiles_m * plan.cluster_tiles_n;
  const int waves = ceil_div(tiles, device.resident_clusters.at(choice.cluster()));
  const double busy = 1.0 * tiles * choice.cluster() / (1.0 * waves * device.sm_count());
  const double mainloop = ceil_div(plan.k_tiles, choice.split) * k_tile_cycles(problem, plan, device, busy);
  const double epilogue = epilogue_cycles(problem, plan.layout, choice.tile());
  const double work = work_cycles(choice, waves, mainloop, epilogue);
  const double cycles = (choice.multicasts() ? kMulticastStart : 0) +
                        bottleneck(work, dram_cycles(problem, plan.layout, device), kMemoryContention) + epilogue +
                        fetch_cycles(problem, choice.tile(), waves) + split_cycles(choice.tile(), choice.split) * waves;
  return cycles * (waves > 1 && choice.cluster_n > 1 ? kMulticastOfA : 1) *
         (choice.tile().swaps && choice.tile().n <= 96 ? kNarrowSwap : 1);
}

}  // namespace fusekit

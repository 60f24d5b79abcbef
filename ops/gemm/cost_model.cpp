// A block's time is its waves of tiles, each a main loop and an epilogue. A step of the main loop is bound by the
// tensor cores, by what one SM can take in, or by what L2 can give to all. The constants are fitted to the times of
// every choice on an H100.
#include "gemm/cost_model.h"

#include <algorithm>
#include <cmath>

#include "common/arithmetic.h"

namespace fusekit {
namespace {

// Cycles for one 128-byte line of an operand.
constexpr double kLineIntoSm = 1.21;
constexpr double kLineToTensorCores = 1.13;
constexpr double kRequestedLine = 0.273;  // from L2, with every SM loading
constexpr double kDistinctLine = 3.66;    // on top, if no other block of the GPC asks for it
constexpr double kFirstLine = 7.52;       // of the first step, which nothing hides
constexpr double kLineFromDram = 0.0636;
constexpr double kShortestStep = 187;  // a round of the main loop, however small the tile
// Factors on those, and on the tensor cores' time.
constexpr double kNarrowSlab = 1.51;   // lines that are fetched in halves
constexpr double kPastTheEdge = 1.31;  // lines that are only filled with zeros
constexpr double kOddPitch = 1.63;     // lines that straddle two of the cache's
constexpr double kSplitLine = 1.18;    // from L2, where a cluster's blocks share none
constexpr double kRegisterFeed = 0.93;
constexpr double kLoneRegisterFeed = 1.19;  // with no second warpgroup to cover the reads
// What a tie between two units adds; see `bottleneck`.
constexpr double kContention = 0.125;
constexpr double kLoadContention = 0.632;
constexpr double kMemoryContention = 0.158;
constexpr double kBlocksPerGpc = 16;
// Cycles of the epilogue: for a tile, and for each of a thread's sums.
constexpr double kEpilogue = 564;
constexpr double kStoreValue = 3.11;
constexpr double kSmoothActivation = 15.1;
constexpr double kAddendValue = 5.77;
constexpr double kCrowdedStore = 0.879;  // with every SM storing
constexpr double kLoneEpilogue = 1.4;    // a factor, with no second warpgroup to fill the stalls
// Cycles of a cluster: to start it, and to add up a split.
constexpr double kClusterStart = 364;
constexpr double kSplit = 413;
constexpr double kSendValue = 10.6;
constexpr double kReceiveValue = 3.66;

/// Like the larger of the two, but a near tie costs more, as the units then hold each other up.
double bottleneck(double a, double b, double contention) {
  const double larger = std::max(a, b);
  const double ratio = std::min(a, b) / larger;
  return larger * (1 + contention * ratio * ratio * ratio);
}

/// What one step's tile of `operand`, which is `[M or N, K]`, costs to load, in plain lines. The tiles reach as far as
/// row `end`, and the block with the last of them holds up the launch in one of its `waves`.
double lines(const Matrix& operand, bool k_major, DType dtype, int extent, int64_t end, int waves) {
  const auto overhang = static_cast<double>(std::clamp<int64_t>(end - operand.rows, 0, extent));
  const double zeros = operand.rows > extent ? overhang / waves : overhang;
  const bool narrow = !k_major && extent * size_of(dtype) % kStepBytes != 0;
  const bool odd = (k_major ? operand.row_stride : operand.column_stride) * size_of(dtype) % kStepBytes != 0;
  return (extent + (kPastTheEdge - 1) * zeros) * (narrow ? kNarrowSlab : 1) * (odd ? kOddPitch : 1);
}

/// Of one step, by the tensor cores' arithmetic or by their reads of shared memory.
double multiply_cycles(const Tile& tile) {
  double arithmetic = tile.m * tile.n / 32.0;
  if (tile.feed == Feed::Registers) arithmetic *= tile.sharers() > 1 ? kRegisterFeed : kLoneRegisterFeed;
  return std::max({arithmetic, kLineToTensorCores * tile.m / 64 * (64 + tile.n), kShortestStep});
}

/// `busy` is the share of the SMs that have work.
double step_cycles(const GemmProblem& problem, const GemmPlan& plan, int waves, double busy) {
  const GemmLayout& layout = plan.layout;
  const GemmChoice& choice = plan.choice;
  const Tile& tile = choice.tile();
  const int64_t last_m = std::min(plan.last_tile_m, (plan.cluster_tiles_m * choice.cluster_m - 1) * tile.m);
  const int64_t end_n = int64_t{plan.cluster_tiles_n} * choice.cluster_n * tile.n;
  const double a = lines(layout.swapped ? problem.b.transposed() : problem.a, layout.a_k_major, problem.dtype,
                         plan.a_rows, last_m + plan.a_rows, waves);
  const double b =
      lines(layout.swapped ? problem.a : problem.b.transposed(), layout.b_k_major, problem.dtype, tile.n, end_n, waves);
  // The blocks of one GPC lie down a column of tiles, and their requests for the same line are merged.
  const double neighbours = kBlocksPerGpc / choice.cluster();
  const double down = std::min<double>(neighbours, plan.cluster_tiles_m);
  const double requested = a / choice.cluster_n + b / choice.cluster_m;
  const double distinct = a / choice.cluster_n * down / neighbours + b / choice.cluster_m / down;
  const double from_l2 = (kRequestedLine * requested + kDistinctLine * distinct) * (choice.split > 1 ? kSplitLine : 1);
  const double load = bottleneck(kLineIntoSm * (a + b), busy * from_l2, kLoadContention);
  return bottleneck(multiply_cycles(tile), load, kContention);
}

double epilogue_cycles(const GemmProblem& problem, const GemmPlan& plan, double busy) {
  const Tile& tile = plan.choice.tile();
  const Activation activation = problem.activation;
  const int bytes = size_of(problem.dtype) * (problem.preactivation.data != nullptr ? 2 : 1);
  double value = bytes / 2.0 * (kStoreValue + kCrowdedStore * busy / plan.choice.split);
  if (activation == Activation::Gelu || activation == Activation::GeluTanh || activation == Activation::Silu) {
    value += kSmoothActivation;
  }
  if (plan.layout.addend == AddendKind::Tiled) value += kAddendValue;
  return kEpilogue + value * tile.accumulators() * (tile.sharers() > 1 ? tile.sharers() : kLoneEpilogue);
}

double cluster_cycles(const GemmChoice& choice) {
  if (choice.split == 1) return choice.multicasts() ? kClusterStart : 0;
  const int senders = choice.split - 1;
  const double value = kSendValue * choice.tile().sharers() * senders / choice.split + kReceiveValue * senders;
  return kSplit + value * choice.tile().accumulators();
}

}  // namespace

double least_cycles(int k_steps, const GemmChoice& choice) {
  return k_steps * multiply_cycles(choice.tile()) / choice.split + cluster_cycles(choice);
}

double estimate_cycles(const GemmProblem& problem, const GemmPlan& plan, const GemmDevice& device) {
  const GemmChoice& choice = plan.choice;
  const int tiles = plan.cluster_tiles_m * plan.cluster_tiles_n;
  const int waves = ceil_div(tiles, device.resident_clusters.at(choice.cluster()));
  const double busy = 1.0 * tiles * choice.cluster() / (1.0 * waves * device.sm_count());
  const double main_loop = ceil_div(plan.k_steps, choice.split) * step_cycles(problem, plan, waves, busy);
  const double epilogue = epilogue_cycles(problem, plan, busy);

  // What lies between a block's first load and its last epilogue, and so overlaps with reading memory.
  const bool hides_epilogue = choice.tile().schedule == Schedule::PingPong && choice.split == 1;
  const double tile_period = hides_epilogue ? std::max(main_loop, (main_loop + epilogue) / 2) : main_loop + epilogue;
  const double work = (waves - 1) * tile_period + main_loop;
  const double memory = kLineFromDram * plan.k_steps * static_cast<double>(problem.m() + problem.n());
  const double start = kFirstLine * busy * (plan.a_rows + choice.tile().n);
  return start + bottleneck(work, memory, kMemoryContention) + epilogue +
         cluster_cycles(choice) * (choice.split > 1 ? waves : 1);
}

}  // namespace fusekit

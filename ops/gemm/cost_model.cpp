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
constexpr double kLineIntoSm = 1.55;
constexpr double kLineFromL2 = 3.02;  // with every SM loading
constexpr double kLineFromDram = 0.0595;
// Factors on the above, and on the tensor cores' time.
constexpr double kNarrowSlab = 1.55;   // lines that are fetched in halves
constexpr double kPastTheEdge = 1.69;  // lines that are only filled with zeros
constexpr double kCoalesced = 0.904;   // lines that neighbouring blocks ask for at the same time
constexpr double kMulticastLine = 0.686;
constexpr double kRegisterFeed = 0.8;
constexpr double kLoneRegisterFeed = 0.92;  // with no second warpgroup to cover the reads
// Cycles of the epilogue: for a tile, and for each of a thread's sums.
constexpr double kEpilogue = 146;
constexpr double kStoreValue = 2.65;
constexpr double kSmoothActivation = 6.51;
constexpr double kAddendValue = 3.15;
constexpr double kCrowdedStore = 7.15;  // with every SM storing
// Cycles of a cluster: to start it, and to add up a split.
constexpr double kClusterStart = 373;
constexpr double kSplit = 781;
constexpr double kSendValue = 25.2;
constexpr double kReceiveValue = 2.71;

/// Like the largest of the three, but near ties cost more, as the units then hold each other up.
double bottleneck(double a, double b, double c = 0) {
  const auto fourth = [](double x) { return x * x * (x * x); };
  return std::sqrt(std::sqrt(fourth(a) + fourth(b) + fourth(c)));
}

double lines(int extent, int64_t matrix_extent, bool k_major, DType dtype) {
  const auto inside = static_cast<double>(std::min<int64_t>(extent, matrix_extent));
  const bool narrow = !k_major && extent * size_of(dtype) % kStepBytes != 0;
  return (inside + kPastTheEdge * (extent - inside)) * (narrow ? kNarrowSlab : 1);
}

/// `busy` is the share of the SMs that have work.
double step_cycles(const GemmProblem& problem, const GemmPlan& plan, double busy) {
  const GemmLayout& layout = plan.layout;
  const Tile& tile = plan.choice.tile();
  const double a = lines(tile.m, layout.swapped ? problem.n() : problem.m(), layout.a_k_major, problem.dtype);
  const double b = lines(tile.n, layout.swapped ? problem.m() : problem.n(), layout.b_k_major, problem.dtype);
  double multiply = tile.m * tile.n / 32.0;
  if (tile.feed == Feed::Registers) multiply *= tile.sharers() > 1 ? kRegisterFeed : kLoneRegisterFeed;
  // Neighbours lie down a column of tiles and share B, unless there is only one row.
  const double a_share = plan.choice.cluster_n > 1 ? kMulticastLine : 1;
  const double b_share = plan.choice.cluster_m > 1 ? kMulticastLine : 1;
  const double from_l2 = plan.cluster_tiles_m * plan.choice.cluster_m > 1 && plan.choice.split == 1
                             ? a * a_share + b * std::min(b_share, kCoalesced)
                             : a * std::min(a_share, kCoalesced) + b * b_share;
  return bottleneck(multiply, kLineIntoSm * (a + b), kLineFromL2 * busy * from_l2);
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
  return kEpilogue + value * tile.accumulators() * tile.sharers();
}

double cluster_cycles(const GemmChoice& choice) {
  if (choice.split == 1) return choice.multicasts() ? kClusterStart : 0;
  const int senders = choice.split - 1;
  const double value = kSendValue * choice.tile().sharers() * senders / choice.split + kReceiveValue * senders;
  return kSplit + value * choice.tile().accumulators();
}

}  // namespace

double estimate_cycles(const GemmProblem& problem, const GemmPlan& plan, const GemmDevice& device) {
  const GemmChoice& choice = plan.choice;
  const int tiles = plan.cluster_tiles_m * plan.cluster_tiles_n;
  const int waves = ceil_div(tiles, device.resident_clusters.at(choice.cluster()));
  const double busy = 1.0 * tiles * choice.cluster() / (1.0 * waves * device.sm_count());
  const double main_loop = ceil_div(plan.k_steps, choice.split) * step_cycles(problem, plan, busy);
  const double epilogue = epilogue_cycles(problem, plan, busy);

  // What lies between a block's first load and its last epilogue, and so overlaps with reading memory.
  const bool hides_epilogue = choice.tile().schedule == Schedule::PingPong && choice.split == 1;
  const double tile_period = hides_epilogue ? std::max(main_loop, (main_loop + epilogue) / 2) : main_loop + epilogue;
  const double work = (waves - 1) * tile_period + main_loop;
  const double memory = kLineFromDram * plan.k_steps * static_cast<double>(problem.m() + problem.n());
  return bottleneck(work, memory) + epilogue + cluster_cycles(choice) * (choice.split > 1 ? waves : 1);
}

}  // namespace fusekit

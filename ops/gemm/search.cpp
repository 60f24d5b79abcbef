#include "gemm/search.h"

#include <algorithm>
#include <limits>
#include <span>

#include "gemm/cost_model.h"

namespace fusekit {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
constexpr double kLeastGain = 1.02;
// Cycles until the second GEMM starts: from the first GEMM's start if side by side, and from its end if in turn.
constexpr double kLaunchBeside = 1230;
constexpr double kLaunchAfter = 2000;

struct Candidate {
  GemmChoice choice;
  double cycles = kNever;
};

/// The search runs on every call. So the likeliest tile comes first, and a choice is estimated only if its lower bound
/// leaves room for a gain.
Candidate improve(Candidate best, bool swaps, const GemmProblem& problem, const GemmLayout& layout,
                  const GemmDevice& device) {
  std::array<CyclesBound, kTiles.size()> bounds;
  std::array<std::pair<double, int>, kTiles.size()> order;
  int tiles = 0;
  for (int tile = 0; tile < std::ssize(kTiles); ++tile) {
    if (kTiles.at(tile).swaps != swaps || !tile_suits(problem, layout, tile)) continue;
    bounds.at(tile) = {problem, layout.with(kTiles.at(tile)), kTiles.at(tile), device};
    order.at(tiles++) = {bounds.at(tile).of_split(1), tile};
  }
  std::sort(order.begin(), order.begin() + tiles);

  const auto hopeful = [&](double bound) { return bound * kLeastGain < best.cycles; };
  for (const auto& [unsplit, tile] : std::span(order).first(tiles)) {
    if (!hopeful(bounds.at(tile).of_all())) continue;
    int split = 1;
    double bound = unsplit;
    for (GemmChoice choice : kClusters) {
      choice.tile_index = tile;
      if (choice.split != split) {
        if (!choice.tile().can_split() || bounds.at(tile).fills_device(choice.split)) break;
        split = choice.split;
        bound = bounds.at(tile).of_split(split);
      }
      const std::optional<GemmPlan> plan = hopeful(bound) ? plan_grid(problem, layout, choice, device) : std::nullopt;
      const double cycles = plan ? estimate_cycles(problem, *plan, device) : kNever;
      if (cycles < best.cycles) best = {choice, cycles};
    }
  }
  return best;
}

Candidate search(const GemmProblem& problem, const GemmLayout& layout, const GemmDevice& device) {
  const Candidate plain = improve({}, false, problem, layout, device);
  return plain.cycles < kFewestCyclesToSwap ? plain : improve(plain, true, problem, layout, device);
}

GemmPlan plan_of(const GemmProblem& problem, const GemmLayout& layout, const Candidate& found,
                 const GemmDevice& device) {
  return plan_gemm(problem, layout, found.choice, device).value();
}

}  // namespace

GemmPlan best_gemm_plan(const GemmProblem& problem, const GemmLayout& layout, const GemmDevice& device) {
  return plan_of(problem, layout, search(problem, layout, device), device);
}

GemmDevice half_of(const GemmDevice& device) {
  GemmDevice half{.share = device.share / 2, .costs = device.costs};
  half.resident_clusters[1] = device.sm_count() / 2;
  // Odd clusters would leave lone SMs, which are of no use to the other GEMM's pairs of CTAs.
  for (int size = 2; size <= kMaxCluster; size += 2) {
    half.resident_clusters.at(size) = std::min(device.resident_clusters.at(size), half.sm_count() / size);
  }
  return half;
}

PairPlan best_pair_plan(const std::array<HopperProblem, 2>& problems, const GemmDevice& device) {
  const auto find = [&](int i, const GemmDevice& on) {
    return search(problems.at(i).problem, problems.at(i).layout, on);
  };
  const auto plans = [&](const std::array<Candidate, 2>& found, const GemmDevice& on) {
    return std::array{plan_of(problems[0].problem, problems[0].layout, found[0], on),
                      plan_of(problems[1].problem, problems[1].layout, found[1], on)};
  };
  const std::array in_turn = {find(0, device), find(1, device)};
  if (device.sm_count() < 2) return {plans(in_turn, device)};
  const GemmDevice half = half_of(device);
  std::array beside = {find(0, half), find(1, half)};

  // The second GEMM takes the SMs that the first has left. Those SMs are scattered, so the second GEMM can have
  // clusters of two at most, and only after a GEMM that has left whole pairs.
  const auto cluster = [&](int i) { return beside.at(i).choice.cluster(); };
  const auto longer = [&] { return beside[1].cycles > beside[0].cycles ? 1 : 0; };
  if (std::min(cluster(0), cluster(1)) > 2) {
    GemmDevice scattered = half;
    std::fill(scattered.resident_clusters.begin() + 3, scattered.resident_clusters.end(), 0);
    const int shorter = 1 - longer();
    beside.at(shorter) = find(shorter, scattered);
  }
  const int larger = cluster(1) > cluster(0) ? 1 : 0;
  const int first = cluster(0) == cluster(1) ? longer() : larger;

  const double cycles = std::max(beside.at(first).cycles, kLaunchBeside + beside.at(1 - first).cycles);
  if (cycles < in_turn[0].cycles + kLaunchAfter + in_turn[1].cycles) return {plans(beside, half), first, true};
  return {plans(in_turn, device)};
}

}  // namespace fusekit

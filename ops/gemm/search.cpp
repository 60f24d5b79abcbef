#include "gemm/search.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <map>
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

/// The likeliest tile comes first, and a choice is estimated only if its lower bound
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
  const auto consider = [&](GemmChoice choice, int tile, double bound) {
    choice.tile_index = tile;
    const std::optional<GemmPlan> plan = hopeful(bound) ? plan_grid(problem, layout, choice, device) : std::nullopt;
    const double cycles = plan ? estimate_cycles(problem, *plan, device) : kNever;
    if (cycles < best.cycles) best = {choice, cycles};
  };
  for (const auto& [unsplit, tile] : std::span(order).first(tiles)) {
    const CyclesBound& bound = bounds.at(tile);
    const bool can_split = kTiles.at(tile).can_split() && problem.may_split_k;
    if (hopeful(bound.of_all())) {
      int split = 1;
      double least = unsplit;
      for (const GemmChoice& choice : kClusters) {
        if (choice.split != split) {
          if (!can_split || bound.fills_device(choice.split)) break;
          split = choice.split;
          least = bound.of_split(split);
        }
        consider(choice, tile, least);
      }
    }
    if (can_split && !problem.one_launch && bound.leaves_room()) {
      const double least = bound.of_workspace();
      for (const GemmChoice& choice : kWorkspaceClusters) consider(choice, tile, least);
    }
  }
  return best;
}

/// Everything that the search depends on. Of the addresses, `layout` holds all that matters.
using SearchKey = std::array<int64_t, 41>;

SearchKey key_of(const GemmProblem& p, const GemmLayout& layout, const GemmDevice& device) {
  const auto number = [](auto value) { return static_cast<int64_t>(value); };
  const auto numbers = [&](auto... values) { return SearchKey{number(values)...}; };
  return std::apply(
      [&](auto... resident_clusters) {
        return numbers(p.m(), p.n(), p.k(), p.a.row_stride, p.a.column_stride, p.b.row_stride, p.b.column_stride,
                       p.dtype, std::bit_cast<intptr_t>(p.epilogue), p.activation, p.outputs[0].rows > 0,
                       p.outputs[1].rows > 0, p.outputs[2].rows > 0, p.accumulates, p.a_row_sums != nullptr,
                       p.needs_one_owner(), p.may_split_k, p.one_launch, p.alone, layout.mma_mode, layout.swapped,
                       layout.a_k_major, layout.b_k_major, layout.tiled_output, layout.inputs[0], layout.inputs[1],
                       layout.a_by_cp_async, layout.b_by_cp_async, layout.realigned,
                       std::bit_cast<int64_t>(device.share), std::bit_cast<intptr_t>(device.costs), device.common_bytes,
                       resident_clusters...);
      },
      device.resident_clusters);
}

/// A search takes the host longer than a launch, and a model has few shapes. So each thread remembers its results.
Candidate search(const GemmProblem& problem, const GemmLayout& layout, const GemmDevice& device) {
  constexpr std::size_t kMostRemembered = 4096;
  thread_local std::map<SearchKey, Candidate> remembered;
  if (remembered.size() >= kMostRemembered) remembered.clear();
  const auto [entry, is_new] = remembered.try_emplace(key_of(problem, layout, device));
  Candidate& best = entry->second;
  if (is_new) {
    best = improve({}, false, problem, layout, device);
    if (best.cycles >= kFewestCyclesToSwap) best = improve(best, true, problem, layout, device);
  }
  return best;
}

GemmPlan plan_of(const GemmProblem& problem, const GemmLayout& layout, const Candidate& found,
                 const GemmDevice& device) {
  return plan_gemm(problem, layout, found.choice, device).value();
}

}  // namespace

GemmPlan best_gemm_plan(const GemmProblem& problem, const GemmLayout& layout, const GemmDevice& device) {
  return plan_of(problem, layout, search(problem, layout, device), device);
}

GemmDevice half_of(const GemmDevice& device, int64_t common_bytes) {
  GemmDevice half{.share = device.share / 2, .costs = device.costs, .common_bytes = common_bytes};
  half.resident_clusters[1] = device.sm_count() / 2;
  // Odd clusters would leave lone SMs, which are of no use to the other GEMM's pairs of CTAs.
  for (int size = 2; size <= kMaxCluster; size += 2) {
    half.resident_clusters.at(size) = std::min(device.resident_clusters.at(size), half.sm_count() / size);
  }
  return half;
}

PairPlan best_pair_plan(const std::array<HopperProblem, 2>& problems, int64_t common_bytes, const GemmDevice& device) {
  // A second launch would come between the two GEMMs, unless it follows both.
  const auto find = [&](int i, const GemmDevice& on, bool is_last = false) {
    GemmProblem problem = problems.at(i).problem;
    problem.one_launch |= !is_last;
    return search(problem, problems.at(i).layout, on);
  };
  const auto plans = [&](const std::array<Candidate, 2>& found, const GemmDevice& on) {
    return std::array{plan_of(problems[0].problem, problems[0].layout, found[0], on),
                      plan_of(problems[1].problem, problems[1].layout, found[1], on)};
  };
  const std::array in_turn = {find(0, device), find(1, device, /*is_last=*/true)};
  if (device.sm_count() < 2) return {plans(in_turn, device)};
  const GemmDevice half = half_of(device, common_bytes);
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

// From a plan to the output's elements, by the same index maps that the kernels use: who computes each element.
#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <vector>

#include "gemm/families.h"
#include "gemm/fragment_map.h"
#include "gemm/tile_map.h"
#include "gemm_problems.h"

namespace fusekit::gemm {
namespace {

/// cutlass::FastDivmod, with plain division.
struct Divmod {
  int divisor = 1;

  constexpr Divmod() = default;
  explicit constexpr Divmod(int by) : divisor(by) {}

  constexpr void operator()(int& quotient, int& remainder, int dividend) const {
    quotient = dividend / divisor;
    remainder = dividend % divisor;
  }
};

/// The place in a tile of every value that a CTA stores, relative to the tile's corner in the output.
std::vector<Position> stored_places(const FragmentMap& map) {
  const Tile& tile = map.tile;
  std::vector<Position> places;
  for (int thread = 0; thread < tile.math_warpgroups() * 128; ++thread) {
    const Lane lane{thread / kWarpSize % 4, thread % kWarpSize};
    const Position warpgroup = map.position(thread / 128 * tile.warpgroup_m(), 0);
    for (int subtile = 0; subtile < tile.subtiles(map.dtype); ++subtile) {
      for (int i = 0; i < tile.subtile_values(map.dtype); ++i) {
        places.push_back(warpgroup + map.corner(lane, subtile) + map.place(lane, i));
      }
    }
  }
  return places;
}

/// The fewest and the most times that an element of the output is stored.
std::pair<int, int> stores_per_element(const GemmProblem& problem, const GemmPlan& plan) {
  const Tile& tile = plan.choice.tile();
  const FragmentMap map{problem.epilogue->output_tile(tile), problem.output_dtype(), plan.layout.swapped};
  const int64_t columns = problem.b.columns;
  const std::vector<Position> places = stored_places(map);
  const Raster<Divmod> raster(plan);
  std::vector<int> stores(problem.m() * columns);
  for (int number = 0; number < raster.tiles; ++number) {
    // Under split-K the other multicast groups have the same tiles, and each warp's part has one owner among them.
    for (int rank = 0; rank < plan.choice.multicast_size(); ++rank) {
      const Origin origin = raster.origin(number, Rank(plan.choice, rank), plan, tile.m, tile.n);
      Position corner = map.position(origin.m, origin.n);
      corner.column /= problem.epilogue->products_side_by_side();
      for (const Position& place : places) {
        const Position at = corner + place;
        if (at.row < problem.m() && at.column < columns) ++stores.at(at.row * columns + at.column);
      }
    }
  }
  const auto [fewest, most] = std::ranges::minmax(stores);
  return {fewest, most};
}

/// Calls `body` with every plan of `epilogue` for ragged GEMMs in each dtype and layout.
void for_each_plan(const EpilogueTraits& epilogue, bool in_place, const auto& body) {
  int plans = 0;
  for (const auto& [m, n] : {std::pair{141, 264}, {2309, 40}}) {  // the second has two raster groups
    for (GemmProblem problem :
         {product(m, 1024, n), product(m, 1024, n, DType::Float), product(m, 1024, n, DType::Float, true, true),
          product(m, 1024, n, DType::Float, false)}) {
      problem = of_family(epilogue, problem);
      if (in_place) problem.inputs[1] = problem.out();
      const auto layout = gemm_layout(problem);
      for (const GemmChoice& choice : all_gemm_choices()) {
        const auto plan = layout && choice.split <= 2 ? plan_gemm(problem, *layout, choice, kH100) : std::nullopt;
        if (!plan) continue;
        SCOPED_TRACE(testing::Message() << epilogue.name << ' ' << choice.name() << " on " << m << " x " << n);
        body(problem, *plan);
        ++plans;
      }
    }
  }
  EXPECT_GT(plans, 0);
}

TEST(GemmTileMap, EveryFamilyStoresEveryElement) {
  int overlapping = 0;
  for_each_family([&](auto family) {
    for_each_plan(family.kTraits, /*in_place=*/false, [&](const GemmProblem& problem, const GemmPlan& plan) {
      const auto [fewest, most] = stores_per_element(problem, plan);
      EXPECT_GE(fewest, 1);
      EXPECT_TRUE(most == 1 || family.kTraits.idempotent);
      overlapping += most > 1 ? 1 : 0;
    });
  });
  EXPECT_GT(overlapping, 0);  // or the next test would prove nothing
}

TEST(GemmTileMap, AnEpilogueThatAccumulatesHasOneOwnerForEachElement) {
  EpilogueTraits accumulating = BiasActivation::kTraits;
  accumulating.idempotent = false;
  const auto expect_one_owner = [](const GemmProblem& problem, const GemmPlan& plan) {
    EXPECT_EQ(stores_per_element(problem, plan), std::pair(1, 1));
  };
  for_each_plan(accumulating, /*in_place=*/false, expect_one_owner);
  for_each_plan(BiasActivation::kTraits, /*in_place=*/true, expect_one_owner);
}

TEST(GemmTileMap, ALiveMVisitsItsTilesOnceAndNoOthers) {
  const GemmProblem problem = of_family(Exponentials::kTraits, product(5000, 64, 700));
  for (const int cluster_m : {1, 2}) {
    const Tile tile{128, 128, Schedule::PingPong};
    const GemmPlan plan =
        plan_gemm(problem, gemm_layout(problem).value(), {tile_index(tile), cluster_m}, kH100).value();
    const Raster<Divmod> raster(plan);
    for (int live = 1; live <= plan.cluster_tiles_m; ++live) {
      std::set<std::pair<int, int>> visited;
      for (int number = 0; number < live * plan.cluster_tiles_n; ++number) {
        const Origin at = raster.live_origin(number, live, Rank(plan.choice, 0), plan, tile.m, tile.n);
        ASSERT_TRUE(at.m < live * cluster_m * tile.m && at.n < problem.n() && visited.emplace(at.m, at.n).second)
            << live;
      }
    }
  }
}

TEST(GemmTileMap, AnInputMeetsEachAccumulatorOnce) {
  for (const Tile& tile : kTiles) {
    for (const DType dtype : {DType::Half, DType::Float}) {
      if (!tile.suits(dtype)) continue;
      const FragmentMap map{tile, dtype, tile.swaps};
      std::multiset<int> met;
      for (int subtile = 0; subtile < tile.subtiles(dtype); ++subtile) {
        for (int i = map.overlap(subtile); i < tile.subtile_values(dtype); ++i) met.insert(map.index(subtile, i));
      }
      ASSERT_EQ(std::ssize(met), tile.accumulators()) << tile.m << 'x' << tile.n;
      for (int index = 0; index < tile.accumulators(); ++index)
        ASSERT_EQ(met.count(index), 1U) << tile.m << 'x' << tile.n;
    }
  }
}

TEST(GemmTileMap, MulticastReachesTheCtasWithTheSameTile) {
  for (const GemmChoice& choice : kClusters) {
    for (int sender = 0; sender < choice.cluster(); ++sender) {
      const Rank from(choice, sender);
      for (int receiver = 0; receiver < kMaxCluster; ++receiver) {
        const Rank to(choice, receiver);
        EXPECT_EQ((from.same_a(choice) >> receiver & 1) != 0, to.k == from.k && to.m == from.m) << choice.name();
        EXPECT_EQ((from.same_b(choice) >> receiver & 1) != 0, to.k == from.k && to.n == from.n) << choice.name();
      }
    }
  }
}

}  // namespace
}  // namespace fusekit::gemm

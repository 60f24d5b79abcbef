#include "gemm/cost_model.h"

#include <algorithm>

#include "common/arithmetic.h"

namespace fusekit {

double estimate_cycles(const GemmProblem& /*problem*/, const GemmPlan& plan, const GemmDevice& device) {
  const GemmChoice& choice = plan.choice;
  const Tile& tile = choice.tile();
  const int waves =
      ceil_div(plan.cluster_tiles_m * plan.cluster_tiles_n, device.resident_clusters.at(choice.cluster()));
  const double fetched = kStepBytes * (1.0 * tile.m / choice.cluster_n + 1.0 * tile.n / choice.cluster_m);
  const double step = std::max({tile.m * tile.n / 32.0, tile.stage_bytes() / 56.0, fetched / 40});
  const double epilogue = 300 + tile.accumulators() * 12.0;
  const int exposed_epilogues = tile.schedule == Schedule::PingPong ? 1 : waves;
  const double reduction = choice.split > 1 ? 1200 + tile.m * tile.n / 8.0 : 0;
  return waves * (ceil_div(plan.k_steps, choice.split) * step + reduction) + exposed_epilogues * epilogue;
}

}  // namespace fusekit

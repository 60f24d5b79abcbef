#include "gemm/choice.h"

#include <atomic>
#include <vector>

namespace fusekit {
namespace {

std::atomic<int>& forced() {
  static std::atomic<int> choice = kAutomaticChoice;
  return choice;
}

std::vector<GemmChoice> list_choices() {
  std::vector<GemmChoice> choices;
  for (int tile = 0; tile < std::ssize(kTiles); ++tile) {
    for (GemmChoice choice : kClusters) {
      choice.tile_index = tile;
      if (choice.split == 1 || choice.tile().can_split()) choices.push_back(choice);
    }
    for (GemmChoice choice : kWorkspaceClusters) {
      choice.tile_index = tile;
      if (choice.tile().can_split()) choices.push_back(choice);
    }
  }
  return choices;
}

}  // namespace

std::string GemmChoice::name() const {
  const auto pair = [](int first, int second) { return std::to_string(first).append("x") + std::to_string(second); };
  std::string name = pair(tile().m, tile().n);
  if (tile().schedule == Schedule::PingPong) name += "_pingpong";
  if (tile().mma_mode == MmaMode::RS) name += "_rs";
  if (tile().swaps) name += "_swapped";
  if (multicasts()) name.append("_").append(pair(cluster_m, cluster_n));
  if (split > 1) name.append("_split").append(std::to_string(split));
  if (workspace) name += "_workspace";
  return name;
}

const std::vector<GemmChoice>& all_gemm_choices() {
  static const std::vector<GemmChoice> choices = list_choices();
  return choices;
}

int forced_gemm_choice() { return forced().load(std::memory_order_relaxed); }

int force_gemm_choice(int choice) { return forced().exchange(choice); }

}  // namespace fusekit

#include "rwkv7/chunked/plan.h"

#include <algorithm>
#include <cmath>

namespace fusekit::rwkv7::chunked {
namespace {

/// Below this length, the two extra launches cost what the cuts would save.
constexpr int64_t kShortestCut = 512;

/// Cutting about doubles the work, and one CTA alone keeps about half an SM busy. So cutting pays for a sequence that
/// is this many times longer than an SM's fair share of all heads' tokens.
constexpr double kCutAboveShares = 1.4;

/// Chaining one segment takes about as long as this many tokens take in the two walks.
constexpr double kTokensPerLink = 8;

}  // namespace

Plan make_plan(const Sequences& sequences, int heads, int dim, Direction direction, const DeviceInfo& device) {
  const int64_t count = sequences.packed() ? sequences.offsets.count - 1 : sequences.rows / sequences.length;
  const double share = static_cast<double>(sequences.rows) * heads / device.sm_count;
  const int64_t longest_whole = std::max(kShortestCut, static_cast<int64_t>(kCutAboveShares * share));
  if (sequences.length <= longest_whole) {
    return {{sequences, count, round_up(sequences.length + 1, kChunk), sequences.length}};
  }

  // One wave of CTAs, unless the chain would then take longer than the walks.
  const int64_t resident = int64_t{device.sm_count} * resident_ctas(direction, dim);
  const int64_t per_sequence = std::max<int64_t>(resident / (heads * (sequences.rows / sequences.length)), 2);
  const auto shortest = static_cast<int64_t>(std::sqrt(kTokensPerLink * static_cast<double>(sequences.length)));
  return {{sequences, count, round_up(std::max(ceil_div(sequences.length, per_sequence), shortest), kChunk),
           longest_whole}};
}

}  // namespace fusekit::rwkv7::chunked

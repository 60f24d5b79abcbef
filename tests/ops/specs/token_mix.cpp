// Cases of token_mix.
#include "workloads/token_mix.h"

#include <algorithm>

#include "harness/op.h"

namespace fusekit::test {
namespace {

using app::TokenMix;

Case token_mix_case(const TokenMix& mix, at::ScalarType dtype) {
  Case c(c10::str("token_mix offsets=", at::IntArrayRef(mix.offsets)), app::token_mix_problem(mix, dtype));
  for (int i = 1; i <= mix.mixes; ++i) c.inputs[i].generator = nullptr;  // a mix may lie outside [0, 1]
  return c;
}

std::function<Cases(at::ScalarType)> cases_of(const std::vector<TokenMix>& mixes) {
  return [mixes](at::ScalarType dtype) {
    Cases cases;
    for (const TokenMix& mix : mixes) cases.push_back(token_mix_case(mix, dtype));
    return cases;
  };
}

std::vector<TokenMix> awkward() {
  std::vector<TokenMix> all;
  for (int count = 1; count <= 8; ++count) {
    // One CTA, strips that span sequences, and strips that do not fill their last batch of rows.
    all.push_back({1, 3, 64, count, 0, true, true});
    all.push_back({701, 3, 264, count, 0b10101010, false, count % 2 == 0});
    all.push_back({1, 3001, 520, count, ~0U, true, count % 2 == 1, {3, 3, 4, 5, 1000, 1000, 1001, 2990}});
  }
  for (const std::int64_t width : {1, 2, 4, 7, 8, 12, 16, 24, 100, 255, 256, 257, 4100}) {
    all.push_back({3, 11, width, 3, 0b100, width % 2 == 0, true});
    all.push_back({1, 301, width, 2, 0, false, true, {0, 0, 7, 300}});
  }
  all.insert(all.end(), {{70001, 1, 8, 2, 0, false, true}, {1, 70001, 8, 2}, {1, 2, 70008, 1}, {2, 20000, 512, 1}});
  return all;
}

Case random_token_mix(Random& random, at::ScalarType dtype) {
  const std::int64_t width = random.size(3000);
  TokenMix mix{.batch = random.between(1, 5),
               .length = random.size(20000 / width + 2),
               .width = width,
               .mixes = static_cast<int>(random.between(1, 8)),
               .fp32_mixes = static_cast<unsigned>(random.one_in(2) ? 0 : random.between(0, 255)),
               .flat_mixes = random.one_in(2),
               .previous = random.one_in(2)};
  if (random.one_in(3)) {
    mix.batch = 1;
    mix.offsets.resize(random.between(1, 9));
    std::ranges::generate(mix.offsets, [&] { return random.between(0, mix.length); });
    std::ranges::sort(mix.offsets);
  }
  return token_mix_case(mix, dtype);
}

const Registration kTokenMix({
    .name = "token_mix",
    .typical = cases_of({{2, 9, 64, 2, 0, false, true},
                         {3, 5, 37, 6, 0b110, true, false},
                         {1, 21, 24, 1, 1, true, true, {1, 4, 4, 5, 19}}}),
    .awkward = cases_of(awkward()),
    .empty = cases_of({{0, 3, 8, 2, 0, false, true},
                       {2, 0, 8, 2, 0, false, true},
                       {2, 3, 0, 2, 0, true, true},
                       {1, 3, 8, 2, 0, true, true, {1}},
                       {1, 0, 8, 1, 0, true, true, {0, 0}}}),
    .random = random_token_mix,
    .wrong_shapes = {{"x", {9, 64}}, {"mixes[0]", {63}}, {"mixes[1]", {1, 9, 64}}, {"previous", {1, 64}}},
    .single_launch = true,
});

}  // namespace
}  // namespace fusekit::test

// Cases of wkv7 and rwkv7_mix.
#include "workloads/rwkv7.h"

#include <algorithm>

#include "harness/op.h"
#include "rwkv7/inputs.h"

namespace fusekit::test {
namespace {

using app::Rwkv7;

struct Sizes {
  std::int64_t batch, length, heads, dim;
  Shape offsets = {};
};

/// `options` picks the state, the dtypes and the shape of the parameters. 0 has a state and nothing else.
Case rwkv7_case(bool mix, const Sizes& sizes, std::size_t options, at::ScalarType dtype) {
  const Rwkv7 rwkv{.mix = mix,
                   .batch = sizes.batch,
                   .length = sizes.length,
                   .heads = sizes.heads,
                   .dim = sizes.dim,
                   .state = options % 3 != 1,
                   .fp32_decay = options % 2 == 1,
                   .fp32_parameters = options % 4 >= 2,
                   .flat_parameters = options % 5 >= 2,
                   .offsets = sizes.offsets,
                   .eps = options % 7 == 2 ? 0.25 : 64e-5};
  return {c10::str(mix ? "rwkv7_mix" : "wkv7", " offsets=", at::IntArrayRef(sizes.offsets), " eps=", rwkv.eps),
          app::rwkv7_problem(rwkv, dtype)};
}

Cases with_sizes(bool mix, const std::vector<Sizes>& all, at::ScalarType dtype) {
  Cases cases;
  for (const Sizes& sizes : all) cases.push_back(rwkv7_case(mix, sizes, cases.size(), dtype));
  return cases;
}

/// Decays from 1 down to 0 in one head.
Case with_any_decay(bool mix, const Sizes& sizes, at::ScalarType dtype) {
  Case c = rwkv7_case(mix, sizes, 3, dtype);
  c.label += " any decay";
  c.inputs[rwkv7::kW].generator = [](const Operand& operand, const at::Generator& engine) {
    return app::uniform_values(-12, 6)(operand, engine).exp().neg();
  };
  return c;
}

/// The chunked kernels' branches for steep chunks, and for packed sequences with gaps, cuts and empty slots.
Cases forced(bool mix) {
  return {with_any_decay(mix, {1, 40, 1, 64}, at::kBFloat16),
          rwkv7_case(mix, {1, 600, 1, 64, {3, 3, 20, 590}}, 0, at::kBFloat16)};
}

Cases awkward(bool mix, at::ScalarType dtype) {
  std::vector<Sizes> all;
  // Heads that fill a kernel's threads or leave some idle.
  for (const std::int64_t dim : {1, 2, 4, 7, 20, 32, 36, 64, 84, 100, 128, 132, 260, 520}) {
    all.insert(all.end(), {{3, 1, 2, dim}, {1, 1, 1, dim}, {2, 7, 1, dim}});
  }
  for (const std::int64_t dim : {8, 64, 128}) {
    // Around the ends of chunks, checkpoints and staged tokens; then few heads with many tokens, and many heads.
    for (const std::int64_t length : {2, 15, 16, 17, 33, 63, 64, 65, 129}) all.push_back({1, length, 2, dim});
    all.insert(all.end(), {{1, 4099, 1, dim}, {2, 1030, 3, dim}, {9, 35, 33, dim}});
    all.insert(all.end(), {{1, 1, 2, dim, {0, 0, 1}},
                           {1, 5, 2, dim, {0, 1, 2, 3, 4, 5}},
                           {1, 70, 1, dim, {3, 3, 19, 20, 20, 67}},
                           {1, 2500, 2, dim, {0, 64, 65, 130, 130, 2401, 2500, 2500}}});
  }
  all.insert(all.end(), {{70001, 1, 1, 4}, {70001, 2, 1, 4}, {1, 2, 70001, 4}});
  Cases cases = with_sizes(mix, all, dtype);
  for (const Sizes& sizes : {Sizes{1, 1, 1, 64}, {1, 40, 1, 64}, {1, 40, 1, 128}}) {
    cases.push_back(with_any_decay(mix, sizes, dtype));
  }
  return cases;
}

Case random_rwkv7(bool mix, Random& random, at::ScalarType dtype) {
  const std::int64_t dim = random.pick(std::array<std::int64_t, 5>{64, 64, 128, random.size(40), random.size(160)});
  Sizes sizes{random.between(1, 3), random.one_in(6) ? 1 : random.size(300), random.between(1, 3), dim};
  if (random.one_in(3)) {
    sizes.batch = 1;
    sizes.offsets.resize(random.between(1, 6));
    std::ranges::generate(sizes.offsets, [&] { return random.between(0, sizes.length); });
    std::ranges::sort(sizes.offsets);
  }
  return rwkv7_case(mix, sizes, random.between(0, 419), dtype);
}

OpSpec spec(bool mix) {
  const std::vector<Sizes> typical = {{1, 19, 2, 64}, {2, 5, 3, 11}, {1, 9, 2, 8, {1, 4, 4, 8}}, {2, 1, 2, 16}};
  const std::vector<Sizes> empty = {{2, 0, 2, 64}, {0, 3, 2, 64},      {2, 3, 0, 64},
                                    {2, 3, 2, 0},  {1, 3, 2, 64, {2}}, {1, 3, 2, 64, {1, 1}}};
  std::vector<WrongShape> wrong_shapes = {{"r", {19, 2, 64}},
                                          {"w", {1, 19, 2, 1}},
                                          {"v", {1, 19, 2, 32}},
                                          {"a", {1, 18, 2, 64}},
                                          {mix ? "g" : "b", {1, 19, 128}},
                                          {"state", {2, 2, 64, 64}}};
  if (mix) wrong_shapes.insert(wrong_shapes.end(), {{"k_k", {64}}, {"norm_bias", {64, 2}}});
  return {.name = mix ? "rwkv7_mix" : "wkv7",
          .typical = std::bind_front(with_sizes, mix, typical),
          .awkward = std::bind_front(awkward, mix),
          .empty = std::bind_front(with_sizes, mix, empty),
          .random = std::bind_front(random_rwkv7, mix),
          .wrong_shapes = wrong_shapes,
          .forced = std::bind_front(forced, mix),
          .nan_spreading_path = mix ? "rwkv7_mix_chunked" : "wkv7_chunked"};
}

const Registration kWkv7(spec(/*mix=*/false));
const Registration kMix(spec(/*mix=*/true));

}  // namespace
}  // namespace fusekit::test

// token_mix, wkv7 and rwkv7_mix on inputs with known answers, on long sequences and on hard data.
#include "fusekit/rwkv7.h"

#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>

#include <cmath>

#include "fusekit/kernel_paths.h"
#include "harness/check.h"
#include "harness/compare.h"
#include "harness/op.h"
#include "rwkv7/inputs.h"
#include "workloads/common/wkv7_formula.h"
#include "workloads/rwkv7.h"

namespace fusekit::test {
namespace {

using enum rwkv7::Input;
using app::Rwkv7;

class Rwkv7Ops : public DeviceTest {
 protected:
  /// One head of `size` channels that starts with `values` in every token.
  static at::Tensor tokens(const Shape& sizes, const std::vector<double>& values, at::ScalarType dtype = at::kFloat) {
    const at::Tensor all = at::zeros({sizes[0], sizes[1], 1, sizes[2]}, on_device(dtype));
    all.narrow(-1, 0, std::ssize(values)).copy_(at::tensor(values));
    return all;
  }

  static Case case_of(const Rwkv7& rwkv, at::ScalarType dtype) {
    return {rwkv.mix ? "rwkv7_mix" : "wkv7", app::rwkv7_problem(rwkv, dtype)};
  }

  /// Both ops in `dtypes`.
  static Cases cases_of(Rwkv7 rwkv, const std::vector<at::ScalarType>& dtypes) {
    Cases cases;
    for (const at::ScalarType dtype : dtypes) {
      for (const bool mix : {false, true}) {
        rwkv.mix = mix;
        cases.push_back(case_of(rwkv, dtype));
      }
    }
    return cases;
  }

  /// Checks against the CPU's loop in fp64, which takes any decay at any length.
  static testing::AssertionResult matches_the_loop(Case c, const std::function<void(Tensors&)>& skew) {
    Sample sample = draw(c, at::kCPU);
    skew(sample.inputs);
    c.reference = c.run;
    return check(c, sample, device());
  }
};

TEST_P(Rwkv7Ops, TokenMixShiftsWithinEachSequence) {
  const at::Tensor x = at::arange(1, 7, on_device(at::kFloat)).view({1, 6, 1});
  const at::Tensor half = at::full({1}, 0.5, x.options());
  const at::Tensor previous = at::tensor({10.0F, 20.0F, 30.0F}).to(device()).view({3, 1});
  const Tensors mixed = token_mix(x, {2 * half, half}, previous, at::tensor({1, 3, 3, 5}).to(device()));
  EXPECT_TRUE(near(mixed[0].flatten(), at::tensor({0.0, 10.0, 2.0, 30.0, 4.0, 0.0})));
  EXPECT_TRUE(near(mixed[1].flatten(), at::tensor({0.0, 6.0, 2.5, 17.0, 4.5, 0.0})));
  EXPECT_TRUE(near(token_mix(x.view({2, 3, 1}), {half})[0].flatten(), at::tensor({0.5, 1.5, 2.5, 2.0, 4.5, 5.5})));
}

TEST_P(Rwkv7Ops, WrongListsAndOffsetsAreRefused) {
  const at::Tensor x = at::ones({2, 4, 8}, on_device(at::kFloat));
  const at::Tensor heads = x.unsqueeze(2);
  const at::Tensor offsets = at::tensor({0, 5}).to(device());
  EXPECT_TRUE(refuses([&] { token_mix(x, {}); }, {"token_mix", "mixes", "got 0"}));
  EXPECT_TRUE(refuses([&] { token_mix(x, Tensors(9, x[0][0])); }, {"token_mix", "mixes", "got 9"}));
  EXPECT_TRUE(refuses([&] { token_mix(x, {x[0][0]}, {}, offsets); }, {"token_mix", "batch of 1"}));
  const auto recur = [&](const at::Tensor& in) { wkv7(in, in, in, in, in, in, {}, offsets); };
  EXPECT_TRUE(refuses([&] { recur(heads); }, {"wkv7", "batch of 1"}));
  if (device().is_cuda()) return;
  EXPECT_TRUE(refuses([&] { recur(heads.slice(0, 1)); }, {"wkv7", "cu_seqlens", "got 5"}));
  EXPECT_TRUE(refuses([&] { token_mix(x.slice(0, 1), {x[0][0]}, {}, offsets); }, {"token_mix", "cu_seqlens", "got 5"}));
}

TEST_P(Rwkv7Ops, TheStateIsKeyByValue) {
  for (const std::int64_t size : {2, 64}) {
    const auto token = [&](const std::vector<double>& values) { return tokens({1, 1, size}, values); };
    const auto state = [&](const std::vector<float>& values) {
      return at::constant_pad_nd(at::tensor(values).view({1, 1, 2, 2}), {0, size - 2, 0, size - 2}).to(device());
    };
    const auto [y, last] = wkv7(token({1, 2}), token({std::log(0.5), 0}), token({0, 2}), token({1, 0}), token({-1, 0}),
                                token({0, 0.5}), state({1, 3, 2, 4}));
    EXPECT_TRUE(near(y, token({7.5, 6.5}), 1e-6));
    EXPECT_TRUE(near(last, state({0.5, 1.5, 3.5, 2.5}), 1e-6));
  }
}

TEST_P(Rwkv7Ops, WithoutDecayTheStateCountsTheTokens) {
  for (const std::int64_t length : {1, 17, 65537}) {
    const Shape sizes = {2, length, device().is_cpu() ? 2 : 64};
    const at::Tensor one = tokens(sizes, {1}), zero = tokens(sizes, {0}), v = one.clone().requires_grad_();
    const at::Tensor y = std::get<0>(wkv7(one, zero, one, v, zero, zero));
    y.backward(one);
    const at::Tensor count = at::arange(1, length + 1, one.options()).view({-1, 1, 1});
    EXPECT_TRUE(near(y, one * count));
    EXPECT_TRUE(near(v.grad(), one * count.flip(0)));
  }
}

TEST_P(Rwkv7Ops, AGradientPassesThroughTheState) {
  for (const at::ScalarType dtype : {at::kFloat, at::kBFloat16}) {
    const Shape sizes = {1, 2, 64};
    const at::Tensor one = tokens(sizes, {1}, dtype), zero = tokens(sizes, {0}, dtype);
    const at::Tensor w = tokens(sizes, {std::log(0.5)}), v = tokens({1, 4, 64}, {1}, dtype).requires_grad_();
    const auto [first, state] = wkv7(one, w, one, v.slice(1, 0, 2), zero, zero);
    const at::Tensor y = at::cat({first, std::get<0>(wkv7(one, w, one, v.slice(1, 2), zero, zero, state))}, 1);
    y[0][3][0][0].backward();
    const double tolerance = dtype == at::kFloat ? 1e-6 : 1e-2;
    EXPECT_TRUE(near(y.select(-1, 0).flatten(), at::tensor({1.0, 1.5, 1.75, 1.875}), tolerance));
    EXPECT_TRUE(near(v.grad().select(-1, 0).flatten(), at::tensor({0.125, 0.25, 0.5, 1.0}), tolerance));
  }
}

TEST_P(Rwkv7Ops, AStrongDecayForgetsAllButTheLastToken) {
  for (const at::ScalarType dtype : dtypes_on(device())) {
    for (const double w : {-20.0, -1e4, -HUGE_VAL}) {
      Tensors in;
      for (const double first : {1, 0, 1, 1, 0, 0}) in.push_back(tokens({2, 64, 64}, {first}, dtype));
      in[kW].fill_(w);
      for (const at::Tensor& input : in) input.requires_grad_();
      const at::Tensor y = std::get<0>(wkv7(in[kR], in[kW], in[kK], in[kV], in[kA], in[kB]));
      EXPECT_TRUE(near(y, in[kV], dtype == at::kFloat ? 1e-6 : 6e-3)) << dtype << ", w = " << w;
      for (const at::Tensor& gradient : torch::autograd::grad({y.sum()}, in)) {
        EXPECT_TRUE(gradient.isfinite().all().item<bool>()) << dtype << ", w = " << w;
      }
    }
  }
}

TEST_P(Rwkv7Ops, SeveralCallsEqualOne) {
  const Rwkv7 rwkv{.batch = 2, .length = 100, .heads = 2, .dim = 64, .state = true};
  Cases cases = cases_of(rwkv, {at::kFloat, at::kBFloat16});
  for (Case& c : cases) {
    c.run = [whole = c.run](const Tensors& all) -> Tensors {
      Tensors in = all;
      Tensors parts;
      for (const auto& [begin, end] : {std::pair(0, 37), {37, 38}, {38, 38}, {38, 39}, {39, 100}}) {
        for (int i = 0; i < rwkv7::kWkv7Inputs; ++i) in[i] = all[i].slice(1, begin, end);
        const Tensors results = whole(in);
        parts.push_back(results[0]);
        in.back() = results[1];
      }
      return {at::cat(parts, 1), in.back()};
    };
  }
  check_all(cases, device());
}

// Equal keys with a decay and a learning rate near 1 make a chunk's triangular system as hard as it gets.
TEST_P(Rwkv7Ops, RepeatedTokens) {
  const Rwkv7 rwkv{.batch = 1, .length = 200, .heads = 2, .dim = 64, .state = true, .fp32_decay = true};
  expect_all(cases_of(rwkv, {at::kFloat, at::kBFloat16, at::kHalf}), [](const Case& c) {
    return matches_the_loop(c, [&](Tensors& in) {
      for (const rwkv7::Input input : {kK, kA}) in[input].copy_(in[input].narrow(1, 0, 1).clone());
      in[kW].fill_(-1e-3);
      c.label == "wkv7" ? in[kB].copy_(in[kA] * -0.99) : in[kA].fill_(0.99);
    });
  });
}

// The state grows with every token, while what `a` reads of the state stays small. So does the state's gradient.
TEST_P(Rwkv7Ops, LongRunsOfEqualTokensWithADecayNearOne) {
  for (const auto& [length, dim] : {std::pair(1000, 64), {4000, 128}, {32768, 64}}) {
    const Rwkv7 rwkv{.batch = 1, .length = length, .heads = 2, .dim = device().is_cpu() ? 4 : dim, .fp32_decay = true};
    expect_all(cases_of(rwkv, {at::kBFloat16}), [&](const Case& c) {
      return matches_the_loop(c, [&](Tensors& in) {
        const bool mix = c.label != "wkv7";
        for (const rwkv7::Input input : {kR, kK, kV, kA, kB}) {
          // With one v, the mix's norm would leave w no gradient to compare.
          if (!mix || input != kV) in[input].copy_(in[input].narrow(1, 0, 1).clone());
        }
        in[kW].fill_(-0.1 / static_cast<double>(rwkv.length));
      });
    });
  }
}

// Each token erases what the token before wrote, so every result is a small difference of a chunk's large sums.
TEST_P(Rwkv7Ops, RepeatedKeysThatEraseEachOther) {
  for (const std::int64_t dim : {64, 128}) {
    const Rwkv7 rwkv{.batch = 1, .length = 130, .heads = 2, .dim = dim, .fp32_decay = true};
    expect_all({case_of(rwkv, at::kBFloat16), case_of(rwkv, at::kHalf)}, [](const Case& c) {
      return matches_the_loop(c, [](Tensors& in) {
        in[kA].copy_(in[kA].narrow(1, 0, 1).clone());
        in[kB].copy_(in[kA] * -0.99);
        in[kK].copy_(in[kA] * -2);
        in[kW].fill_(-1e-3);
      });
    });
  }
}

// A sequence's first y is sum(r * k') * v. Of many such sums a few all but cancel, and the norm then scales them up.
TEST_P(Rwkv7Ops, ManyShortSequencesKeepTheNormsGradient) {
  check_all(
      {case_of({.mix = true, .batch = device().is_cpu() ? 2 : 64, .length = 16, .heads = 8, .dim = 64}, at::kBFloat16)},
      device());
}

TEST_P(Rwkv7Ops, ANaNReachesLaterTokensButNoEarlierChunkAndNoOtherHeadOrSequence) {
  const Rwkv7 rwkv{.batch = 1, .length = 70, .heads = 2, .dim = 64, .offsets = {0, 3, 50, 70}};
  for (const Case& c : cases_of(rwkv, {at::kBFloat16})) {
    for (const rwkv7::Input input : {kW, kK, kV, kA}) {
      const Tensors in = draw(c, device()).inputs;
      const at::Tensor clean = c.run(in)[0][0];
      in[input][0][25][1][5] = NAN;
      const at::Tensor y = c.run(in)[0][0];
      EXPECT_TRUE(y.select(1, 1).slice(0, 25, 50).isnan().any(-1).all().item<bool>()) << c.label << ", input " << input;
      for (const at::Tensor& result : {y, clean}) result.select(1, 1).slice(0, 3 + 16, 50).zero_();
      EXPECT_TRUE(same_bits(y, clean)) << c.label << ", input " << input;
    }
  }
}

TEST_P(Rwkv7Ops, SixteenBitHeadsOf64TakeChunksAndAreCutWhenFewAndLong) {
  if (device().is_cpu()) GTEST_SKIP() << "the CPU has one path";
  for (const auto& [length, path] : {std::pair(100, "_chunked"), {2000, "_chunked_cut"}}) {
    for (const Case& c : cases_of({.batch = 1, .length = length, .heads = 2, .dim = 64}, {at::kBFloat16, at::kHalf})) {
      const Sample sample = draw(c, device());
      const PathRecorder recorder;
      evaluate(c, sample);
      EXPECT_EQ(recorder.paths(), std::vector({c.label + path, c.label + path + "_backward"}));
    }
  }
}

TEST_P(Rwkv7Ops, OtherSixteenBitHeadsOf32To128ArePaddedAndTakeChunks) {
  if (device().is_cpu()) GTEST_SKIP() << "the CPU has one path";
  for (const std::int64_t dim : {32, 43, 96}) {
    const Rwkv7 rwkv{.batch = 2, .length = 700, .heads = 2, .dim = dim, .state = true, .flat_parameters = dim == 43};
    for (const Case& c : cases_of(rwkv, {at::kBFloat16})) {
      const Sample sample = draw(c, device());
      if (c.label != "wkv7") sample.inputs[kV].add_(2);  // the norm's mean is then far from the padding's 0
      EXPECT_TRUE(check(c, sample, device()));
      const PathRecorder recorder;
      c.run(sample.inputs);
      EXPECT_EQ(recorder.paths().front(), "padded_heads");
      EXPECT_TRUE(recorder.paths().back().starts_with(c.label + "_chunked"));
    }
  }
}

TEST_P(Rwkv7Ops, TheRecurrentPathTakesManyHeadsInGroups) {
  if (device().is_cpu()) GTEST_SKIP() << "the CPU has one path";
  check_all({case_of({.batch = 16, .length = 130, .heads = 75, .dim = 64, .state = true}, at::kFloat)}, device());
  const at::Tensor wide = at::zeros({1, 2, 1, 1025}, on_device(at::kFloat));
  EXPECT_TRUE(refuses([&] { wkv7(wide, wide, wide, wide, wide, wide); }, {"wkv7", "at most 1024", "got 1025"}));
}

TEST_P(Rwkv7Ops, DecaysNearOneAndNearZero) {
  const Rwkv7 rwkv{.batch = 1, .length = 300, .heads = 1, .dim = 64, .state = true, .fp32_decay = true};
  for (const double scale : {0.0, 1e-6, 10.0, 200.0}) {
    SCOPED_TRACE(scale);
    expect_all(cases_of(rwkv, {at::kFloat, at::kBFloat16, at::kHalf}),
               [&](const Case& c) { return matches_the_loop(c, [&](Tensors& in) { in[kW].mul_(scale); }); });
  }
}

TEST_P(Rwkv7Ops, ErrorsDoNotBuildUpOver32768Steps) {
  const Rwkv7 rwkv{.batch = 1, .length = 32768, .heads = 1, .dim = device().is_cpu() ? 8 : 64, .fp32_decay = true};
  // Each channel has its own decay, which remembers from one step to all of them.
  const at::Tensor w = -at::logspace(0, -6, rwkv.dim);
  expect_all(cases_of(rwkv, {at::kFloat, at::kBFloat16}),
             [&](const Case& c) { return matches_the_loop(c, [&](Tensors& in) { in[kW].copy_(w); }); });
}

TEST_P(Rwkv7Ops, AKeyOfZerosIsNotNormalised) {
  const Case c = case_of({.mix = true, .batch = 1, .length = 20, .heads = 1, .dim = 64, .state = true}, at::kFloat);
  const Sample sample = draw(c, device());
  sample.inputs[kK].select(1, 3).zero_();
  EXPECT_TRUE(check(c, sample, device()));
}

TEST_P(Rwkv7Ops, OneTokenTakesTheDecodeKernel) {
  expect_all(cases_of({.batch = 3, .length = 1, .heads = 2, .dim = 64, .state = true}, {at::kBFloat16}),
             [](const Case& c) {
               const Tensors inputs = draw(c, device()).inputs;
               const PathRecorder recorder;
               c.run(inputs);
               const std::vector<std::string> expected = {device().is_cpu() ? "cpu" : c.label + "_decode"};
               return testing::AssertionResult(recorder.paths() == expected);
             });
}

TEST_P(Rwkv7Ops, AutocastGivesTheActivationsOneDtypeAndKeepsTheRestWide) {
  const Rwkv7 rwkv{.batch = 1, .length = 5, .heads = 2, .dim = 64, .fp32_decay = true, .fp32_parameters = true};
  expect_all(cases_of(rwkv, {at::kBFloat16}), [](const Case& c) {
    Tensors inputs = draw(c, device()).inputs;
    const at::Tensor want = c.run(inputs)[0];
    inputs[kA] = inputs[kA].to(at::kFloat);
    const auto restore = c10::make_scope_exit([] { at::autocast::set_autocast_enabled(device().type(), false); });
    at::autocast::set_autocast_enabled(device().type(), true);
    return same_bits(c.run(inputs)[0], want);
  });
}

FUSEKIT_TEST_DEVICES(Rwkv7Ops, "cpu", "cuda");

TEST(Rwkv7Reference, ChunksGiveWhatTokensGive) {
  const Case c("wkv7",
               app::rwkv7_problem({.batch = 2, .length = 150, .heads = 2, .dim = 5, .state = true}, at::kDouble));
  const Tensors in = draw(c, at::kCPU).inputs;
  const Tensors want = app::wkv7_by_tokens(in, in.back());
  const Tensors got = app::wkv7_by_chunks(in, in.back());
  for (const int i : {0, 1}) EXPECT_TRUE(near(got[i], want[i], 1e-12));
}

}  // namespace
}  // namespace fusekit::test

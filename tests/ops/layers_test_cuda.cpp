// The layers on the GPU: each kernel of their epilogue families, their launches, their memory, and sizes that only a
// GPU can afford.
#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>

#include "fusekit/kernel_paths.h"
#include "fusekit/ops.h"
#include "harness/check.h"
#include "harness/compare.h"
#include "harness/device_cuda.h"
#include "harness/engine_cuda.h"
#include "harness/op.h"
#include "loss/chunks.h"
#include "specs/products.h"
#include "workloads/linear_cross_entropy.h"
#include "workloads/mlp.h"

namespace fusekit::test {
namespace {

using ForcedKernels = OpTest;

TEST_P(ForcedKernels, MatchTheReference) { check_all(op().forced(), device()); }

FUSEKIT_TEST_OPS(ForcedKernels, {at::kCUDA},
                 [](const OpSpec& op) { return op.forced && (op.name == "mlp" || op.name == "linear_cross_entropy"); });

class Layers : public DeviceTest {
 protected:
  static Case mlp_case(const app::MlpCase& mlp) { return {"mlp", app::mlp_problem(mlp, at::kBFloat16)}; }
  static Case loss_case(const app::LossCase& loss, at::ScalarType dtype = at::kBFloat16) {
    return {"loss " + loss.reduction, app::loss_problem(loss, dtype)};
  }

  static std::vector<std::string> paths_of(const Case& c) {
    const Sample sample = draw(c, device());
    const PathRecorder recorder;
    evaluate(c, sample);
    return recorder.paths();
  }

  static bool names_a_product(const std::string& path) {
    return std::isdigit(path[0]) != 0 || path.ends_with("_epilogue") || path == "bias_in_product" ||
           path == "side_by_side";
  }
};

// As lone products, the down projections of the later sizes would split K through a workspace, or go to cuBLAS. TMA
// cannot address a weight of the last twelve.
TEST_P(Layers, AWideMlpTakesTwoLaunches) {
  if (!engine_expected()) GTEST_SKIP() << "this GPU or build has only the fallback";
  for (const Shape& sizes : {Shape{1, 2048, 8192},
                             {16, 2048, 8192},
                             {8, 1536, 8960},
                             {64, 4096, 14336},
                             {128, 8192, 28672},
                             {124, 512, 31488},
                             {1291, 1152, 8960},
                             {1, 1024, 2730},
                             {64, 1280, 3420},
                             {4096, 1024, 2730},
                             {4096, 1280, 3420},
                             {1, 1024, 2731},
                             {4096, 1024, 2731},
                             {1, 1001, 2736},
                             {64, 1002, 2730},
                             {300, 1, 1},
                             {300, 1, 264},
                             {4096, 1001, 2731},
                             {4096, 1004, 2736}}) {
    for (const bool gated : {false, true}) {
      const Case c = mlp_case({{sizes[0], sizes[1]}, sizes[2], Activation::Silu, gated}).forward_only();
      const Tensors inputs = leaves(c, draw(c, device()).inputs);
      EXPECT_EQ(Captured([&] { c.run(inputs); }).launches(), 2U) << c.describe();
    }
  }
}

TEST_P(Layers, AnMlpRunsNoPassOfItsOwn) {
  if (!engine_expected()) GTEST_SKIP() << "this GPU or build has only the fallback";
  for (const bool gated : {false, true}) {
    for (const std::int64_t tokens : {16, 2048}) {
      const Case c = mlp_case({{tokens, 1024}, 3072, Activation::Gelu, gated, /*bias=*/true, /*residual=*/true});
      for (const std::string& path : paths_of(c)) EXPECT_TRUE(names_a_product(path)) << path;
      const Tensors inputs = leaves(c, draw(c, device()).inputs);
      EXPECT_EQ(Captured([&] { c.run(inputs); }).launches(), 2U) << gated << ' ' << tokens;
    }
  }
}

TEST_P(Layers, AnMlpCopiesNoWeight) {
  for (const std::int64_t hidden : {2730, 2731, 3420}) {
    for (const bool gated : {false, true}) {
      const std::vector<std::string> paths = paths_of(mlp_case({.x = {1024, 512}, .hidden = hidden, .gated = gated}));
      EXPECT_EQ(std::ranges::count(paths, "padded_copy"), 0) << hidden << ' ' << gated;
    }
  }
}

TEST_P(Layers, AnFp32MlpOfFewTokensTakesNoMoreLaunchesThanATen) {
  const at::NoTF32Guard no_tf32;
  for (const std::int64_t hidden : {1932, 2048, 2730, 2731}) {
    const auto random = [](at::IntArrayRef sizes) { return at::randn(sizes, on_device(at::kFloat)); };
    const at::Tensor x = random({13, 384});
    const at::Tensor up = random({hidden, 384});
    const at::Tensor down = random({384, hidden});
    const at::Tensor bias = random(hidden);
    const auto eager = [&] { at::linear(at::silu(at::linear(x, up, bias)), down); };
    const auto fused = [&] { mlp(x, up, down, Activation::Silu, /*gate_weight=*/std::nullopt, bias); };
    eager();  // cuBLAS cannot start up during a capture
    EXPECT_LE(Captured(fused).launches(), Captured(eager).launches()) << hidden;
  }
}

TEST_P(Layers, AnMlpOfAnOddModelWidthHasNoRoomForACopyOfAWeight) {
  if (!engine_expected()) GTEST_SKIP() << "this GPU or build has only the fallback";
  const at::Tensor x = at::randn({512, 4097}, on_device(at::kBFloat16)).requires_grad_();
  const at::Tensor up = at::zeros({8193, 4097}, x.options());
  const at::Tensor down = at::zeros({4097, 8193}, x.options());
  for (const at::Tensor& gate : {at::Tensor(), up}) {
    const auto step = [&] { torch::autograd::grad({mlp(x, up, down, Activation::Silu, gate)}, {x}, {x.detach()}); };
    EXPECT_LT(peak_bytes(step), up.nbytes());
  }
}

// The backward copies x and the incoming gradient for TMA.
TEST_P(Layers, AnMlpOfAnOddModelWidthKeepsItsEpilogues) {
  if (!engine_expected()) GTEST_SKIP() << "this GPU or build has only the fallback";
  for (const Shape& sizes : {Shape{16, 1001, 2048}, {16, 1002, 2731}, {1024, 1001, 2731}, {1024, 1004, 2048}}) {
    for (const bool gated : {false, true}) {
      const Case c =
          mlp_case({{sizes[0], sizes[1]}, sizes[2], Activation::Gelu, gated, /*bias=*/true, /*residual=*/true});
      for (const std::string& path : paths_of(c)) {
        EXPECT_TRUE(names_a_product(path) || path == "cp_async" || path == "padded_copy")
            << path << ": " << c.describe();
      }
      const Tensors inputs = leaves(c, draw(c, device()).inputs);
      EXPECT_EQ(Captured([&] { c.run(inputs); }).launches(), 2U) << c.describe();
    }
  }
}

// The three weights' gradients and one pre-activation's, where the pair of wgrads would hold both.
TEST_P(Layers, AnMlpOfFewTokensFreesOneGradientBeforeItsLastWgrad) {
  if (!engine_expected()) GTEST_SKIP() << "this GPU or build has only the fallback";
  constexpr std::int64_t kWeightBytes = std::int64_t{1024} * 16384 * 2;
  for (const bool recompute : {false, true}) {
    const Case c = mlp_case({.x = {1024, 1024}, .hidden = 16384, .recompute = recompute});
    const Sample sample = draw(c, device());
    EXPECT_LT(peak_bytes([&] { evaluate(c, sample); }), 4.5 * kWeightBytes);
  }
}

TEST_P(Layers, AnMlpsGradientsTakeThePlaceOfItsPreactivations) {
  if (!engine_expected()) GTEST_SKIP() << "this GPU or build has only the fallback";
  constexpr std::int64_t kHiddenBytes = std::int64_t{8192} * 4096 * 2;
  for (const bool recompute : {false, true}) {
    const Case c = mlp_case({.x = {8192, 128}, .hidden = 4096, .recompute = recompute});
    const Sample sample = draw(c, device());
    EXPECT_LT(peak_bytes([&] { evaluate(c, sample); }), 3.3 * kHiddenBytes);
    const Tensors inputs = leaves(c, sample.inputs);
    const std::int64_t before = live_bytes();
    const Tensors y = c.run(inputs);
    EXPECT_EQ(live_bytes() - before - static_cast<std::int64_t>(y[0].nbytes()), recompute ? 0 : 2 * kHiddenBytes);
  }
}

// The heads repeat one token, so that only the results take memory.
TEST_P(Layers, RopeReachesPast2To31Elements) {
  if (!has_free_bytes(std::int64_t{7} << 30)) GTEST_SKIP() << "needs more GPU memory";
  constexpr std::int64_t kLength = (1 << 24) + 1;
  const at::Tensor token = at::randn({1, 1, 1, 128}, on_device(at::kBFloat16));
  const at::Tensor weight = at::randn({128}, token.options());
  for (const std::int64_t pairs : {64, 63}) {
    const at::Tensor angles = at::randn({1, pairs}, on_device(at::kFloat));
    const at::Tensor want = std::get<0>(rope(token, token, angles, angles, false, weight));
    const at::Tensor q = token.expand({1, kLength, 1, 128});
    const at::Tensor cos = angles.expand({kLength, pairs});
    const at::Tensor got = std::get<0>(rope(q, q.narrow(2, 0, 0), cos, cos, false, weight));
    EXPECT_TRUE(got.equal(want.expand_as(got))) << pairs << " pairs";
  }
}

TEST_P(Layers, GatedActivationReachesPast2To31Elements) {
  if (!has_free_bytes(std::int64_t{13} << 30)) GTEST_SKIP() << "needs more GPU memory";
  const at::Tensor gate = at::zeros({65537, 32768}, on_device(at::kBFloat16));
  const at::Tensor up = at::zeros_like(gate);
  gate[-1].fill_(1);
  up[-1].fill_(2);
  const at::Tensor h = gated_activation(gate, up);
  EXPECT_TRUE(near(h[-1], 1.4609375));
  EXPECT_FALSE(h.slice(0, 0, -1).any().item<bool>());
}

TEST_P(Layers, TheLossReachesPast2To31Logits) {
  for (const at::ScalarType dtype : {at::kBFloat16, at::kFloat}) {
    const at::Tensor losses =
        linear_cross_entropy(at::randn({16385, 8}, on_device(dtype)), at::zeros({131072, 8}, on_device(dtype)),
                             at::randint(131072, {16385}, on_device(at::kLong)), {}, "none");
    EXPECT_TRUE(near(losses, 11.783502, 2e-6));
  }
}

// The shares of ignored tokens leave the last chunk short, the last chunk empty, and all but the first empty.
TEST_P(Layers, TheLossAddsUpItsChunks) {
  constexpr std::int64_t kVocabulary = 500001;
  const std::int64_t tokens = 2 * plan_chunks(16, kVocabulary, 2, 1).rows + 100;
  Cases cases;
  for (const double ignored : {0.0, 0.3, 0.9}) {
    cases.push_back(loss_case({{tokens, 16}, kVocabulary, "mean", /*bias=*/true, ignored}));
  }
  cases.push_back(loss_case({{tokens, 16}, kVocabulary, "none", false, 0.3}, at::kHalf));
  cases.push_back(loss_case({{tokens, 12}, kVocabulary, "sum", true, 0.3}, at::kFloat));
  cases.push_back(forcing("fallback", cases[1]));
  for (const char* kernel : {"128x256_2x1", "128x192_pingpong_1x2", "128x128_pingpong", "64x64"}) {
    cases.push_back(forcing(kernel, cases[0]));
  }
  check_all(cases, device());
}

TEST_P(Layers, TheLossTakesAGigabyteAtMostBeyondItsGradients) {
  for (const std::int64_t tokens : {8192, 81920}) {
    const Case c = loss_case({{tokens, 1024}, 151936});
    const Sample sample = draw(c, device());
    const double gradients = c.inputs[0].bytes() + c.inputs[1].bytes();
    EXPECT_LT(peak_bytes([&] { evaluate(c, sample); }), 1e9 + gradients + 2 * c.inputs[1].bytes()) << tokens;
    const Case forward = c.forward_only();
    if (engine_expected()) {
      EXPECT_LT(peak_bytes([&] { evaluate(forward, sample); }), 1e8) << "no logits are stored";
    }
  }
}

TEST_P(Layers, TheLossTakesThreeProductsAndOneWithoutGradients) {
  if (!engine_expected()) GTEST_SKIP() << "this GPU or build has only the fallback";
  const auto products = [](const Case& c) {
    return std::ranges::count_if(paths_of(c), [](const std::string& path) { return path.ends_with("_epilogue"); });
  };
  EXPECT_EQ(products(loss_case({{512, 256}, 5001, "mean"})), 3);
  EXPECT_EQ(products(loss_case({{512, 256}, 5001, "none"})), 4);
  EXPECT_EQ(products(loss_case({{512, 256}, 5001, "mean"}).forward_only()), 1);
}

// The sums' segments must be the tiles of the kernel that runs, whose choice has terms of its own for so few tokens.
TEST_P(Layers, TheLossOfFewTokensSumsOverAnyTileWidth) {
  Cases cases;
  for (std::int64_t vocabulary = 18000; vocabulary < 32000; vocabulary += 2000) {
    cases.push_back(loss_case({{60, 1024}, vocabulary, "none"}).forward_only());
    cases.back().inputs[1].layout = Layout::Transposed;
  }
  check_all(cases, device());
}

TEST_P(Layers, TheLossCopiesAnOddWeightOnlyForManyTokens) {
  const auto copies = [](std::int64_t tokens) {
    return std::ranges::count(paths_of(loss_case({{tokens, 250}, 5001, "mean"}).forward_only()), "padded_copy") > 0;
  };
  EXPECT_FALSE(copies(9));
  EXPECT_EQ(copies(512), engine_expected());
}

FUSEKIT_TEST_DEVICES(Layers, "cuda");

}  // namespace
}  // namespace fusekit::test

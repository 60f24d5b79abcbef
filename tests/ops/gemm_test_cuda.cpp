// The GEMM engine under linear and matmul: each of its choices, its fallback, its accuracy and its memory.
#include <ATen/ATen.h>
#include <c10/cuda/CUDAFunctions.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "fusekit/kernel_paths.h"
#include "fusekit/ops.h"
#include "gemm/epilogues/gate.h"
#include "harness/check.h"
#include "harness/compare.h"
#include "harness/device_cuda.h"
#include "harness/engine_cuda.h"
#include "harness/framed_cuda.h"
#include "harness/op.h"
#include "mlp/steps.h"
#include "specs/products.h"

namespace fusekit::test {
namespace {

/// The case as eager LibTorch runs it, in the same dtype.
Case eager(Case c) {
  c.run = c.reference;
  return c;
}

using Gemm = DeviceTest;

TEST_P(Gemm, EveryChoiceInEveryLayoutOnRaggedShapes) {
  // Few enough tiles for every split, and deep enough to go round the longest pipeline.
  Cases cases = every_engine_choice({{141, 1096, 136}});
  if (cases.empty()) FUSEKIT_SKIP_WITHOUT_ENGINE();
  // Several clusters each way; more tiles than multiprocessors; an output that TMA cannot address. Each choice comes
  // in about eight dtypes and layouts, so a quarter of these cases still meets nearly every choice.
  const Cases more = every_engine_choice({{589, 520, 584}, {1801, 72, 2504}, {77, 101, 45}});
  Random random(0);
  std::ranges::copy_if(more, std::back_inserter(cases), [&](const Case&) { return random.one_in(4); });
  check_all(cases, device());
}

TEST_P(Gemm, EveryChoiceRunsWhenForcedAndRepeatsItsBits) {
  const Cases cases = every_engine_choice({{141, 1096, 136}});
  if (cases.empty()) FUSEKIT_SKIP_WITHOUT_ENGINE();
  expect_all(cases, [](const Case& c) {
    const Sample sample = draw(c, device());
    const PathRecorder recorder;
    const Result first = evaluate(c, sample);
    const std::string forced = c.label.substr(c.label.rfind(kForcing) + kForcing.size());
    if (recorder.paths().front() != forced) return testing::AssertionFailure() << "not forced";
    return same_bits(c, evaluate(c, sample), first);
  });
}

// Ragged both ways; less than one tile; more tiles than multiprocessors.
TEST_P(Gemm, EveryKernelOfTheGateGivesItsThreeOutputsExactly) {
  if (!engine_expected()) FUSEKIT_SKIP_WITHOUT_ENGINE();
  constexpr std::int64_t kWidth = 392;
  std::set<std::string> ran;
  for (const auto& [tokens, hidden] : {std::array{269, 331}, {37, 41}, {1403, 4100}}) {
    const at::Tensor x = framed(tokens, kWidth, 0);
    const std::array weights = {framed(hidden, kWidth, 0), framed(hidden, kWidth, 8)};
    const at::Tensor biases = framed(2, hidden, 0);
    const auto project = [&](int i) { return at::linear(x.to(at::kFloat), weights.at(i).to(at::kFloat)) + biases[i]; };
    const at::Tensor want = at::stack({project(0).relu() * project(1), project(0), project(1)}).to(at::kHalf);
    for (const std::string& kernel : kernels_of({&Gate::kTraits})) {
      if (kernel == "fallback") continue;
      const ForceGemmKernel force(kernel);
      const PathRecorder recorder;
      const auto [h, z, up] = mlp_hidden(x, weights[0], weights[1], biases[0], biases[1], "relu", {true, true});
      EXPECT_TRUE(at::stack({h, z, up}).equal(want)) << recorder.paths()[0] << " on " << tokens << " x " << hidden;
      ran.insert(recorder.paths()[0]);
    }
  }
  for (const char* kernel :
       {"128x256", "64x64_split3", "256x136_swapped", "256x144_swapped_2x2", "256x152_swapped_1x4"}) {
    EXPECT_TRUE(ran.contains(kernel)) << kernel;
  }
}

// A short K with a large output, a long K, a small output and few rows decide the route.
TEST_P(Gemm, TheFallbackInFp32AddsEachInputOnce) {
  Cases cases;
  for (const auto& [m, k, n] :
       {std::array<std::int64_t, 3>{520, 40, 521}, {520, 1032, 521}, {40, 40, 72}, {11, 40, 72}}) {
    for (const Activation activation : {Activation::None, Activation::Gelu}) {
      for (const Shape& addend : {Shape{n}, Shape{1}, Shape{m, 1}, Shape{m, n}}) {
        cases.push_back(matmul_case({m, k, n, addend, activation}, at::kFloat));
      }
      for (const bool residual : {false, true}) {
        cases.push_back(linear_case({m, k, n, Shape{n}, activation, /*tf32=*/false, {}, residual}, at::kFloat));
      }
    }
  }
  check_all(cases, device());
}

TEST_P(Gemm, ForcedFallbackGivesTheSameResultsAndSaysSo) {
  Cases cases;
  for (const at::ScalarType dtype : dtypes_on(device())) {
    for (std::size_t turn = 0; turn < 2 * kActivationNames.size(); ++turn) {
      const Product product{72, 136, 88, Shape{72, 88}, nth_activation(turn), turn % 4 < 2, "fallback"};
      Case c = turn % 2 == 0 ? matmul_case(product, dtype) : linear_case(product, dtype);
      for (std::size_t i = 0; i < 2; ++i) c.inputs[i].layout = kLayouts.at((turn >> i) % 4);
      cases.push_back(c);
    }
  }
  expect_all(cases, [](const Case& c) {
    const PathRecorder recorder;
    if (auto verdict = check(c, draw(c, device()), device()); !verdict) return verdict;
    return testing::AssertionResult(recorder.paths().front().starts_with("fallback")) << "not labelled as a fallback";
  });
}

TEST_P(Gemm, TheFallbackSumsPast2To31Elements) {
  if (!has_free_bytes(std::int64_t{5} << 30)) GTEST_SKIP() << "needs more GPU memory";
  const at::Tensor x = at::zeros({(1 << 22) + 1, 512}, on_device(at::kHalf));
  x[0].fill_(1);
  x[-2].fill_(2);
  x[-1].fill_(4);
  const ForceGemmKernel force("fallback");
  EXPECT_TRUE(near(matmul(x.t(), x, std::nullopt), 21));
}

TEST_P(Gemm, Tf32ErrorIsWithinAFifthOfCublas) {
  Cases cases;
  for (const Activation activation : {Activation::None, Activation::Gelu}) {
    cases.push_back(linear_case({1024, 512, 768, Shape{768}, activation, true}, at::kFloat));
    cases.push_back(matmul_case({256, 4096, 512, std::nullopt, activation, true}, at::kFloat));
  }
  expect_all(cases, [](const Case& c) {
    // Truncation, unlike rounding, adds up where all terms have one sign.
    for (const bool all_positive : {false, true}) {
      Sample sample = draw(c, device());
      Sample wide;
      for (at::Tensor& input : sample.inputs)
        wide.inputs.push_back((all_positive ? input.abs_() : input).to(at::kDouble));
      wide.upstream = {(all_positive ? sample.upstream[0].abs_() : sample.upstream[0]).to(at::kDouble)};
      const auto tensors = [](const Result& result) {
        Tensors all = result.gradients;
        all.insert(all.begin(), result.outputs[0]);
        return all;
      };
      const Tensors exact = tensors(evaluate(eager(c), wide));
      const Tensors ours = tensors(evaluate(c, sample));
      const Tensors cublas = tensors(evaluate(eager(c), sample));
      for (std::size_t i = 0; i < exact.size(); ++i) {
        const auto error = [&](const Tensors& got) {
          return ((got[i] - exact[i]).norm() / exact[i].norm()).item<double>();
        };
        // A bias gradient may involve no product, and then has only the error of a sum in fp32.
        if (error(ours) <= std::max(1.2 * error(cublas), arithmetic_error(at::kFloat, 0))) continue;
        return testing::AssertionFailure()
               << (i == 0 ? "y" : "d_" + c.inputs[i - 1].name) << " has error " << error(ours) << ", cuBLAS "
               << error(cublas) << (all_positive ? ", all positive" : "");
      }
    }
    return testing::AssertionSuccess();
  });
}

TEST_P(Gemm, PeakMemoryIsNoMoreThanEagers) {
  Cases cases;
  for (const at::ScalarType dtype : {at::kHalf, at::kFloat}) {
    for (std::size_t turn = 0; turn < kActivationNames.size(); ++turn) {
      Product product{4096, 512, 2048, Shape{2048}, nth_activation(turn), true};
      cases.push_back(linear_case(product, dtype));
      cases.push_back(matmul_case(product, dtype));
      product.addend.reset();  // eager's sum for a bias takes much scratch memory, which would hide a waste of ours
      cases.push_back(linear_case(product, dtype));
    }
  }
  expect_all(cases, [](const Case& c) {
    const Sample sample = draw(c, device());
    const std::int64_t ours = peak_bytes([&] { evaluate(c, sample); });
    std::int64_t allowed = peak_bytes([&] { evaluate(eager(c), sample); });
    // TF32 operands must be K-major, which may take one transposed copy of the output's gradient.
    if (c.inputs[0].dtype == at::kFloat) allowed += static_cast<std::int64_t>(sample.upstream[0].nbytes());
    return testing::AssertionResult(ours <= allowed) << ours << " bytes, over " << allowed;
  });
}

// Autograd's thread has no CUDA context until a call makes one current, so this test needs a fresh process.
TEST_P(Gemm, FirstBackwardOfAProcessIsAMatmul) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto first_backward = [] {
    const at::Tensor ones = at::ones({64, 64}, at::kHalf).to(device());
    const at::Tensor a = ones.clone().requires_grad_();
    matmul(a, ones, std::nullopt).backward(ones);
    std::_Exit(a.grad().cpu().eq(64).all().item<bool>() ? EXIT_SUCCESS : EXIT_FAILURE);
  };
  EXPECT_EXIT(first_backward(), testing::ExitedWithCode(EXIT_SUCCESS), "");
}

FUSEKIT_TEST_DEVICES(Gemm, "cuda");

}  // namespace
}  // namespace fusekit::test

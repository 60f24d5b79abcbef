// The GEMM engine under linear and matmul: each of its choices, its fallback, its accuracy and its memory.
#include <ATen/ATen.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <c10/cuda/CUDAFunctions.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "fusekit/kernel_paths.h"
#include "fusekit/ops.h"
#include "gemm/epilogues/gate.h"
#include "gemm/gemm_op.h"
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

testing::AssertionResult multiplies_in_place(const std::string& kernel, const at::Tensor& a, const at::Tensor& b,
                                             bool one_launch) {
  const at::Tensor want = a.to(at::kFloat).mm(b.to(at::kFloat)).to(at::kHalf);
  const ForceGemmKernel force(kernel);
  const PathRecorder recorder;
  const bool is_right = gemm_op(a, b, std::nullopt, "none", std::nullopt, one_launch).equal(want);
  const bool in_place = recorder.paths() == std::vector<std::string>{kernel, "cp_async"};
  return testing::AssertionResult(is_right && in_place)
         << kernel << (is_right ? " did not run in place" : " is wrong") << " on " << a.sizes() << a.strides() << " by "
         << b.sizes() << b.strides();
}

TEST_P(Gemm, EveryChoiceReadsAnOddPitchInPlace) {
  if (!engine_expected()) FUSEKIT_SKIP_WITHOUT_ENGINE();
  for (const auto& [m, k, n] : {std::array<std::int64_t, 3>{141, 1094, 136}, {3, 1090, 8}, {40, 196, 20008}}) {
    for (int majors = 0; majors < 4; ++majors) {
      const at::Tensor a = framed(m, k, 0, majors / 2 == 0);
      const bool row_major = majors % 2 == 0;
      const std::vector<std::string> kernels = gemm_kernels(a, framed(k, n, 2, row_major));
      EXPECT_FALSE(kernels.empty());
      for (const std::int64_t margin : {2, 4}) {
        const at::Tensor b = framed(k, n, margin, row_major);
        for (const std::string& kernel : kernels) EXPECT_TRUE(multiplies_in_place(kernel, a, b, /*one_launch=*/false));
      }
    }
  }
}

TEST_P(Gemm, OneLaunchReadsBothOperandsInPlaceAtAnyAlignment) {
  if (!engine_expected()) FUSEKIT_SKIP_WITHOUT_ENGINE();
  // Few enough tiles to split K; less than a k-tile; more tiles than multiprocessors.
  for (const auto& [m, k, n] : {std::array<std::int64_t, 3>{141, 1094, 203}, {3, 21, 8}, {2101, 197, 1800}}) {
    for (const auto& [a_margin, b_margin] : {std::pair{0, 1}, {1, 0}, {1, 3}, {2, 2}, {4, 1}, {6, 4}}) {
      for (int majors = 0; majors < 4; ++majors) {
        const at::Tensor a = framed(m, k, a_margin, majors / 2 == 0);
        const at::Tensor b = framed(k, n, b_margin, majors % 2 == 0);
        for (const char* kernel : {"128x128", "128x64", "64x128", "64x64"}) {
          EXPECT_TRUE(multiplies_in_place(kernel, a, b, /*one_launch=*/true));
          if (k > 1000) {
            EXPECT_TRUE(multiplies_in_place(std::string(kernel) + "_split2", a, b, /*one_launch=*/true));
          }
        }
      }
    }
  }
}

// An odd pitch gives the rows every misalignment. A line's ninth vector may then cross the end of K, or of the tensor.
TEST_P(Gemm, RealignsLinesWhereverKEnds) {
  if (!engine_expected()) FUSEKIT_SKIP_WITHOUT_ENGINE();
  for (std::int64_t k = 119; k <= 137; ++k) {
    for (int majors = 0; majors < 4; ++majors) {
      const at::Tensor a = framed(131, k, 1, majors / 2 == 0);
      const at::Tensor b = framed(k, 67, 3, majors % 2 == 0);
      for (const char* kernel : {"128x128", "64x64_split2"}) {
        EXPECT_TRUE(multiplies_in_place(kernel, a, b, /*one_launch=*/true));
        if (k % 2 == 1) {
          EXPECT_TRUE(multiplies_in_place(kernel, a.clone(), b.clone(), /*one_launch=*/true));
        }
      }
    }
  }
}

TEST_P(Gemm, FewRowsReadBothOperandsInPlace) {
  if (!engine_expected()) FUSEKIT_SKIP_WITHOUT_ENGINE();
  int through_workspace = 0;
  // More tiles than multiprocessors; few enough to split K in a cluster; so few that K goes through a workspace.
  for (const auto& [m, k, n] : {std::array<std::int64_t, 3>{9, 198, 20011}, {14, 1094, 203}, {40, 30002, 21}}) {
    for (const auto& [a_margin, b_margin] : {std::pair{0, 1}, {1, 3}, {2, 2}, {0, 4}}) {
      for (const bool row_major : {false, true}) {
        const at::Tensor a = framed(m, k, a_margin);
        const at::Tensor b = framed(k, n, b_margin, row_major);
        const at::Tensor addend = framed(m, n, 1);
        const PathRecorder recorder;
        const at::Tensor got = gemm_op(a, b, addend, "relu", std::nullopt, /*one_launch=*/false);
        const std::vector<std::string> paths = recorder.paths();
        EXPECT_TRUE(got.equal(addend.to(at::kFloat).addmm(a.to(at::kFloat), b.to(at::kFloat)).relu().to(at::kHalf)))
            << paths[0] << " on " << a.sizes() << a.strides() << " by " << b.sizes() << b.strides();
        EXPECT_EQ(paths, (std::vector<std::string>{paths[0], "cp_async"}));
        through_workspace += paths[0].ends_with("_workspace") ? 1 : 0;
      }
    }
  }
  EXPECT_GT(through_workspace, 0);
}

TEST_P(Gemm, EveryChoiceReadsBothOperandsOfWholeWordsInPlace) {
  if (!engine_expected()) FUSEKIT_SKIP_WITHOUT_ENGINE();
  const at::Tensor a = framed(141, 1094, 2);
  for (const bool row_major : {false, true}) {
    const at::Tensor b = framed(1094, 810, 2, row_major);
    const PathRecorder recorder;
    EXPECT_TRUE(fusekit::matmul(a, b).equal(a.to(at::kFloat).mm(b.to(at::kFloat)).to(at::kHalf)));
    EXPECT_EQ(std::ranges::count(recorder.paths(), "padded_copy"), 0);
    const std::vector<std::string> kernels = gemm_kernels(a, b);
    EXPECT_FALSE(kernels.empty());
    for (const std::string& kernel : kernels) EXPECT_TRUE(multiplies_in_place(kernel, a, b, /*one_launch=*/false));
  }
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

// Each of the three operands has a pitch and an address of its own.
TEST_P(Gemm, EveryKernelOfTheGateReadsOddPitchesInPlace) {
  if (!engine_expected()) FUSEKIT_SKIP_WITHOUT_ENGINE();
  constexpr std::int64_t kWidth = 653;
  std::set<std::string> ran;
  for (const auto& [x_margin, gate_margin, up_margin] : {std::array{0, 0, 1}, {0, 2, 4}, {1, 0, 0}, {2, 3, 6}}) {
    const at::Tensor x = framed(269, kWidth, x_margin);
    const at::Tensor gate_weight = framed(331, kWidth, gate_margin);
    const at::Tensor up_weight = framed(331, kWidth, up_margin);
    const auto project = [&](const at::Tensor& weight) { return x.to(at::kFloat).mm(weight.t().to(at::kFloat)); };
    const at::Tensor want = project(gate_weight).relu().mul(project(up_weight)).to(at::kHalf);
    for (const std::string& kernel : kernels_of({&Gate::kTraits})) {
      if (kernel == "fallback") continue;
      const ForceGemmKernel force(kernel);
      const PathRecorder recorder;
      const at::Tensor h = std::get<0>(mlp_hidden(x, gate_weight, up_weight, {}, {}, "relu", {true, false}));
      const std::vector<std::string> paths = recorder.paths();
      EXPECT_TRUE(h.equal(want)) << paths[0] << " with margins " << x_margin << gate_margin << up_margin;
      EXPECT_EQ(paths, (std::vector<std::string>{paths[0], "gate_epilogue", "cp_async"}));
      ran.insert(paths[0]);
    }
  }
  for (const char* kernel : {"128x128", "128x128_split2", "64x128", "64x64", "64x64_split3"}) {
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

TEST_P(Gemm, EveryChoiceSumsALinearLayersBiasGradient) {
  const auto operand = at::zeros({1096, 136}, at::device(device()).dtype(at::kHalf));
  Cases cases;
  for (const std::string& kernel : gemm_kernels(operand.t(), operand)) {
    if (kernel.ends_with("_workspace")) continue;  // their second kernel does not see the operands
    // From one tile across the weight's gradient to more tiles than can share that gradient's rows.
    for (const std::int64_t in_features : {24, 264, 1160}) {
      const std::int64_t out_features = in_features == 264 ? 136 : 72;
      const Product product{1093,  in_features, out_features, Shape{out_features}, nth_activation(cases.size() % 4),
                            false, kernel};
      cases.push_back(linear_case(product, cases.size() % 2 == 0 ? at::kHalf : at::kBFloat16));
    }
  }
  if (cases.empty()) FUSEKIT_SKIP_WITHOUT_ENGINE();
  expect_all(cases, [](const Case& c) {
    const PathRecorder recorder;
    if (auto verdict = check(c, draw(c, device()), device()); !verdict) return verdict;
    return testing::AssertionResult(std::ranges::count(recorder.paths(), "bias_in_product") > 0) << "summed in a pass";
  });
}

TEST_P(Gemm, GradientsSideBySideAreRightAndRepeatTheirBits) {
  Cases cases;
  for (const at::ScalarType dtype : {at::kBFloat16, at::kFloat}) {
    for (const Product& shape : std::vector<Product>{{3001, 264, 1000}, {1801, 648, 2504}, {9000, 136, 520}}) {
      for (const Activation activation : {Activation::None, Activation::Silu}) {
        const Product product{shape.m, shape.k, shape.n, Shape{shape.n}, activation, true};
        cases.insert(cases.end(), {linear_case(product, dtype), matmul_case(product, dtype)});
      }
    }
  }
  int side_by_side = 0;
  expect_all(cases, [&](const Case& c) {
    const Sample sample = draw(c, device());
    if (auto verdict = check(c, sample, device()); !verdict) return verdict;
    const PathRecorder recorder;
    const Result first = evaluate(c, sample);
    side_by_side += static_cast<int>(std::ranges::count(recorder.paths(), "side_by_side"));
    return same_bits(c, evaluate(c, sample), first);
  });
  EXPECT_EQ(side_by_side > 0, engine_expected());
}

/// Expects exact gradients of `a @ b`, each laid out like its operand. Returns the paths that they took.
std::vector<std::string> expect_exact_gradients(const at::Tensor& a, const at::Tensor& b) {
  const at::Tensor dz = framed(a.size(0), b.size(1), 0);
  const PathRecorder recorder;
  const auto [da, db] = gemm_backward(dz, a, b, {a.stride(0) == 1, b.stride(0) == 1}, /*may_copy_b=*/true);
  EXPECT_TRUE(da.equal(dz.to(at::kFloat).mm(b.t().to(at::kFloat)).to(at::kHalf))) << a.strides() << b.strides();
  EXPECT_TRUE(db.equal(a.t().to(at::kFloat).mm(dz.to(at::kFloat)).to(at::kHalf))) << a.strides() << b.strides();
  return recorder.paths();
}

TEST_P(Gemm, AWgradThatFillsItsWavesPoorlyGoesToCublas) {
  if (!engine_expected()) FUSEKIT_SKIP_WITHOUT_ENGINE();
  if (at::cuda::getCurrentDeviceProperties()->multiProcessorCount != 132) GTEST_SKIP() << "the shape is for 132 SMs";
  for (const bool row_major : {false, true}) {
    const auto paths = expect_exact_gradients(framed(8093, 1152, 0), framed(1152, 4304, 0, row_major));
    EXPECT_EQ(paths, (std::vector<std::string>{paths[0], "fallback_cublas"}));
  }
}

TEST_P(Gemm, TheDgradOfFewRowsReadsAnOddPitchInPlace) {
  if (!engine_expected()) FUSEKIT_SKIP_WITHOUT_ENGINE();
  for (const bool row_major : {false, true}) {
    const at::Tensor b = framed(1094, 810, 2, row_major);
    const auto paths = expect_exact_gradients(framed(141, 1094, 0), b);
    EXPECT_EQ(std::ranges::count(paths, "cp_async"), 1);
    EXPECT_EQ(std::ranges::count(paths, "padded_copy"), 0);
    // A column-major gradient is computed transposed, and then has many rows.
    EXPECT_EQ(expect_exact_gradients(framed(141, 1094, 0, /*row_major=*/false), b)[0], "padded_copy");
  }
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

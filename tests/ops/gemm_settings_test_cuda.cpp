// Products obey LibTorch's switches and the current CUDA context, as ATen's do.
#include <ATen/ATen.h>
#include <ATen/cuda/CUDAGreenContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <cstdlib>

#include "fusekit/kernel_paths.h"
#include "fusekit/ops.h"
#include "harness/compare.h"
#include "harness/device_cuda.h"
#include "harness/engine_cuda.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

class GemmSettings : public DeviceTest {
 protected:
  static constexpr double kFp32Error = 1e-6;

  /// Of an fp32 `linear`, against fp64.
  static double error_of_linear() {
    const at::Tensor x = at::randn({256, 512}, on_device(at::kFloat));
    const at::Tensor exact = at::linear(x.to(at::kDouble), x.to(at::kDouble));
    return ((fusekit::linear(x, x) - exact).norm() / exact.norm()).item<double>();
  }

  static std::vector<std::string> paths_of(const at::Tensor& x, const at::Tensor& weight,
                                           const std::optional<at::Tensor>& bias = std::nullopt) {
    const PathRecorder recorder;
    fusekit::linear(x, weight, bias);
    return recorder.paths();
  }

  static at::Tensor bf16(at::IntArrayRef sizes) { return at::randn(sizes, on_device(at::kBFloat16)); }
};

TEST_P(GemmSettings, NoTf32GuardGivesFp32) {
  at::globalContext().setAllowTF32CuBLAS(true);
  const auto restore = c10::make_scope_exit([] { at::globalContext().setAllowTF32CuBLAS(false); });
  EXPECT_GT(error_of_linear(), 10 * kFp32Error);
  const at::NoTF32Guard guard;
  EXPECT_LT(error_of_linear(), kFp32Error);
}

// The variable is read once, so this test needs a fresh process.
TEST_P(GemmSettings, Tf32OverrideGivesFp32) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto overridden = [] {
    setenv("NVIDIA_TF32_OVERRIDE", "0", /*replace=*/1);
    at::globalContext().setAllowTF32CuBLAS(true);
    std::_Exit(error_of_linear() < kFp32Error ? EXIT_SUCCESS : EXIT_FAILURE);
  };
  EXPECT_EXIT(overridden(), testing::ExitedWithCode(EXIT_SUCCESS), "");
}

TEST_P(GemmSettings, WithoutSplitKARowHasTheSameBitsInAnyBatch) {
  if (!engine_expected()) GTEST_SKIP() << "cuBLAS chooses the order of the sums";
  at::Context& context = at::globalContext();
  const auto allow = [&](bool allowed) {
    context.setAllowBF16ReductionCuBLAS(allowed, allowed);
    context.setAllowFP16ReductionCuBLAS(allowed, allowed);
  };
  allow(false);
  const auto restore = c10::make_scope_exit([&] { allow(true); });
  for (const at::ScalarType dtype : {at::kBFloat16, at::kHalf}) {
    for (const std::int64_t k : {4096, 2730, 14336}) {
      const at::Tensor x = at::randn({3001, k}, on_device(dtype));
      const at::Tensor weight = at::randn({2560, k}, on_device(dtype)) / 64;
      const at::Tensor bias = weight.select(1, 0).contiguous();
      const at::Tensor whole = fusekit::linear(x, weight, bias, Activation::Gelu);
      for (const std::int64_t rows : {1, 7, 196, 1000}) {
        const at::Tensor part = fusekit::linear(x.slice(0, -rows), weight, bias, Activation::Gelu);
        EXPECT_TRUE(same_bits(part, whole.slice(0, -rows))) << rows << " x " << k;
      }
    }
  }
}

TEST_P(GemmSettings, TheCarveOutIsLeftFree) {
  if (!engine_expected()) GTEST_SKIP() << "cuBLAS chooses the grid";
  const at::Tensor x = bf16({4096, 4096});
  const int sms = at::cuda::getCurrentDeviceProperties()->multiProcessorCount;
  const auto ctas = [&] { return Captured([&] { fusekit::linear(x, x); }).most_ctas(); };
  EXPECT_GT(ctas(), sms - 8);
  at::globalContext()._setSMCarveout_EXPERIMENTAL(8);
  const auto restore = c10::make_scope_exit([] { at::globalContext()._setSMCarveout_EXPERIMENTAL(std::nullopt); });
  EXPECT_LE(ctas(), sms - 8);
}

// The green context must see the first call of a process.
TEST_P(GemmSettings, PlansFollowTheCurrentContext) {
  if (!engine_expected()) GTEST_SKIP() << "cuBLAS chooses the kernels";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto green_first = [] {
    const at::Tensor x = bf16({64, 16384});
    const at::Tensor weight = bf16({1024, 16384});
    const auto green = at::cuda::GreenContext::create(16, std::nullopt);
    green->setContext();
    const std::vector<std::string> on_16 = paths_of(x, weight);
    green->popContext();
    const std::vector<std::string> on_all = paths_of(x, weight);
    const c10::cuda::CUDAStreamGuard guard(green->Stream());
    // 16 tiles fill the green context, and need a split on the whole GPU.
    const bool splits = on_all.front().find("split") != std::string::npos || on_all.front().ends_with("_workspace");
    const bool right = on_16 != on_all && splits && paths_of(x, weight) == on_16;
    std::_Exit(right && cudaDeviceSynchronize() == cudaSuccess ? EXIT_SUCCESS : EXIT_FAILURE);
  };
  EXPECT_EXIT(green_first(), testing::ExitedWithCode(EXIT_SUCCESS), "");
}

TEST_P(GemmSettings, OrdinaryProductsRunOnTheEngine) {
  for (const std::int64_t k : {1024, 588, 67}) {
    EXPECT_EQ(!paths_of(bf16({2048, k}), bf16({1024, k})).back().starts_with("fallback"), engine_expected()) << k;
  }
}

TEST_P(GemmSettings, APlainRaggedProductWithALongKGoesToCublasUnlessAKernelIsForced) {
  const at::Tensor x = bf16({503, 9472});
  const at::Tensor weight = bf16({6400, 9472});
  EXPECT_EQ(paths_of(x, weight).back(), "fallback_cublas");
  EXPECT_EQ(paths_of(x, weight, bf16({6400})).back(), "fallback_cublas");
  const ForceGemmKernel force("128x128");
  EXPECT_EQ(paths_of(x, weight).back() == "128x128", engine_expected());
}

TEST_P(GemmSettings, TheAddendOfARaggedProductIsAddedBeforeTheRounding) {
  // Each product is one more than a power of two, and the dtype would round that one away.
  for (const auto& [dtype, power] : {std::pair{at::kBFloat16, 256}, {at::kHalf, 2048}}) {
    for (const auto& [m, k, n] :
         {std::array{503, 9472, 6400}, {1420, 5632, 512}, {8748, 4304, 896}, {133, 4096, 8200}, {1348, 1600, 1280}}) {
      const at::Tensor x = at::ones({m, k}, on_device(dtype));
      const at::Tensor weight = at::zeros({n, k}, x.options());
      weight.narrow(1, 0, power / 2).fill_(2);
      weight.select(1, k - 1).fill_(1);
      const at::Tensor bias = at::full({n}, -power, x.options());
      const at::Tensor by_row = at::arange(m, x.options().dtype(at::kInt)).remainder(7).to(dtype).unsqueeze(1);
      for (const at::Tensor& b : {weight.t(), weight.t().contiguous()}) {
        SCOPED_TRACE(c10::str(m, " x ", k, " x ", n, ' ', dtype));
        EXPECT_TRUE(near(fusekit::matmul(x, b, bias), 1));
        EXPECT_TRUE(near(fusekit::matmul(x, b, bias + by_row), by_row + 1));
      }
    }
  }
}

FUSEKIT_TEST_DEVICES(GemmSettings, "cuda");

}  // namespace
}  // namespace fusekit::test

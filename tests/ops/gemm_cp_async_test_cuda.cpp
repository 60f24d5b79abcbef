// The GEMM engine reads operands that TMA refuses where they lie, exactly, and nothing beside them.
#include <ATen/ATen.h>

#include <algorithm>
#include <set>

#include "fusekit/kernel_paths.h"
#include "fusekit/ops.h"
#include "gemm/epilogues/gate.h"
#include "gemm/gemm_op.h"
#include "harness/engine_cuda.h"
#include "harness/framed_cuda.h"
#include "harness/op.h"
#include "mlp/steps.h"
#include "specs/products.h"

namespace fusekit::test {
namespace {

using GemmCpAsync = DeviceTest;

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

TEST_P(GemmCpAsync, EveryChoiceReadsAnOddPitchInPlace) {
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

TEST_P(GemmCpAsync, OneLaunchReadsBothOperandsInPlaceAtAnyAlignment) {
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
TEST_P(GemmCpAsync, RealignsLinesWhereverKEnds) {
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

TEST_P(GemmCpAsync, FewRowsReadBothOperandsInPlace) {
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

TEST_P(GemmCpAsync, EveryChoiceReadsBothOperandsOfWholeWordsInPlace) {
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

// Each of the three operands has a pitch and an address of its own.
TEST_P(GemmCpAsync, EveryKernelOfTheGateReadsOddPitchesInPlace) {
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

FUSEKIT_TEST_DEVICES(GemmCpAsync, "cuda");

}  // namespace
}  // namespace fusekit::test

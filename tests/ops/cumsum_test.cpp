// cumsum on inputs with known answers, with both algorithms.
#include "fusekit/cumsum.h"

#include <ATen/ATen.h>

#include "harness/compare.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

constexpr std::array kAlgorithms = {"scan", "matmul"};

class Cumsum : public DeviceTest {
 protected:
  static at::Tensor offsets(at::IntArrayRef values) { return at::tensor(values).to(device()); }
};

TEST_P(Cumsum, BeyondTheGridLimit) {
  const at::Tensor x = at::ones({70000, 32, 6}, on_device(at::kHalf));
  for (const char* algorithm : kAlgorithms) {
    const auto [least, most] = at::aminmax(fusekit::cumsum(x, 1, {.algorithm = algorithm}), 0);
    EXPECT_TRUE(near(least, at::arange(1, 33).view({32, 1}))) << algorithm;
    EXPECT_TRUE(near(most, least)) << algorithm;
  }
}

TEST_P(Cumsum, CarriesInFp32AndUsesNoTf32) {
  for (const char* algorithm : kAlgorithms) {
    const at::Tensor halves = at::ones({1, 4096, 2}, on_device(at::kHalf));
    EXPECT_TRUE(near(fusekit::cumsum(halves, 1, {.algorithm = algorithm})[0][-1], 4096)) << algorithm;
    const at::Tensor floats = at::full({1, 64, 16}, 1 + 0x1p-12, on_device(at::kFloat));
    EXPECT_TRUE(near(fusekit::cumsum(floats, 1, {.algorithm = algorithm})[0][-1], 64.015625)) << algorithm;
  }
}

TEST_P(Cumsum, OneLongSequenceHasTheSameBitsOnEveryRun) {
  const at::Tensor x = at::rand({1, 1000000, 1}, on_device(at::kFloat));
  for (const char* algorithm : kAlgorithms) {
    const at::Tensor first = fusekit::cumsum(x, 1, {.algorithm = algorithm});
    for (int run = 0; run < (device().is_cuda() ? 100 : 1); ++run) {
      ASSERT_TRUE(same_bits(fusekit::cumsum(x, 1, {.algorithm = algorithm}), first)) << algorithm;
    }
  }
}

TEST_P(Cumsum, PositionsThatNoSequenceCoversAreZero) {
  const PoisonedAllocations poison(device());
  for (const char* algorithm : kAlgorithms) {
    const at::Tensor x = at::ones({1, 128, 2}, on_device(at::kFloat)).requires_grad_();
    const at::Tensor y = fusekit::cumsum(x, 1, {.cu_seqlens = offsets({0, 50, 100}), .algorithm = algorithm});
    y.sum().backward();
    EXPECT_TRUE(near(y[0][99], 50)) << algorithm;
    EXPECT_TRUE(near(y.slice(1, 100), 0)) << algorithm;
    EXPECT_TRUE(near(x.grad().slice(1, 100), 0)) << algorithm;
  }
}

TEST_P(Cumsum, FollowsOffsetsThatWereOverwritten) {
  const at::Tensor x = at::ones({128}, on_device(at::kFloat));
  const at::Tensor bounds = offsets({0, 64, 128});
  EXPECT_TRUE(near(fusekit::cumsum(x, 0, {.cu_seqlens = bounds})[10], 11));
  bounds[1].fill_(10);
  EXPECT_TRUE(near(fusekit::cumsum(x, 0, {.cu_seqlens = bounds})[10], 1));
}

TEST_P(Cumsum, WrongOffsetsOnTheGpuReachNothingOutside) {
  if (device().is_cpu()) GTEST_SKIP() << "offsets on the CPU can be read and checked";
  const at::Tensor x = lay_out(at::ones({2, 300, 64}, on_device(at::kFloat)), Layout::Heads);  // NaN lies all round.
  const PoisonedAllocations poison(device());
  for (const char* algorithm : kAlgorithms) {
    for (const Shape& wrong : {Shape{-50, 20, 400}, Shape{250, 10, 100, 0}, Shape{INT64_MIN, 7, INT64_MAX}}) {
      const at::Tensor y = fusekit::cumsum(x, 1, {.cu_seqlens = offsets(wrong), .algorithm = algorithm});
      EXPECT_TRUE(near(y, 150, 150)) << algorithm << ' ' << c10::str(at::IntArrayRef(wrong));
    }
  }
}

TEST_P(Cumsum, WrongOptionsAreRefused) {
  const at::Tensor x = at::ones({4, 8}, on_device(at::kFloat));
  const auto refused = [&](const CumsumOptions& options, const char* argument, const char* what_came) {
    return refuses([&] { fusekit::cumsum(x, 1, options); }, {"cumsum", argument, what_came});
  };
  EXPECT_TRUE(refuses([&] { fusekit::cumsum(x, 5); }, {"cumsum", "dim", "5"}));
  EXPECT_TRUE(refused({.chunk_size = -3}, "chunk_size", "-3"));
  EXPECT_TRUE(refused({.cu_seqlens = x[0]}, "cu_seqlens", "fp32"));
  EXPECT_TRUE(refused({.cu_seqlens = offsets({0, 8}).view({1, 2})}, "cu_seqlens", "[1, 2]"));
  EXPECT_TRUE(refused({.out_dtype = at::kInt}, "out_dtype", "int32"));
  EXPECT_TRUE(refused({.algorithm = "tree"}, "algorithm", "tree"));
}

FUSEKIT_TEST_DEVICES(Cumsum, "cpu", "cuda");

}  // namespace
}  // namespace fusekit::test

// Volume and concurrency on the GPU, where races and leaks show that single calls hide.
#include <ATen/ATen.h>
#include <c10/cuda/CUDAGuard.h>

#include <algorithm>
#include <future>
#include <latch>

#include "fusekit/ops.h"
#include "harness/check.h"
#include "harness/compare.h"
#include "harness/device_cuda.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

using Stress = OpTest;

TEST_P(Stress, RandomCases) {
  constexpr std::uint64_t kCasesOverAllOps = 2000;
  constexpr std::uint64_t kFirstSeed = 1000;
  Cases cases;
  while (cases.size() * all_ops().size() < kCasesOverAllOps) {
    cases.push_back(random_case(op(), device(), kFirstSeed + cases.size()));
  }
  check_all(cases, device());
}

TEST_P(Stress, MemoryDoesNotGrow) {
  expect_all(op().typical(at::kBFloat16), [](const Case& c) {
    const Sample sample = draw(c, device());
    evaluate(c, sample);
    const std::int64_t before = live_bytes();
    for (int call = 0; call < 100; ++call) evaluate(c, sample);
    return testing::AssertionResult(live_bytes() == before) << "grew by " << live_bytes() - before << " bytes";
  });
}

FUSEKIT_TEST_OPS(Stress, {at::kCUDA});

/// Ops in a seeded order on square tensors. Each op takes the previous op's result as its data and weights.
class Chain {
 public:
  Chain(std::int64_t size, int length) {
    Random random(size);
    std::vector<OpSpec> ops = all_ops();
    std::erase_if(ops, std::not_fn(has_rows));
    for (int i = 0; i < length; ++i) {
      const OpSpec& op = ops.at(random.between(0, std::ssize(ops) - 1));
      Case c = op.rows(size, size, at::kBFloat16);
      if (random.one_in(2)) c = c.forward_only();
      links_.push_back({c, draw(c, at::kCUDA, i)});
    }
  }

  /// Returns the state after every second link. Other tensors are freed at once, for later kernels to reuse.
  Tensors run(const std::function<void()>& after_each) const {
    Tensors checkpoints;
    at::Tensor state = links_.front().sample.inputs[0];
    for (std::size_t i = 0; i < links_.size(); ++i) {
      state = links_[i].apply(state);
      after_each();
      if (i % 2 == 0) continue;
      // Scale and fresh noise keep the values finite and spread out.
      state = rms_norm(state, std::nullopt);
      after_each();
      state = std::get<0>(add_rms_norm(state, links_[i].sample.inputs[0], std::nullopt));
      after_each();
      checkpoints.push_back(state);
    }
    return checkpoints;
  }

 private:
  struct Link {
    Case c;
    Sample sample;

    [[nodiscard]] at::Tensor apply(const at::Tensor& state) const {
      Sample fed = sample;
      fed.inputs[0] = state;
      if (std::ranges::none_of(c.inputs, &Operand::written)) {
        for (at::Tensor& input : fed.inputs) input = input.dim() == 1 ? state[-1] : state;
      }
      const Result result = evaluate(c, fed);
      return c.has_backward() ? result.gradients[0] : result.outputs[0];
    }
  };

  std::vector<Link> links_;
};

using StressOfAllOps = DeviceTest;

TEST_P(StressOfAllOps, LongChainsMatchTheSameChainSynchronised) {
  constexpr int kLength = 200;
  for (const std::int64_t size : {64, 264, 1024}) {
    const Tensors want = Chain(size, kLength).run(c10::cuda::device_synchronize);
    ASSERT_TRUE(want.back().isfinite().all().item<bool>());
    const Tensors eager = Chain(size, kLength).run([] {});
    // Only in a graph do small kernels follow each other closely enough to overlap.
    const Chain chain(size, kLength);
    Tensors replayed;
    Captured graph([&] { replayed = chain.run([] {}); });
    graph.replay();
    for (std::size_t i = 0; i < want.size(); ++i) {
      ASSERT_TRUE(same_bits(eager[i], want[i])) << "eager, size " << size << ", after link " << 2 * i + 1;
      ASSERT_TRUE(same_bits(replayed[i], want[i])) << "graph, size " << size << ", after link " << 2 * i + 1;
    }
  }
}

TEST_P(StressOfAllOps, FourThreadsOnFourStreams) {
  constexpr int kThreads = 4;
  constexpr int kRounds = 10;
  Cases cases;
  for (const OpSpec& op : all_ops()) {
    for (const std::int64_t rows : {40, 4096}) cases.push_back(op.example(rows, 2048, at::kHalf));
  }
  std::latch start(kThreads);
  const auto work = [&](int thread) {
    const c10::cuda::CUDAStreamGuard stream(c10::cuda::getStreamFromPool());
    start.arrive_and_wait();
    std::vector<Result> results;
    for (const Case& c : cases) {
      const Sample sample = draw(c, device(), thread);
      const Result first = evaluate(c, sample.to(device()));
      std::vector<Result> reruns(kRounds);
      for (Result& rerun : reruns) rerun = evaluate(c, sample.to(device()));
      for (const Result& rerun : reruns) EXPECT_TRUE(same_bits(c, rerun, first)) << c.describe();
      results.push_back(first);
    }
    return results;
  };
  std::vector<std::future<std::vector<Result>>> threads(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) threads[thread] = std::async(std::launch::async, work, thread);
  for (const auto& thread : threads) thread.wait();
  c10::cuda::device_synchronize();

  for (int thread = 0; thread < kThreads; ++thread) {
    const std::vector<Result> results = threads[thread].get();
    for (std::size_t i = 0; i < cases.size(); ++i) {
      const Result alone = evaluate(cases[i], draw(cases[i], device(), thread));
      EXPECT_TRUE(same_bits(cases[i], results[i], alone)) << cases[i].describe();
    }
  }
}

FUSEKIT_TEST_DEVICES(StressOfAllOps, "cuda");

}  // namespace
}  // namespace fusekit::test

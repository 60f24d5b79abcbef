// How the ops use the GPU: streams, graphs, threads, launches, memory and very large tensors.
#include <ATen/ATen.h>
#include <c10/cuda/CUDAGuard.h>

#include <algorithm>
#include <future>

#include "fusekit/kernel_paths.h"
#include "harness/check.h"
#include "harness/compare.h"
#include "harness/device_cuda.h"
#include "harness/engine_cuda.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

std::int64_t bytes_of(const Operand& operand) { return static_cast<std::int64_t>(operand.bytes()); }

using Execution = OpTest;

// A capture fails if the op waits for the host, and misses whatever goes to a stream other than the current one.
TEST_P(Execution, GraphFromAnotherStreamReplaysOnNewData) {
  expect_all(typical(), [](const Case& c) {
    const Sample fixed = draw(c, device());
    evaluate(c, fixed);
    Result replayed;
    Captured graph([&] { replayed = evaluate(c, fixed); });
    for (const std::uint64_t seed : {1, 2}) {
      const Sample fresh = draw(c, device(), seed);
      for (std::size_t i = 0; i < fresh.inputs.size(); ++i) fixed.inputs[i].copy_(fresh.inputs[i]);
      for (std::size_t i = 0; i < fresh.upstream.size(); ++i) fixed.upstream[i].copy_(fresh.upstream[i]);
      graph.replay();
      if (auto verdict = same_bits(c, replayed, evaluate(c, fresh)); !verdict) return verdict << " in replay " << seed;
    }
    return testing::AssertionSuccess();
  });
}

TEST_P(Execution, RunsOnAThreadThatHasNoContextYet) {
  expect_all(op().typical(at::kHalf), [](const Case& c) {
    const Sample sample = draw(c, device());
    const Result want = evaluate(c, sample.to(device()));
    return same_bits(c, std::async(std::launch::async, [&] { return evaluate(c, sample); }).get(), want);
  });
}

TEST_P(Execution, RunsOnTheInputsDevice) {
  if (c10::cuda::device_count() < 2) GTEST_SKIP() << "needs two GPUs";
  const c10::cuda::CUDAGuard current(0);
  check_all(typical(), at::Device(at::kCUDA, 1));
}

TEST_P(Execution, OrdinaryLayoutsAreReadWithoutACopy) {
  if (!has_rows(op())) GTEST_SKIP() << "needs a case of independent rows";
  Cases cases;
  for (const Layout layout : {Layout::Contiguous, Layout::PaddedRows, Layout::Transposed}) {
    Case c = op().rows(2048, 1024, at::kBFloat16).forward_only();
    for (Operand& input : c.inputs) input.layout = layout;
    cases.push_back(c);
  }
  expect_all(cases, [](const Case& c) {
    const Sample sample = draw(c, device());
    const bool in_place = std::ranges::any_of(c.inputs, &Operand::written);
    const std::int64_t outputs = in_place ? 0 : std::ssize(c.outputs) * bytes_of(c.outputs[0]);
    const PathRecorder recorder;
    std::int64_t scratch = peak_bytes([&] { evaluate(c, sample); }) - outputs;
    // Without the engine, a product's fp32 accumulators pass through memory. They are no copy of an input.
    if (!engine_expected() && recorder.paths().front() == "fallback_cublas") scratch -= 2 * outputs;
    return testing::AssertionResult(scratch <= bytes_of(c.inputs[0]) / 50) << scratch << " bytes of scratch";
  });
}

TEST_P(Execution, LazyClonesAreReadInPlaceAndCopiedOnlyToBeWritten) {
  expect_all(typical(), [](const Case& c) {
    const Sample sample = draw(c, device());
    const Sample before = sample.to(device());
    Sample lazy = sample;
    for (at::Tensor& input : lazy.inputs) input = at::_lazy_clone(input);
    const Result got = evaluate(c, lazy);
    for (std::size_t i = 0; i < lazy.inputs.size(); ++i) {
      const bool copied = lazy.inputs[i].const_data_ptr() != sample.inputs[i].const_data_ptr();
      if (copied != c.inputs[i].written)
        return testing::AssertionFailure() << c.inputs[i].name << " copied: " << copied;
      if (auto verdict = same_bits(sample.inputs[i], before.inputs[i]); !verdict) return verdict;
    }
    return same_bits(c, got, evaluate(c, before));
  });
}

TEST_P(Execution, MoreThan2To31Elements) {
  if (!has_rows(op())) GTEST_SKIP() << "needs a case of independent rows";
  constexpr std::int64_t kRows = (1 << 22) + 1;
  constexpr std::int64_t kLiveRows = 3;
  const Case huge = op().rows(kRows, 512, at::kHalf);
  const Case tail = op().rows(kLiveRows + 1, 512, at::kHalf);
  if (!has_free_bytes(8 * huge.elements())) GTEST_SKIP() << "needs more GPU memory";

  // All rows are zero but the last few, so the reference needs only those and one zero row.
  const Sample small = draw(tail, device());
  const auto padded = [&](Tensors tensors) {
    for (at::Tensor& tensor : tensors) {
      if (tensor.size(0) != kLiveRows + 1) {
        tensor = tensor.clone();
        continue;
      }
      tensor[0].zero_();
      const at::Tensor all = tensor.new_zeros({kRows, tensor.size(1)});
      all.slice(0, -tensor.size(0)).copy_(tensor);
      tensor = all;
    }
    return tensors;
  };
  const auto last_rows = [&](Tensors tensors) {
    for (at::Tensor& tensor : tensors) {
      if (!tensor.defined() || tensor.size(0) != kRows) continue;
      const auto [least, most] = at::aminmax(tensor.slice(0, 0, -kLiveRows), 0);
      EXPECT_TRUE(near(least, most)) << "among the results for rows of zeros";
      tensor = tensor.slice(0, -kLiveRows - 1).clone();
    }
    return tensors;
  };
  expect_all({huge}, [&](const Case& c) {
    const Result result = evaluate(c, {padded(small.inputs), padded(small.upstream)});
    return matches_reference(tail, small, {last_rows(result.outputs), last_rows(result.gradients)});
  });
  c10::cuda::CUDACachingAllocator::emptyCache();
}

FUSEKIT_TEST_OPS(Execution, {at::kCUDA});

using Launches = OpTest;

TEST_P(Launches, ForwardIsExactlyOne) {
  Cases cases = typical();
  for (const Case& c : op().awkward(at::kHalf)) {
    if (std::ranges::all_of(c.inputs, [](const Operand& x) { return x.shape.size() <= 3; })) cases.push_back(c);
  }
  int on_own_kernels = 0;
  expect_all(cases, [&](const Case& c) {
    const auto settings = c.settings ? c.settings() : nullptr;
    const Tensors inputs = leaves(c, draw(c, device()).inputs);
    const PathRecorder recorder;
    c.run(inputs);
    if (recorder.paths().front().starts_with("fallback")) return testing::AssertionSuccess();
    ++on_own_kernels;
    // The documented exceptions: a padded copy of an operand, split-K through a workspace, and a 16-bit weight beside
    // an fp32 x.
    const bool widens = inputs.back().is_floating_point() && inputs.back().itemsize() < inputs.front().itemsize();
    const std::size_t expected =
        1 + (widens ? 1 : 0) + std::ranges::count_if(recorder.paths(), [](const std::string& path) {
          return path == "padded_copy" || path.ends_with("_workspace");
        });
    const std::size_t launches = Captured([&] { c.run(inputs); }).launches();
    return testing::AssertionResult(launches == expected) << launches << " launches";
  });
  if (on_own_kernels == 0) FUSEKIT_SKIP_WITHOUT_ENGINE();
}

FUSEKIT_TEST_OPS(Launches, {at::kCUDA}, &OpSpec::single_launch);

}  // namespace
}  // namespace fusekit::test

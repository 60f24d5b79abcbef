// Outputs and gradients against the fp64 reference, over shapes, layouts and special values.
#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>

#include "fusekit/kernel_paths.h"
#include "harness/check.h"
#include "harness/compare.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

using Clock = std::chrono::steady_clock;

std::uint64_t setting(const char* variable, std::uint64_t otherwise) {
  const char* value = std::getenv(variable);
  return value == nullptr ? otherwise : std::stoull(value);
}

class Values : public OpTest {
 protected:
  /// Large cases are there for the GPU's kernel paths. The CPU has one path, and less time.
  static Cases affordable(Cases cases) {
    if (device().is_cpu()) std::erase_if(cases, [](const Case& c) { return c.elements() > 60000; });
    return cases;
  }

  static bool takes_path(const Case& c, const std::string& path) {
    const Sample sample = draw(c, device());
    const PathRecorder recorder;
    evaluate(c, sample);
    return std::ranges::count(recorder.paths(), path) > 0;
  }
};

TEST_P(Values, TypicalShapes) { check_all(typical(), device()); }

TEST_P(Values, AwkwardShapes) { check_all(affordable(in_all_dtypes(op().awkward)), device()); }

/// A seed decides a case's shape, options, layouts, gradients and data.
TEST_P(Values, RandomCases) {
  const std::uint64_t first = setting("FUSEKIT_FIRST_SEED", 0);
  const std::uint64_t end = first + setting("FUSEKIT_SEEDS", 60);
  const auto deadline = Clock::now() + std::chrono::seconds(setting("FUSEKIT_SECONDS_PER_OP", 3600));
  const testing::TestResult& failures = *testing::UnitTest::GetInstance()->current_test_info()->result();
  std::uint64_t seed = first;
  std::size_t checked = 0;
  for (; seed < end && Clock::now() < deadline && failures.total_part_count() < 8; ++seed) {
    const Cases cases = affordable({random_case(op(), device(), seed)});
    if (cases.empty()) continue;
    expect_all(cases, [&](const Case& c) { return check(c, draw(c, device(), seed), device()); });
    ++checked;
  }
  EXPECT_GT(checked, 0);
  RecordProperty("cases", std::to_string(checked));
  RecordProperty("next_seed", std::to_string(seed));
}

TEST_P(Values, EmptyInputs) {
  check_all(in_all_dtypes(op().empty), device());
  check_all({op().example(4, 8, at::kFloat)}, device());  // This case would meet an empty launch's error.
}

TEST_P(Values, Layouts) {
  Cases cases;
  std::size_t turn = 0;
  for (const Case& plain : typical()) {
    for (const Layout layout : kLayouts) {
      Case all = plain;
      for (Operand& input : all.inputs) Case::set_layout(input, layout);
      for (Operand& output : all.outputs) Case::set_layout(output, layout);
      cases.push_back(all);
      // One odd operand among contiguous ones shows a kernel that takes one tensor's strides for another's.
      Case one = plain;
      const std::size_t index = (turn + turn / kLayouts.size()) % (one.inputs.size() + one.outputs.size());
      Case::set_layout(index < one.inputs.size() ? one.inputs[index] : one.outputs[index - one.inputs.size()], layout);
      cases.push_back(one);
      ++turn;
    }
  }
  check_all(affordable(cases), device());
}

TEST_P(Values, NonFiniteValuesSpreadAsInATen) {
  expect_all(typical(), [](const Case& c) {
    if (op().nan_spreading_path && takes_path(c, *op().nan_spreading_path)) return testing::AssertionSuccess();
    const std::size_t operands = c.inputs.size() + (c.has_backward() ? c.outputs.size() : 0);
    for (std::size_t i = 0; i < operands; ++i) {
      for (const double special : {NAN, i % 2 == 0 ? INFINITY : -INFINITY}) {
        const Sample sample = draw(c, device());
        const at::Tensor target = i < c.inputs.size() ? sample.inputs[i] : sample.upstream[i - c.inputs.size()];
        if (!target.is_floating_point()) continue;
        target.view(-1)[target.numel() * 2 / 5].fill_(special);
        auto verdict = check(c, sample, device());
        if (!verdict) return verdict << "\n    with " << special << " in operand " << i;
      }
    }
    return testing::AssertionSuccess();
  });
}

TEST_P(Values, RerunGivesTheSameBits) {
  Cases cases = typical();
  if (device().is_cuda()) cases.push_back(op().example(4099, 1024, at::kFloat));  // Many blocks share each reduction.
  expect_all(cases, [](const Case& c) {
    const Sample sample = draw(c, device());
    const Result first = evaluate(c, sample.to(device()));
    for (int rerun = 0; rerun < (device().is_cuda() ? 8 : 1); ++rerun) {
      if (auto verdict = same_bits(c, evaluate(c, sample.to(device())), first); !verdict) return verdict;
    }
    return testing::AssertionSuccess();
  });
}

FUSEKIT_TEST_OPS(Values, {at::kCPU, at::kCUDA});

using BatchInvariance = OpTest;

TEST_P(BatchInvariance, RowHasTheSameBitsInAnyBatch) {
  at::set_num_threads(2);  // ATen shares a lone long row between threads, which changes the order of its sum.
  const std::int64_t batch = device().is_cuda() ? 600 : 9;
  const auto batches = [&](at::ScalarType dtype) {
    Cases cases;
    for (const std::int64_t width : {64, 333, 1024, 2560, 4096, 7168, 16384, 20008, 40000, 1001, 4100, 9001, 33001})
      cases.push_back(op().rows(batch, width, dtype));
    return cases;
  };
  expect_all(in_all_dtypes(batches), [&](const Case& c) {
    const Sample sample = draw(c, device());
    const Result whole = evaluate(c, sample.to(device()));
    for (const std::int64_t rows : {std::int64_t{1}, batch / 9, batch / 5, batch / 3}) {
      const auto last_rows = [&](Tensors tensors) {
        for (at::Tensor& tensor : tensors) {
          if (tensor.defined() && tensor.dim() == 2) tensor = tensor.narrow(0, batch - rows, rows).clone();
        }
        return tensors;
      };
      const Result part = evaluate(c, {last_rows(sample.inputs), last_rows(sample.upstream)});
      Case per_row = c;  // The weight's gradient is a sum over the batch.
      for (Operand& input : per_row.inputs) input.has_gradient &= input.shape.size() == 2;
      auto verdict = same_bits(per_row, part, {last_rows(whole.outputs), last_rows(whole.gradients)});
      if (!verdict) return verdict << "\n    in a batch of " << rows;
    }
    return testing::AssertionSuccess();
  });
}

FUSEKIT_TEST_OPS(BatchInvariance, {at::kCPU, at::kCUDA}, &OpSpec::batch_invariant);

}  // namespace
}  // namespace fusekit::test

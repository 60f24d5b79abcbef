// Outputs and gradients against the fp64 reference, over shapes, layouts and special values.
#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <algorithm>
#include <cmath>

#include "fusekit/kernel_paths.h"
#include "harness/check.h"
#include "harness/compare.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

class Values : public OpTest {
 protected:
  /// Large cases are there for the GPU's kernel paths. The CPU has one path, and less time.
  static Cases affordable(Cases cases) {
    if (device().is_cpu()) std::erase_if(cases, [](const Case& c) { return c.elements() > 60000; });
    return cases;
  }

  static bool takes_chunks(const Case& c) {
    const Sample sample = draw(c, device());
    const PathRecorder recorder;
    evaluate(c, sample);
    return std::ranges::any_of(recorder.paths(), [](const std::string& path) { return path.ends_with("_chunked"); });
  }
};

TEST_P(Values, TypicalShapes) { check_all(typical(), device()); }

TEST_P(Values, AwkwardShapes) { check_all(affordable(in_all_dtypes(op().awkward)), device()); }

TEST_P(Values, RandomCases) {
  Cases cases;
  for (std::uint64_t seed = 0; seed < 60; ++seed) cases.push_back(random_case(op(), device(), seed));
  check_all(affordable(cases), device());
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
    if (takes_chunks(c)) return testing::AssertionSuccess();  // rwkv7_test.cpp checks the bound that holds there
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

// The two steps of scripts/sanitize. Under a sanitizer the whole suite would take hours, so a plain run first finds
// a small case for each kernel, and only those cases are then run under each tool.
#include <c10/cuda/CUDACachingAllocator.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <set>

#include "fusekit/kernel_paths.h"
#include "harness/check.h"
#include "harness/device_cuda.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

/// The file that holds the chosen cases, one description a line. Without that file, the Sanitizer tests do not exist.
const char* case_list() { return std::getenv("FUSEKIT_CASE_LIST"); }

class Sanitizer : public OpTest {
 protected:
  /// Branches inside one kernel: unaligned and strided access, and blocks that loop over many rows or tiles.
  static Cases always() {
    Cases cases = {op().example(18001, 64, at::kBFloat16)};
    for (const Layout layout : {Layout::Contiguous, Layout::Misaligned, Layout::Transposed}) {
      std::ranges::move(in_layout(op().typical(at::kHalf), layout), std::back_inserter(cases));
    }
    return cases;
  }

  /// Every case that may be chosen, the preferred ones first.
  static Cases candidates() {
    Cases by_size = in_all_dtypes(op().awkward);
    for (const Layout layout : {Layout::Contiguous, Layout::Misaligned, Layout::Transposed}) {
      std::ranges::move(in_layout(typical(), layout), std::back_inserter(by_size));
    }
    for (const Case& c : typical()) by_size.push_back(c.forward_only());
    std::ranges::stable_sort(by_size, {}, &Case::elements);
    Cases cases = always();
    const Cases forced = op().forced ? op().forced() : Cases{};
    for (const Case& c : forced) cases.push_back(c.forward_only());
    std::ranges::copy(forced, std::back_inserter(cases));
    std::ranges::move(by_size, std::back_inserter(cases));
    return cases;
  }

 private:
  static Cases in_layout(Cases cases, Layout layout) {
    for (Case& c : cases) {
      for (Operand& input : c.inputs) input.layout = layout;
    }
    return cases;
  }
};

TEST_P(Sanitizer, ListACaseForEachKernel) {
  std::ofstream list(case_list(), std::ios::app);
  std::set<std::string> reached;
  const bool without_tma_stores = std::getenv("FUSEKIT_WITHOUT_TMA_STORES") != nullptr;
  const std::size_t always_count = always().size();
  std::size_t position = 0;
  expect_all(candidates(), [&](const Case& c) {
    const bool required = position++ < always_count;
    if (c.stores_by_tma && without_tma_stores) return testing::AssertionSuccess();
    // Each capture leaves a memory pool of its own in the allocator's cache.
    if (position % 256 == 0) c10::cuda::CUDACachingAllocator::emptyCache();
    const std::size_t before = reached.size();
    const Sample sample = draw(c, device());
    const PathRecorder recorder;
    evaluate(c, sample);
    for (const std::string& path : recorder.paths()) reached.insert(path);
    const std::vector<std::string> kernels = Captured([&] { evaluate(c, sample); }).own_kernels();
    reached.insert(kernels.begin(), kernels.end());
    if (required || reached.size() > before) list << c.describe() << '\n';
    const bool fell_back =
        std::ranges::any_of(recorder.paths(), [](auto& path) { return path.starts_with("fallback"); });
    return testing::AssertionResult(fell_back || !kernels.empty()) << "none of fusekit's kernels was found";
  });
  EXPECT_TRUE(list.flush()) << "cannot write " << case_list();
}

TEST_P(Sanitizer, RunTheListedCases) {
  std::ifstream list(case_list());
  std::set<std::string> listed;
  for (std::string line; std::getline(list, line);) listed.insert(line);
  Cases cases;
  for (const Case& c : candidates()) {
    if (listed.erase(c.describe()) > 0) cases.push_back(c);
  }
  if (cases.empty()) GTEST_SKIP() << "this share of the list has no case of the op";
  // The data and the reference are made on the CPU, so that the sanitizer has only the op to watch. A TF32 case
  // is the exception: the check takes TF32 to be in force only where the data is on a GPU.
  expect_all(cases, [](const Case& c) {
    const std::uint64_t seed = std::hash<std::string>{}(c.describe());  // the same in any share of any list
    return check(c, draw(c, c.tf32 ? device() : at::kCPU, seed), device());
  });
}

FUSEKIT_TEST_OPS(Sanitizer, {at::kCUDA}, [](const OpSpec&) { return case_list() != nullptr; });
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Sanitizer);

}  // namespace
}  // namespace fusekit::test

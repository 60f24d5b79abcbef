#include "harness/from_axes.h"

#include <algorithm>
#include <cmath>

#include "common/checks.h"

namespace fusekit::test {
namespace {

using results::Params;

/// The values to try for an option. A number or a free string keeps its default, since only the op knows the range.
std::vector<results::Value> choices_of(const config::OptionSpec& option) {
  if (option.type == config::OptionType::Bool) return {false, true};
  if (option.type == config::OptionType::Enum) return {option.allowed.begin(), option.allowed.end()};
  return {option.default_value};
}

class Sweep {
 public:
  explicit Sweep(app::Workload workload) : workload_(std::move(workload)) {}

  /// One case whose sizes are multiples of 8, and one whose sizes are odd and all different.
  [[nodiscard]] Cases typical(at::ScalarType dtype) const {
    Params odd = with_sizes(0);
    std::int64_t size = even_size() + 1;
    for (const std::string& axis : axes()) odd.set(axis, size += 2);
    return cases({with_sizes(even_size()), odd}, dtype);
  }

  /// Each axis in turn at sizes around the usual tile edges, and then each value of each option.
  [[nodiscard]] Cases awkward(at::ScalarType dtype) const {
    std::vector<Params> points;
    for (const std::string& axis : axes()) {
      for (const std::int64_t size : {1, 2, 7, 64, 129, 1001}) points.emplace_back(with_sizes(8)).set(axis, size);
    }
    for (const config::OptionSpec& option : workload_.spec.options) {
      for (const results::Value& value : choices_of(option)) {
        points.emplace_back(with_sizes(even_size())).set(option.name, value);
      }
    }
    return cases(points, dtype);
  }

  [[nodiscard]] Cases empty(at::ScalarType dtype) const {
    std::vector<Params> points;
    for (const std::string& axis : axes()) points.emplace_back(with_sizes(8)).set(axis, std::int64_t{0});
    return cases(points, dtype);
  }

  [[nodiscard]] Case random(Random& random, at::ScalarType dtype) const {
    constexpr int kTries = 1000;
    for (int tried = 0; tried < kTries; ++tried) {
      Params point;
      for (const std::string& axis : axes()) point.set(axis, random.size(4 * even_size()));
      for (const config::OptionSpec& option : workload_.spec.options) {
        point.set(option.name, random.pick(choices_of(option)));
      }
      if (const Cases found = cases({point}, dtype); !found.empty()) return found.front();
    }
    TORCH_CHECK(false, workload_.spec.name, " objects to every random case; give it an OpSpec with `random`");
  }

 private:
  [[nodiscard]] const std::vector<std::string>& axes() const { return workload_.spec.axes; }

  /// A multiple of 8 that, on every axis, makes a case of a few thousand elements.
  [[nodiscard]] std::int64_t even_size() const {
    return 8 * std::max(1LL, std::llround(std::pow(4096, 1 / static_cast<double>(axes().size())) / 8));
  }

  /// `size` on every axis, and the default of every option.
  [[nodiscard]] Params with_sizes(std::int64_t size) const {
    Params point;
    for (const std::string& axis : axes()) point.set(axis, size);
    for (const config::OptionSpec& option : workload_.spec.options) point.set(option.name, option.default_value);
    return point;
  }

  /// A case for each point that the workload has no objection to.
  [[nodiscard]] Cases cases(const std::vector<Params>& points, at::ScalarType dtype) const {
    const config::OpSpec& op = workload_.spec;
    Cases found;
    for (const Params& point : points) {
      const config::Case item{op.name, point, std::string(dtype_name(dtype)), op.passes.front(), ""};
      if (op.objection && !op.objection(item).empty()) continue;
      found.emplace_back(op.name + " " + to_string(point), workload_.problem(item, at::kCPU));
    }
    return found;
  }

  app::Workload workload_;
};

}  // namespace

OpSpec with_cases_from_axes(OpSpec spec, const app::Workload& workload) {
  const Sweep sweep(workload);
  if (!spec.typical) spec.typical = std::bind_front(&Sweep::typical, sweep);
  if (!spec.awkward) spec.awkward = std::bind_front(&Sweep::awkward, sweep);
  if (!spec.empty) spec.empty = std::bind_front(&Sweep::empty, sweep);
  if (!spec.random) spec.random = std::bind_front(&Sweep::random, sweep);
  return spec;
}

}  // namespace fusekit::test

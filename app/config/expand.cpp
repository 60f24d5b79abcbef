// Crosses a config's lists into cases.
#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <unordered_map>
#include <utility>

#include "config/config.h"

namespace fusekit::config {
namespace {

// Steps through every combination of a shape's axes and its benchmark's options, the last fastest.
class Odometer {
 public:
  Odometer(const Benchmark& benchmark, const Shape& shape) {
    const OpSpec& op = *benchmark.op;
    for (std::size_t i = 0; i < op.axes.size(); ++i) wheels_.push_back({op.axes[i], shape.axes[i].values()});
    for (std::size_t i = 0; i < op.options.size(); ++i) {
      const OptionSpec& option = op.options[i];
      wheels_.push_back({option.name, benchmark.options[i].values()});
      if (option.omitted_at_default) wheels_.back().omitted = option.default_value;
    }
  }

  [[nodiscard]] results::Params params() const {
    results::Params params;
    for (const Wheel& wheel : wheels_) {
      if (wheel.values[wheel.position] != wheel.omitted) params.set(wheel.name, wheel.values[wheel.position]);
    }
    return params;
  }

  /// Moves to the next combination. Returns false after the last.
  bool advance() {
    for (std::size_t i = wheels_.size(); i-- > 0;) {
      if (++wheels_[i].position < wheels_[i].values.size()) return true;
      wheels_[i].position = 0;
    }
    return false;
  }

 private:
  struct Wheel {
    std::string_view name;
    std::vector<results::Value> values;
    std::size_t position = 0;
    std::optional<results::Value> omitted = std::nullopt;
  };

  std::vector<Wheel> wheels_;
};

// Workloads multiply sizes in any order, so the other sizes' product must fit even when one size is zero.
bool sizes_overflow(const OpSpec& op, const results::Params& params) {
  std::int64_t product = 1;
  for (const std::string& axis : op.axes) {
    const std::int64_t size = std::max<std::int64_t>(params.integer(axis), 1);
    if (size > std::numeric_limits<std::int64_t>::max() / product) return true;
    product *= size;
  }
  return false;
}

std::string objection(const OpSpec& op, const Case& item) {
  if (sizes_overflow(op, item.params)) return "too large: the product of the sizes overflows 64 bits";
  return op.objection ? op.objection(item) : "";
}

// Collects cases, and drops repeats: two rows with one key could not be told apart in a diff.
class CaseList {
 public:
  CaseList(const Config& config, std::size_t most) : file_(config.file.string()) {
    cases_.reserve(most);
    positions_.reserve(most);
  }

  void add(const Benchmark& benchmark, const Shape& shape, const results::Params& params) {
    const OpSpec& op = *benchmark.op;
    const std::string point = results::identity(params);
    for (const std::string& dtype : benchmark.dtypes) {
      for (const std::string& pass : benchmark.passes) {
        std::string key = fmt::format("{} {} {} {}", op.name, dtype, pass, point);
        if (const auto earlier = positions_.find(key); earlier != positions_.end()) {
          add_providers(cases_[earlier->second], benchmark);
          continue;
        }
        Case item{op.name, params, dtype, pass, shape.label, benchmark.providers};
        if (const std::string cause = objection(op, item); cause.empty()) {
          positions_.emplace(std::move(key), cases_.size());
          cases_.push_back(std::move(item));
        } else if (!benchmark.passes_were_set || !objection(op, {op.name, params, dtype, op.passes[0], {}}).empty()) {
          throw ConfigError(fmt::format("{}: {}: {}: {}", file_, benchmark.place, describe(item), cause));
        }
      }
    }
  }

  std::vector<Case> take() { return std::move(cases_); }

 private:
  void add_providers(Case& item, const Benchmark& benchmark) const {
    for (const NamedOp& provider : benchmark.providers) {
      const auto namesake = std::ranges::find(item.providers, provider.name, &NamedOp::name);
      if (namesake == item.providers.end()) {
        item.providers.push_back(provider);
      } else if (*namesake != provider) {
        throw ConfigError(fmt::format("{}: {}: {}: an earlier benchmark gives this case another provider named '{}'",
                                      file_, benchmark.place, describe(item), provider.name));
      }
    }
  }

  std::string file_;
  std::vector<Case> cases_;
  std::unordered_map<std::string, std::size_t> positions_;  // in `cases_`
};

// The cases are counted again here, because --set may have widened the sweep after the config was loaded.
std::size_t checked_count(const Config& config) {
  std::size_t count = 0;
  for (const Benchmark& benchmark : config.benchmarks) {
    for (const Shape& shape : benchmark.shapes) count += count_cases(benchmark, shape);
  }
  if (count > kMaxCases) {
    throw ConfigError(fmt::format("{}: the sweep is past the limit of {} cases", config.file.string(), kMaxCases));
  }
  return count;
}

}  // namespace

std::size_t count_cases(const Benchmark& benchmark, const Shape& shape) {
  constexpr std::size_t kTooMany = kMaxCases + 1;
  std::size_t count = 1;
  const auto cross = [&](const auto& list) { count = std::min(count * std::min(list.size(), kTooMany), kTooMany); };
  std::ranges::for_each(shape.axes, cross);
  std::ranges::for_each(benchmark.options, cross);
  cross(benchmark.dtypes);
  cross(benchmark.passes);
  return count;
}

std::vector<Case> expand(const Config& config) {
  CaseList cases(config, checked_count(config));
  for (const Benchmark& benchmark : config.benchmarks) {
    for (const Shape& shape : benchmark.shapes) {
      Odometer odometer(benchmark, shape);
      do {
        cases.add(benchmark, shape, odometer.params());
      } while (odometer.advance());
    }
  }
  return cases.take();
}

std::string describe(const Case& item) {
  return fmt::format("{} {} {} {}{}{}", item.op, results::to_string(item.params), item.dtype, item.pass,
                     item.label.empty() ? "" : " ", item.label);
}

}  // namespace fusekit::config

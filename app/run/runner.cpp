#include "run/runner.h"

#include <c10/core/AutogradState.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "config/config.h"
#include "log/log.h"
#include "run/calls.h"
#include "run/ceilings.h"
#include "run/check.h"
#include "run/dispatcher_provider.h"
#include "run/guests.h"
#include "run/measure.h"
#include "run/schedule.h"
#include "run/tf32_switch.h"

namespace fusekit::app {
namespace {

using results::Row;
using results::Status;

Pass pass_of(const config::Case& item) { return from_name<Pass>(kPassNames, item.pass); }

bool has_backward(CaseGroup cases) {
  return std::ranges::any_of(cases, [](const config::Case& item) { return pass_of(item) != Pass::kForward; });
}

/// Switches autograd's worker threads on or off until the returned guard ends. A backward on a worker thread slows down
/// graph capture, and launches its kernels outside a profiler's range.
[[nodiscard]] auto use_autograd_threads(bool use) {
  const bool before = c10::AutogradState::get_tls_state().get_multithreading_enabled();
  c10::AutogradState::get_tls_state().set_multithreading_enabled(use);
  return c10::make_scope_exit([before] { c10::AutogradState::get_tls_state().set_multithreading_enabled(before); });
}

/// Throws OutOfMemoryError for a case that is larger than the device. LibTorch thus never sees sizes that overflow.
void require_room(const Device& device, const Problem& problem) {
  TORCH_CHECK_WITH(OutOfMemoryError,
                   problem.footprint(Pass::kForward) <= static_cast<double>(device.info().memory_bytes),
                   "the case is larger than the device");
}

Row make_row(const config::Case& item, const Provider& provider, Timing timing, const Verdict& verdict) {
  Row row = blank_row(item, timing);
  row.provider = provider.name;
  row.role = provider.role;
  row.status = verdict.outcome.status;
  row.reason = verdict.outcome.reason;
  row.error = verdict.error;
  if (verdict.max_abs_diff) row.metrics.emplace_back("max_abs_diff", *verdict.max_abs_diff);
  return row;
}

/// Of rows with one provider's name, keeps the fastest.
std::vector<Row> best_of_each_provider(std::vector<Row> rows) {
  const auto rank = [](const Row& row) { return std::pair(row.status != Status::kOk, row.time_us()); };
  std::vector<Row> best;
  for (Row& row : rows) {
    const auto rival = std::ranges::find(best, row.provider, &Row::provider);
    if (rival == best.end()) {
      best.push_back(std::move(row));
    } else if (rank(row) < rank(*rival)) {
      *rival = std::move(row);
    }
  }
  return best;
}

class GroupRun {
 public:
  GroupRun(Device& device, const Problem& problem, CaseGroup cases, const RunSettings& settings)
      : device_(device), problem_(problem), cases_(cases), settings_(settings) {}

  std::vector<Row> rows() {
    const Outcome outcome = attempt([&] { check_and_make_inputs(); });
    if (!outcome.ok()) {
      const Verdict failure{outcome, {}, {}};
      verdicts_.assign(problem_.providers.size(), {failure, failure});
    }
    std::vector<Row> all;
    for (const config::Case& item : cases_) std::ranges::move(rows_of(item), std::back_inserter(all));
    return all;
  }

 private:
  void check_and_make_inputs() {
    const DeviceInfo& info = device_.info();
    require_room(device_, problem_);
    // The reference and the comparison hold some twenty fp64 tensors of a slice's size.
    verdicts_ = check(device_, problem_, has_backward(cases_), /*slice_elements=*/info.memory_bytes / 2048);

    const bool rotate = info.torch.is_cuda() && !settings_.check_only && settings_.timing != Timing::kCold;
    const int count = rotation_sets(problem_.footprint(Pass::kForward), static_cast<double>(info.cache_bytes));
    sets_.emplace(problem_, info.torch, rotate ? count : 1, has_backward(cases_));
  }

  std::vector<Row> rows_of(const config::Case& item) {
    const Pass pass = pass_of(item);
    const bool nothing_to_time = !settings_.check_only && total_bytes(problem_.outputs) == 0;
    std::vector<Row> rows;
    rows.reserve(problem_.providers.size());  // entrants point into `rows`, so `rows` must not reallocate
    std::vector<Entrant> entrants;
    for (std::size_t i = 0; i < problem_.providers.size(); ++i) {
      const Provider& provider = problem_.providers[i];
      if (!provider.supports(pass)) continue;
      Verdict verdict = verdicts_[i].of(pass);
      if (verdict.outcome.ok() && nothing_to_time) verdict = {{Status::kSkipped, "the output is empty"}, {}, {}};
      rows.push_back(make_row(item, provider, settings_.timing, verdict));
      if (verdict.outcome.ok()) entrants.push_back({&provider, &rows.back()});
    }
    const auto timing = settings_.check_only ? std::nullopt : std::optional(settings_.timing);
    if (sets_) measure(device_, problem_, *sets_, pass, timing, entrants, settings_.pacer);
    for (Row& row : rows) add_rates(row, pass);
    return best_of_each_provider(std::move(rows));
  }

  void add_rates(Row& row, Pass pass) const {
    if (!row.timed()) return;
    const double us = row.time_us();
    const double bytes = problem_.bytes(pass);
    const double flops = problem_.flops(pass);
    row.gb_per_s = 1e-3 * bytes / us;
    if (flops > 0) row.tflop_per_s = 1e-6 * flops / us;
    const bool tf32 = problem_.tf32 && row.dtype == "fp32" && device_.info().torch.is_cuda();
    if (const auto limit = limit_us(settings_.ceilings, bytes, flops, tf32 ? "tf32" : row.dtype)) {
      row.limit_fraction = *limit / us;
    }
  }

  Device& device_;
  const Problem& problem_;
  CaseGroup cases_;
  const RunSettings& settings_;
  std::vector<Verdicts> verdicts_;
  std::optional<InputSets> sets_;
};

void disarm_casualties(Problem& problem, const std::map<std::string, std::string>& casualties) {
  for (Provider& provider : problem.providers) {
    const auto casualty = casualties.contains(provider.name) ? casualties.find(provider.name) : casualties.find("");
    if (casualty == casualties.end()) continue;
    provider.scope = {};
    provider.call = [reason = casualty->second](const Tensors& /*in*/) -> Tensors { throw std::runtime_error(reason); };
  }
}

std::vector<Row> run_once(Device& device, const Workload& workload, CaseGroup cases, const RunSettings& settings) {
  std::vector<Row> rows;
  const Outcome outcome = attempt([&] {
    Problem problem = problem_with_guests(workload, cases.front(), device.info().torch);
    if (settings.pacer) std::erase_if(problem.providers, std::not_fn(&Provider::is_candidate));
    disarm_casualties(problem, settings.casualties);
    const Tf32Switch tf32(problem.tf32);
    rows = GroupRun(device, problem, cases, settings).rows();
  });
  return outcome.ok() ? rows : stand_in_rows(cases, settings.timing, outcome);
}

}  // namespace

std::vector<CaseGroup> group_passes(std::span<const config::Case> cases) {
  const auto differ = [](const config::Case& a, const config::Case& b) {
    return std::tie(a.op, a.params, a.dtype, a.providers) != std::tie(b.op, b.params, b.dtype, b.providers);
  };
  std::vector<CaseGroup> groups;
  for (auto first = cases.begin(); first != cases.end();) {
    const auto last = std::find_if(first, cases.end(), [&](const config::Case& item) { return differ(*first, item); });
    groups.emplace_back(first, last);
    first = last;
  }
  return groups;
}

Row blank_row(const config::Case& item, Timing timing) {
  Row row;
  row.op = item.op;
  row.params = item.params;
  row.dtype = item.dtype;
  row.pass = item.pass;
  row.label = item.label;
  row.timing = to_string(timing);
  return row;
}

std::vector<Row> run_cases(Device& device, const Workload& workload, CaseGroup cases, const RunSettings& settings) {
  const auto threads = use_autograd_threads(settings.timing == Timing::kHost);
  device.trim_memory(device.info().memory_bytes / 2);
  std::vector<Row> rows = run_once(device, workload, cases, settings);

  // Memory that earlier cases left in the CUDA graphs' pool serves only graphs, so the case may fit once that is freed.
  const bool short_of_memory = std::ranges::count(rows, Status::kOutOfMemory, &Row::status) > 0;
  if (!short_of_memory || settings.pacer || !device.info().torch.is_cuda()) return rows;
  device.trim_memory(0);
  return run_once(device, workload, cases, settings);
}

std::vector<Row> stand_in_rows(CaseGroup cases, Timing timing, const Outcome& outcome) {
  const Provider stand_in{is_fusekit_op(cases.front().op) ? "fused" : "workload", {}};
  std::vector<Row> rows;
  for (const config::Case& item : cases) rows.push_back(make_row(item, stand_in, timing, {outcome, {}, {}}));
  return rows;
}

bool profile_cases(Device& device, const Workload& workload, CaseGroup cases) {
  const auto threads = use_autograd_threads(false);
  const Outcome outcome = attempt([&] {
    const Problem problem = problem_with_guests(workload, cases.front(), device.info().torch);
    require_room(device, problem);
    const Tf32Switch tf32(problem.tf32);
    const InputSets sets(problem, device.info().torch, 1, has_backward(cases));
    for (const config::Case& item : cases) {
      for (const Provider& provider : problem.providers) {
        if (!provider.supports(pass_of(item))) continue;
        Calls calls(provider, pass_of(item), sets);
        calls.prepare(1);
        calls.run(1);
        sets.restore();
        device.run_in_profiler_range(
            provider.name, [&] { device.run_in_profiler_range(config::describe(item), [&] { calls.run(1); }); });
      }
    }
  });
  if (!outcome.ok()) logging::error(config::describe(cases.front()), ": ", outcome.reason);
  return outcome.ok();
}

}  // namespace fusekit::app

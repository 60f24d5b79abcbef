#include "bench.h"

#include <algorithm>

#include "config/config.h"

namespace fusekit::app {

std::vector<config::Case> cases_of(const std::string& benchmark_json) {
  return config::expand(config::parse_config(R"({"benchmarks": [)" + benchmark_json + "]}", "test.json", op_specs()));
}

const Row& row_of(const std::vector<Row>& rows, const std::string& provider, const std::string& pass) {
  const auto found =
      std::ranges::find_if(rows, [&](const Row& row) { return row.provider == provider && row.pass == pass; });
  if (found == rows.end()) throw std::out_of_range("no row for " + provider + " in " + pass);
  return *found;
}

void Bench::open(const std::string& device_name) {
  device = open_device(device_name);
  settings.timing = device->info().torch.is_cuda() ? Timing::kGraph : Timing::kHost;
}

std::vector<Row> Bench::run(const std::string& benchmark_json, const std::function<void(Problem&)>& edit) {
  const std::vector<config::Case> cases = cases_of(benchmark_json);
  const Workload& real = find_workload(cases.at(0).op);
  const Workload edited{real.spec, [&](const config::Case& item, c10::Device where) {
                          Problem problem = real.problem(item, where);
                          edit(problem);
                          return problem;
                        }};
  std::vector<Row> rows;
  for (const CaseGroup group : group_passes(cases)) {
    std::ranges::move(run_cases(*device, edited, group, settings), std::back_inserter(rows));
  }
  return rows;
}

}  // namespace fusekit::app

#include "run/workload.h"

#include <map>
#include <utility>

namespace fusekit::app {
namespace {

std::map<std::string, Workload>& registry() {
  static std::map<std::string, Workload> workloads;
  return workloads;
}

}  // namespace

RegisterWorkload::RegisterWorkload(Workload workload) {
  std::string name = workload.spec.name;
  registry().emplace(std::move(name), std::move(workload));
}

const Workload& find_workload(const std::string& op) { return registry().at(op); }

std::vector<config::OpSpec> op_specs() {
  std::vector<config::OpSpec> specs;
  for (const auto& [name, workload] : registry()) specs.push_back(workload.spec);
  return specs;
}

}  // namespace fusekit::app

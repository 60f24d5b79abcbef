#include "run/workload.h"

#include <map>
#include <stdexcept>
#include <utility>

#include "config/names.h"

namespace fusekit::app {
namespace {

struct Registry {
  std::map<std::string, Workload> workloads;
  std::map<std::string, std::vector<ProviderMaker>> added;  // by op
  std::string first_fault;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

std::string fault_of(const Workload& workload) {
  const config::OpSpec& spec = workload.spec;
  if (spec.name.empty()) return "a workload has no name";
  if (!workload.problem) return "the workload '" + spec.name + "' has no function that describes a case";
  if (spec.dtypes.empty() || spec.passes.empty()) return "the workload '" + spec.name + "' has no dtype or no pass";
  for (const auto& [name, other] : registry().workloads) {
    if (config::fold(name) != config::fold(spec.name)) continue;
    return "there already is a workload named '" + name + "'; choose another name, or join it with RegisterProvider";
  }
  return "";
}

}  // namespace

RegisterWorkload::RegisterWorkload(Workload workload) {
  if (std::string fault = fault_of(workload); fault.empty()) {
    std::string name = workload.spec.name;
    registry().workloads.emplace(std::move(name), std::move(workload));
  } else if (registry().first_fault.empty()) {
    registry().first_fault = std::move(fault);
  }
}

RegisterProvider::RegisterProvider(const std::string& op, const Provider& provider)
    : RegisterProvider(op, [provider](const config::Case& /*item*/, c10::Device /*device*/) { return provider; }) {}

RegisterProvider::RegisterProvider(const std::string& op, ProviderMaker make) {
  registry().added[op].push_back(std::move(make));
}

const Workload& find_workload(const std::string& op) { return registry().workloads.at(op); }

std::span<const ProviderMaker> added_providers(const std::string& op) {
  const auto found = registry().added.find(op);
  return found == registry().added.end() ? std::span<const ProviderMaker>() : found->second;
}

void require_sound_workloads() {
  if (!registry().first_fault.empty()) throw std::invalid_argument(registry().first_fault);
}

void require_known_hosts() {
  for (const auto& [op, makers] : registry().added) {
    if (registry().workloads.contains(op)) continue;
    throw std::invalid_argument("a plug-in adds a provider to '" + op + "', but there is no such workload");
  }
}

std::vector<config::OpSpec> op_specs() {
  std::vector<config::OpSpec> specs;
  for (const auto& [name, workload] : registry().workloads) specs.push_back(workload.spec);
  return specs;
}

}  // namespace fusekit::app

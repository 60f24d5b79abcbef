#include "run/guests.h"

#include <algorithm>
#include <set>

#include "config/config.h"
#include "log/log.h"
#include "run/dispatcher_provider.h"
#include "run/outcome.h"

namespace fusekit::app {
namespace {

void require_complete(const Problem& problem) {
  TORCH_CHECK(!problem.inputs.empty() && !problem.outputs.empty() && problem.reference,
              "the workload must give inputs, outputs and a reference");
  TORCH_CHECK(!problem.providers.empty(), "the case has no provider");
  for (const Provider& provider : problem.providers) {
    TORCH_CHECK(!provider.name.empty() && provider.call, "every provider needs a name and a function");
  }
}

std::vector<Provider> guests_of(const Workload& workload, const config::Case& item, const Problem& problem,
                                c10::Device device) {
  std::vector<Provider> guests;
  const auto admit = [&](Provider guest) {
    if (std::ranges::count(guests, guest.name, &Provider::name) > 0 ||
        std::ranges::count(problem.providers, guest.name, &Provider::name) > 0) {
      throw config::ConfigError("there already is a provider named '" + guest.name + "'");
    }
    guests.push_back(std::move(guest));
  };
  for (const config::NamedOp& named : item.providers) {
    admit(dispatcher_provider(named, workload.spec, item, problem));
  }
  for (const ProviderMaker& make : added_providers(item.op)) {
    if (std::optional<Provider> provider = make(item, device)) admit(std::move(*provider));
  }
  return guests;
}

}  // namespace

Problem problem_with_guests(const Workload& workload, const config::Case& item, c10::Device device) {
  Problem problem = workload.problem(item, device);
  const std::vector<Provider> guests = guests_of(workload, item, problem, device);
  problem.providers.insert(problem.providers.begin(), guests.begin(), guests.end());
  require_complete(problem);
  return problem;
}

void vet_guests(std::span<const config::Case> cases, const std::string& config_file) {
  std::set<std::string> warned;
  for (const config::Case& item : cases) {
    if (item.providers.empty() && added_providers(item.op).empty()) continue;
    const Workload& workload = find_workload(item.op);
    std::string refusal;
    std::vector<Provider> guests;
    // Any other failure to describe a case belongs to the case's rows, and may not happen on the run's own device.
    attempt([&] {
      try {
        guests = guests_of(workload, item, workload.problem(item, c10::kCPU), c10::kCPU);
      } catch (const config::ConfigError& error) {
        refusal = error.what();
      }
    });
    if (!refusal.empty()) throw config::ConfigError(config_file + ": " + config::describe(item) + ": " + refusal);
    for (const Provider& guest : guests) {
      if (guest.supports(from_name<Pass>(kPassNames, item.pass)) || !warned.insert(guest.name).second) continue;
      logging::warn("the provider ", guest.name, " has no backward, so it has rows in the pass fwd only");
    }
  }
}

}  // namespace fusekit::app

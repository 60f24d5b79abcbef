// The registry of ops that the driver can run. Each file in app/workloads/ registers its own ops, as a plug-in does.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "run/op_specs.h"
#include "run/problem.h"

namespace fusekit::app {

struct Workload {
  config::OpSpec spec;

  /// Describes a case for a device. The case's pass plays no part.
  std::function<Problem(const config::Case&, c10::Device)> problem;
};

/// A constant of this type at namespace scope registers a workload when its library is loaded.
struct RegisterWorkload {
  explicit RegisterWorkload(Workload workload);
};

/// Returns a provider for a case, or nothing for a case that the kernel does not take.
using ProviderMaker = std::function<std::optional<Provider>(const config::Case&, c10::Device)>;

/// A constant of this type at namespace scope adds a provider to the workload `op`, which may be fusekit's or a
/// plug-in's. The provider's `call` gets that workload's inputs.
struct RegisterProvider {
  RegisterProvider(const std::string& op, const Provider& provider);
  RegisterProvider(const std::string& op, ProviderMaker make);
};

/// Throws std::out_of_range for an unknown op.
const Workload& find_workload(const std::string& op);

/// What RegisterProvider has added to `op`.
std::span<const ProviderMaker> added_providers(const std::string& op);

/// Throws std::invalid_argument if a workload was incomplete or had a name that was taken. A registration runs inside
/// the loader, and so cannot throw itself.
void require_sound_workloads();

/// Throws std::invalid_argument if a provider was added to an op that has no workload.
void require_known_hosts();

}  // namespace fusekit::app

// Where a run's cases execute: in a worker, or in this process.
#pragma once

#include <memory>
#include <vector>

#include "run/run_command.h"
#include "run/runner.h"

namespace fusekit::app {

class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// As from `circumstances_of`.
  virtual results::Meta circumstances() = 0;

  virtual results::Ceilings ceilings(Timing timing) = 0;

  /// As `run_cases`. In a worker, a provider that crashes or hangs gets an error, and the case runs again without it.
  virtual std::vector<results::Row> run(CaseGroup cases, RunSettings settings) = 0;

  /// False if an error has left the device unusable for the remaining cases.
  virtual bool usable() = 0;
};

/// Throws std::invalid_argument as open_device does.
std::unique_ptr<Executor> make_executor(const RunOptions& options);

/// The fields of a table's Meta that follow from this process and its device.
results::Meta circumstances_of(const DeviceInfo& device);

}  // namespace fusekit::app

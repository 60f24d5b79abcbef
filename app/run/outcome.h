// Turns what a provider throws into a row's status, so that one failure does not end the run.
#pragma once

#include <functional>
#include <string>

#include "results/table.h"

namespace fusekit::app {

struct Outcome {
  results::Status status = results::Status::kOk;
  std::string reason = {};

  [[nodiscard]] bool ok() const { return status == results::Status::kOk; }
};

Outcome attempt(const std::function<void()>& action);

/// An attempt that runs the code of one provider, which is to blame if the process crashes or hangs in it.
Outcome attempt_step(const std::string& provider, const std::function<void()>& action);

/// While it lives, hears of every `attempt_step`. Only one watcher may exist at a time.
class StepWatcher {
 public:
  StepWatcher();
  virtual ~StepWatcher();
  StepWatcher(const StepWatcher&) = delete;
  StepWatcher& operator=(const StepWatcher&) = delete;

  virtual void begin(const std::string& provider) = 0;
  virtual void end(const Outcome& outcome) = 0;
};

}  // namespace fusekit::app

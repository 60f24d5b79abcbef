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

}  // namespace fusekit::app

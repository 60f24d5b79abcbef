// Checks that compare bits: of the inputs before and after a call, and of the results of two calls.
#pragma once

#include <string>
#include <vector>

#include "run/checker/evaluate.h"

namespace fusekit::app {

/// A copy of all the memory that a call reads.
class InputSnapshot {
 public:
  InputSnapshot(const Problem& problem, const CallData& data);

  /// Names the first tensor that has changed though the op may not write to it, or returns "".
  [[nodiscard]] std::string objection() const;

  void restore() const;

 private:
  struct Entry {
    std::string name;
    bool may_change;
    at::Tensor live;
    at::Tensor copy;  ///< with the same strides and gaps
  };

  std::vector<Entry> entries_;
};

/// Names the first tensor whose bits differ between two results that have passed `require_shapes`, or returns "".
std::string objection_to_rerun(const Problem& problem, const Result& first, const Result& second);

}  // namespace fusekit::app

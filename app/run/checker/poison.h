#pragma once

#include <c10/core/Device.h>

namespace fusekit::app {

/// In this guard's scope, every allocation on the device starts as NaN. An output that is left unwritten, or a read of
/// unwritten scratch memory, then cannot pass by luck.
class PoisonedAllocations {
 public:
  explicit PoisonedAllocations(c10::Device device);
  ~PoisonedAllocations();
  PoisonedAllocations(const PoisonedAllocations&) = delete;
  PoisonedAllocations& operator=(const PoisonedAllocations&) = delete;

 private:
  c10::Device device_;
};

}  // namespace fusekit::app

#pragma once

#include <c10/core/Device.h>

namespace fusekit::test {

/// While one lives, every allocation on the device starts as NaN, so that an unwritten output or a read of
/// unwritten scratch memory cannot pass by luck.
class PoisonedAllocations {
 public:
  explicit PoisonedAllocations(c10::Device device);
  ~PoisonedAllocations();
  PoisonedAllocations(const PoisonedAllocations&) = delete;
  PoisonedAllocations& operator=(const PoisonedAllocations&) = delete;
};

}  // namespace fusekit::test

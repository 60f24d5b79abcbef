#include "common/autocast.h"

#include <ATen/autocast_mode.h>

namespace fusekit::autocast {

at::Tensor Lower::cast(const at::Tensor& tensor) {
  if (!tensor.is_cuda() && !tensor.is_cpu()) return tensor;
  const at::DeviceType device = tensor.device().type();
  return at::autocast::cached_cast(at::autocast::get_autocast_dtype(device), tensor, device);
}

}  // namespace fusekit::autocast

#include "gemm/device/kernel.cuh"

namespace fusekit::gemm {

template void launch_kernel<float>(const KernelParams&, const Stream&);

}  // namespace fusekit::gemm

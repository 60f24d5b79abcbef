#include "gemm/device/kernel.cuh"

namespace fusekit::gemm {

template void launch_kernel<__half>(const KernelParams&, const Stream&);

}  // namespace fusekit::gemm

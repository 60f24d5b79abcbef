#include "gemm/device/kernel.cuh"

namespace fusekit::gemm {

template void launch_kernel<__nv_bfloat16>(const KernelParams&, const Stream&);

}  // namespace fusekit::gemm

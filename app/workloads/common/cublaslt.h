// The `cublaslt` baseline: cuBLASLt called directly, forward only. Only a CUDA build has this baseline.
#pragma once

#include <vector>

#include "workloads/common/product.h"

namespace fusekit::app {

/// One provider for each of the heuristic's first choices. The providers share a name, so the fastest gets the row.
/// cuBLASLt adds the addend. An activation that cuBLASLt has no epilogue for is left to ATen.
std::vector<Provider> cublaslt_providers(const Product& product, Activation activation, bool tf32);

}  // namespace fusekit::app

// The `cublaslt` baseline: cuBLASLt called directly, forward only. It exists in CUDA builds alone.
#pragma once

#include <vector>

#include "workloads/common/product.h"

namespace fusekit::app {

/// One provider for each of the heuristic's first choices. They share a name, so the fastest gets the row.
/// cuBLASLt adds the addend, and applies the activation if it has an epilogue for it; else ATen does that afterwards.
std::vector<Provider> cublaslt_providers(const Product& product, Activation activation, bool tf32);

}  // namespace fusekit::app

// The element types of the kernels, named without LibTorch.
#pragma once

namespace fusekit {

enum class DType { Half, BFloat16, Float };

constexpr int size_of(DType dtype) { return dtype == DType::Float ? 4 : 2; }

/// The widest access that a thread can make.
inline constexpr int kVectorBytes = 16;

constexpr int vector_length(DType dtype) { return kVectorBytes / size_of(dtype); }

}  // namespace fusekit

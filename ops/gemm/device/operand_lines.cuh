// Where the lines of a stage lie in global memory, for the warps that load a 16-bit operand in place of TMA.
#pragma once

#include "gemm/device/config.cuh"

namespace fusekit::gemm {

template <typename C>
class OperandLines {
  using T = typename C::T;

 public:
  /// A swizzle atom's lines are consecutive rows of the operand as it is stored.
  static constexpr int kAtomLines = C::kK;

  /// What is left of the operand, as it is stored, from one element on.
  struct Corner {
    const T* data;
    int rows;
    int columns;

    /// The number of the operand's elements from here down the column.
    __device__ int height() const { return columns > 0 ? rows : 0; }
  };

  /// `operand` is `[M or N, K]`.
  __device__ OperandLines(const Matrix& operand, bool k_major)
      : k_major_(k_major), stored_(k_major ? operand : operand.transposed()) {}

  __device__ bool k_major() const { return k_major_; }
  __device__ uint32_t pitch_bytes() const { return static_cast<uint32_t>(stored_.row_stride) * sizeof(T); }

  /// A k-tile of the tile that starts at `start` along M or N.
  __device__ Corner at(int start, int k_tile) const {
    const Corner whole{static_cast<const T*>(stored_.data), static_cast<int>(stored_.rows),
                       static_cast<int>(stored_.columns)};
    return along_k(along_mn(whole, start), k_tile);
  }

  __device__ const T* below(const T* element, uint32_t rows) const {
    return reinterpret_cast<const T*>(reinterpret_cast<const std::byte*>(element) + uint64_t{rows} * pitch_bytes());
  }
  __device__ Corner moved(Corner corner, uint32_t down, uint32_t right) const {
    return {below(corner.data, down) + right, corner.rows - static_cast<int>(down),
            corner.columns - static_cast<int>(right)};
  }
  __device__ Corner along_mn(Corner corner, int distance) const {
    return moved(corner, k_major_ ? distance : 0, k_major_ ? 0 : distance);
  }
  __device__ Corner along_k(Corner corner, int k_tiles) const {
    return moved(corner, k_major_ ? 0 : k_tiles * C::kK, k_major_ ? k_tiles * C::kK : 0);
  }
  __device__ Corner at_line(Corner corner, uint32_t line) const {
    return moved(along_mn(corner, line / kAtomLines * kAtomLines), line % kAtomLines, 0);
  }

 private:
  const bool k_major_;
  const Matrix stored_;  ///< the operand or its transpose, whichever is row-major
};

}  // namespace fusekit::gemm

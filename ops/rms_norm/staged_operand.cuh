// A tile of one row of an operand, for the streaming kernels: any alignment, any stride, and T or fp32 at run time.
#pragma once

#include "common/unaligned.cuh"
#include "rms_norm/norm_types.cuh"

namespace fusekit {

/// The columns of a row that are in shared memory at once.
struct RowTile {
  int64_t row;
  int64_t first;
  int width;  ///< 0 for a row that does not exist
};

/// Where a tile lies in global memory.
template <typename T>
struct TileAddress {
  __device__ TileAddress(const Rows& operand, DType dtype, const RowTile& tile)
      : element_bytes(sizeof(T) == 4 || dtype == DType::Float ? 4 : 2),
        stride(operand.column_stride),
        width(operand.data != nullptr ? tile.width : 0),
        start(static_cast<char*>(operand.data) +
              (row_offset(operand, tile.row) + tile.first * stride) * element_bytes) {}

  __device__ bool is_fp32() const { return element_bytes == 4; }

  /// Asks L2 for the tile. All of the row's threads call.
  __device__ void prefetch() const {
    constexpr int kLineBytes = 128;
    if (stride != 1) return;
#pragma unroll 1
    for (int byte = threadIdx.x * kLineBytes; byte < width * element_bytes; byte += blockDim.x * kLineBytes) {
      ptx::prefetch_l2(start + byte);
    }
  }

  /// The first column that lies on a 16-byte boundary.
  __device__ int first_aligned() const { return (-misalignment(start) & (kVectorBytes - 1)) / (is_fp32() ? 4 : 2); }

  /// The tile's first element, or 0 if it has none.
  __device__ float front() const {
    if (width == 0) return 0.0f;
    return is_fp32() ? *reinterpret_cast<const float*>(start) : static_cast<float>(*reinterpret_cast<const T*>(start));
  }

  /// Stores those of `values` that fall inside the tile; `column` may be negative. A whole, aligned run takes one
  /// access.
  __device__ void store(int column, const Floats<kVectorLength<T>>& values) const {
    is_fp32() ? store_as<float>(column, values) : store_as<T>(column, values);
  }

  int element_bytes;
  int64_t stride;
  int width;
  char* start;

 private:
  template <typename Element, size_t N>
  __device__ void store_as(int column, const Floats<N>& values) const {
    Element* const first = reinterpret_cast<Element*>(start);
    if (stride == 1 && column >= 0 && column + static_cast<int>(N) <= width && misalignment(first + column) == 0) {
      return store_packed_if(true, first + column, pack<Element>(values));
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (column + i >= 0 && column + i < width) first[(column + i) * stride] = static_cast<Element>(values[i]);
    }
  }
};

/// An input's tile in shared memory, with the alignment that the tile has in global memory. Zeros fill its last vector.
template <typename T, ptx::Reuse kReuse = ptx::Reuse::None>
class StagedOperand {
 public:
  static constexpr int N = kVectorLength<T>;

  /// Takes a buffer from `memory`, which then points past the buffer. A null operand takes no buffer, and reads as
  /// zeros.
  __device__ StagedOperand(const Rows& operand, DType dtype, int tile_width, char*& memory)
      : operand_(operand), dtype_(dtype), buffer_(memory + NormPlan::kStagingMargin) {
    if (operand.data != nullptr) memory += NormPlan::staging_bytes(tile_width, dtype);
  }

  __device__ void prefetch(const RowTile& tile) const { TileAddress<T>(operand_, dtype_, tile).prefetch(); }

  /// Starts to copy `tile`. All of the row's threads call, and `ptx::wait_for_copies` and a barrier must follow.
  __device__ void stage(const RowTile& tile) {
    if (operand_.data == nullptr) return;
    const TileAddress<T> source(operand_, dtype_, tile);
    const int padded = round_up(source.width, N);
    shift_ = source.stride == 1 ? misalignment(source.start) : 0;
    if (source.stride != 1)
      return source.is_fp32() ? gather<uint32_t>(source, padded) : gather<uint16_t>(source, padded);
    const int end = padded > 0 ? shift_ + padded * source.element_bytes : 0;
#pragma unroll 1
    for (int offset = threadIdx.x * kVectorBytes; offset < end; offset += blockDim.x * kVectorBytes) {
      copy_covering_vector<kReuse>(buffer_, source.start, source.width * source.element_bytes, offset,
                                   operand_.storage_end);
    }
  }

  /// The run from `column` of the tile. The run may start up to N - 1 columns before the tile, or end as many after.
  __device__ Floats<N> load(int column) const {
    if (operand_.data == nullptr) return {};
    if (sizeof(T) == 4 || dtype_ == DType::Float) return unpack(load_shifted<float, N>(buffer_, shift_ + 4 * column));
    return unpack(load_shifted<T, N>(buffer_, shift_ + 2 * column));
  }

 private:
  template <typename Bits>
  __device__ void gather(const TileAddress<T>& source, int padded) const {
#pragma unroll 4
    for (int column = threadIdx.x; column < padded; column += blockDim.x) {
      reinterpret_cast<Bits*>(buffer_)[column] =
          column < source.width ? reinterpret_cast<const Bits*>(source.start)[column * source.stride] : 0;
    }
  }

  const Rows& operand_;
  const DType dtype_;
  char* const buffer_;
  int shift_ = 0;  ///< the bytes from `buffer_` to the tile's first element
};

}  // namespace fusekit

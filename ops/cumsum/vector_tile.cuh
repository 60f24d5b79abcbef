// Tiles of aligned 16-byte vectors. A warp takes 16 rows of one cache line, and each of its threads four rows of one
// vector. Later tiles wait in a ring in shared memory, of which each warp fills and reads its own part, without a
// barrier. Results go from registers straight to global memory.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "common/ptx/copy_async.cuh"
#include "common/ptx/prefetch.cuh"
#include "cumsum/span.cuh"
#include "cumsum/warp_matmul.cuh"

namespace fusekit::scan {

/// `kIsPlain` leaves out the head flags, the options and the change of dtype. A plain kernel has half the instructions,
/// and a short scan's time is the latency of its instructions.
template <typename T, bool kMatmul, bool kIsPlain = false>
class VectorTiles {
 public:
  using Element = T;
  static constexpr bool kPlain = kIsPlain;
  static constexpr int kColumns = kVectorLength<T>;
  static constexpr int kWalkingCtas = 2;  ///< on one SM, as registers allow
  static constexpr int kChainedCtas = 3;
  static constexpr int kRadixBits = 3;  ///< of the tree of chained tiles
  static constexpr bool kLoadsAhead = true;
  using Flags = RowFlags<uint32_t>;
  using Sums = Floats<kColumns>;

  /// Asks L2 for a tile. One warp calls this function.
  __device__ static void prefetch(const Params& params, const Span& span, const TileRows& rows) {
    const int64_t stride = params.plan.layout.rows.x_stride;
    const T* line = static_cast<const T*>(params.x) + span.x_offset + (rows.begin + lane_index()) * stride;
#pragma unroll 1
    for (int row = lane_index(); row < rows.count; row += kWarpSize, line += kWarpSize * stride) {
      ptx::prefetch_l2(line);
    }
  }

  __device__ VectorTiles(const Params& params, const Span& span) : params_(params), span_(span) {
    const Axis& rows = params.plan.layout.rows;
    x_step_ = params.segments.reverse ? -rows.x_stride : rows.x_stride;
    y_step_ = (params.segments.reverse ? -rows.y_stride : rows.y_stride) * size_of(params.y_dtype);
    halved_ = !kPlain && kColumns == 8 && params.y_dtype == DType::Float && span.columns == kStripVectors * kColumns;
    source_ = static_cast<const T*>(params.x) + span.x_offset + span.row_at(place_of(loader())) * rows.x_stride +
              loader().vector * kColumns;
    target_ = static_cast<char*>(params.y) +
              (span.y_offset + span.row_at(first_place()) * rows.y_stride + (first_column() >> halved_)) *
                  size_of(params.y_dtype);
    // Work out the addresses now, and not after the PDL wait.
    ptx::pin(source_);
    ptx::pin(target_);
    ptx::pin(x_step_);
    ptx::pin(y_step_);
  }

  __device__ int first_column() const { return owner().vector * kColumns; }
  __device__ int first_place() const { return place_of(owner()); }

  __device__ ColumnLanes lanes(bool head_flags) const {
    const unsigned with_heads = kPlain ? 0 : __ballot_sync(kAllLanes, head_flags);
    if (kMatmul) return {0xfU << (lane_index() & ~3), 1, with_heads};
    return {0x01010101U << lane_index() % kStripVectors, kStripVectors, with_heads};
  }

  /// Starts to load the first tiles.
  __device__ void start() {
#pragma unroll 1
    for (int stage = 0; stage < params_.plan.stages; ++stage) request(stage, stage);
  }

  /// While tile number `tile` is being summed, asks L2 for a later tile. The CTA takes its share of the rows, across
  /// its own strip and the strips of the neighbours that prefetch with it.
  __device__ void prefetch_after(int tile) const {
    const int strips = params_.plan.prefetch_strips;
    const int line = static_cast<int>(threadIdx.x) - (kThreads - kTileRows);  // the first warps are busy
    if (strips == 0 || line < 0) return;
    const int own = blockIdx.x & (strips - 1);
    const int row = (own * kTileRows + line) >> (strips / 2);
    const TileRows rows = span_.rows(tile + 2);
    if (row >= rows.count) return;
    ptx::prefetch_l2(static_cast<const T*>(params_.x) + span_.x_offset +
                     (rows.begin + row) * params_.plan.layout.rows.x_stride +
                     ((line & (strips - 1)) - own) * kStripVectors * kColumns);
  }

  /// Takes the next tile, whose number is `tile`, out of the ring, and starts to load another in its place.
  __device__ void receive(int tile) {
    const int stages = params_.plan.stages;
    stages == 1 ? __pipeline_wait_prior(0) : __pipeline_wait_prior(1);
    __syncwarp();
    Packed<T> packed[kRows];
    if (halved_) {
      read_halves(packed);
    } else {
#pragma unroll
      for (int row = 0; row < kRows; ++row) packed[row] = load_packed<kColumns>(slot(stage_, row, owner()));
    }
    __syncwarp();
    request(tile + stages, stage_);
    if (++stage_ == stages) stage_ = 0;
#pragma unroll
    for (int row = 0; row < kRows; ++row) values_[row] = unpack(packed[row]);
  }

  /// Returns the running sum within the warp at the thread's last row.
  __device__ Sums sum_warp(const Flags& flags, const ColumnLanes& lanes) {
    if constexpr (kMatmul) {
      scan_by_matmul<T>(values_, flags.head_flags);
      return total_ = values_[kRows - 1];
    } else {
      return total_ = scan_by_shuffles(values_, flags.head_flags, lanes);
    }
  }

  template <typename Out>
  __device__ void store(int tile, const Flags& flags, const ColumnLanes& lanes, const Sums& warp_carry_in) {
    finish_sums(flags, lanes, warp_carry_in);
    const int held = rows_held(tile, owner());
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const auto packed = pack<Out>(values_[row]);
      char* target = target_ + row * y_step_;
      if (row >= held) continue;
      ptx::store_words<std::min(packed.kWords, 4)>(target, packed.words);
      if constexpr (packed.kWords == 8) {
        ptx::store_words<4>(target + (halved_ ? kLineBytes : kVectorBytes), packed.words + 4);
      }
    }
    target_ += kTileRows * y_step_;
  }

 private:
  static constexpr int kRows = kVectorRowsPerThread;
  static constexpr int kTileRows = kThreads / kStripVectors * kRows;

  /// A lane's share of its warp's rows.
  struct Share {
    int group;  ///< of `kRows` rows
    int vector;
  };

  /// Neighbouring lanes load neighbouring vectors, but the tensor cores want them to own neighbouring rows.
  __device__ static Share loader() { return {lane_index() / kStripVectors, lane_index() % kStripVectors}; }
  __device__ static Share owner() { return kMatmul ? Share{lane_index() % 4, lane_index() / 4} : loader(); }

  __device__ static int place_of(Share share) { return (threadIdx.x / kWarpSize * 4 + share.group) * kRows; }

  /// A vector's place in the ring, swizzled so that neither order of lanes meets a bank conflict.
  __device__ static T* slot(int stage, int row, Share share) {
    return reinterpret_cast<T*>(shared_memory() + (stage * kTileRows + place_of(share) + row) * kLineBytes +
                                (share.vector ^ 2 * share.group) * kVectorBytes);
  }

  /// The tile's rows from the share's first on. The number is not limited to `[0, kRows]`.
  __device__ int rows_held(int tile, Share share) const {
    return share.vector * kColumns < span_.columns ? span_.count(tile) - place_of(share) : 0;
  }

  /// Starts to load a tile into `stage`. What lies outside the tile reads as zero.
  __device__ void request(int tile, int stage) {
    if (tile < span_.tiles) {
      const int held = rows_held(tile, loader());
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        ptx::copy_async(slot(stage, row, loader()), source_ + row * x_step_, row < held ? kVectorBytes : 0);
      }
      source_ += kTileRows * x_step_;
    }
    __pipeline_commit();
  }

  /// A vector that widens to fp32 would be stored in halves of sectors. So the thread takes half a vector from each
  /// half of the line. Columns never mix, so nothing but the store needs to know.
  __device__ void read_halves(Packed<T> (&packed)[kRows]) const {
    const auto [group, vector] = owner();
#pragma unroll
    for (int i = 0; i < 2 * kRows; ++i) {
      const T* holder = slot(stage_, i / 2, {group, vector / 2 + i % 2 * kStripVectors / 2});
      const uint2 half = reinterpret_cast<const uint2*>(holder)[vector % 2];
      packed[i / 2].words[i % 2 * 2] = half.x;
      packed[i / 2].words[i % 2 * 2 + 1] = half.y;
    }
  }

  /// Adds the carry-in to the thread's sums, and applies the options.
  __device__ void finish_sums(const Flags& flags, const ColumnLanes& lanes, const Sums& warp_carry_in) {
    // The matmul has summed over the lanes already, and needs their totals only for an exclusive scan.
    const bool over_lanes = !kMatmul || (!kPlain && params_.exclusive);
    const Sums carry_in = over_lanes ? thread_carry_in(warp_carry_in, total_, lanes) : Sums{};
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const bool open = open_at(flags.head_flags, row) && !(kMatmul && lanes.head_earlier());
      add_if(open, values_[row], kMatmul ? warp_carry_in : carry_in);
    }
    if (kPlain || (!params_.exclusive && params_.scale == 1.0f && flags.uncovered == 0)) return;

    const unsigned empty = flags.uncovered | (params_.exclusive ? flags.head_flags : 0);
#pragma unroll
    for (int row = kRows - 1; row >= 0; --row) {
#pragma unroll
      for (int i = 0; i < kColumns; ++i) {
        const float earlier = row == 0 ? carry_in[i] : values_[max(row - 1, 0)][i];
        values_[row][i] = empty >> row & 1 ? 0.0f : (params_.exclusive ? earlier : values_[row][i]) * params_.scale;
      }
    }
  }

  const Params& params_;
  const Span& span_;
  const T* source_;  ///< the thread's first row in the next tile to request
  char* target_;     ///< the thread's first row in the next tile to store
  int64_t x_step_;   ///< in elements
  int64_t y_step_;   ///< in bytes
  bool halved_;      ///< see `read_halves`
  int stage_ = 0;
  Patch<kRows, kColumns> values_;
  Sums total_;
};

}  // namespace fusekit::scan

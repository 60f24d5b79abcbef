// From sums to the output: addend, activation, rounding and the store.
//
// Each warp works alone, through a ring of slots in shared memory. A tiled addend is loaded into a slot by TMA ahead
// of time, the result replaces it there, and TMA stores the slot. A slot is twice as big when the pre-activation is
// stored too.
#pragma once

#include "activation/formulas.cuh"
#include "gemm/device/piece_source.cuh"
#include "gemm/device/producer.cuh"

namespace fusekit::gemm {

template <typename C>
class Epilogue {
 public:
  __device__ Epilogue(const KernelParams& params, SharedMemory<C>& shared, int rank, int consumer)
      : params_(params),
        shared_(shared),
        consumer_(consumer),
        source_(shared, params.plan, rank, (C::kPingPong ? 0 : consumer * kWarpgroupWarps) + fragment_.lane.warp) {}

  /// Before the main loop: starts to fetch the addend. `corner` is that of the warpgroup's part of the tile.
  __device__ void prepare(Position corner) {
    corner_ = corner;
    if (addend_kind() == AddendKind::Bias) {
#pragma unroll
      for (int i = 0; i < kBiasValues; ++i) {
        const int column = corner.column + i * kWarpgroupThreads + threadIdx.x % kWarpgroupThreads;
        if (column < params_.problem.n()) bias_[i] = element(params_.problem.addend, {0, column});
      }
    } else if (addend_kind() == AddendKind::Tiled && cute::elect_one_sync()) {
      cute::tma_store_wait<0>();
#pragma unroll 1
      for (int slot = 0; slot < slots(); ++slot) fetch_addend(source_.first + slot * source_.stride, slot);
    }
    __syncwarp();
  }

  __device__ void run(const typename C::Accumulators& sums) {
    if (addend_kind() == AddendKind::Bias) share_bias();
    source_.publish(sums);
    int slot = 0;
#pragma unroll 1
    for (int piece = source_.first; piece < C::kPieces; piece += source_.stride) {
      Piece values = source_.get(sums, piece);
      add_addend(values, piece, slot);
      if (addend_kind() != AddendKind::Tiled) wait_for_slot();
      if (keeps_preactivation()) write(values, piece, params_.problem.preactivation, slot_data(slot) + C::kPieceBytes);
      activate<Accuracy::Fast>(params_.problem.activation, values);
      write(values, piece, params_.problem.out, slot_data(slot));
      if (params_.plan.layout.tiled_output) send(piece, slot);
      slot = slot + 1 == slots() ? 0 : slot + 1;
    }
    // The next tile starts at slot 0 again, by when these stores have long been read.
    fresh_tile_ = true;
  }

  /// Shared memory must outlive the stores that read it.
  __device__ void finish() const { cute::tma_store_wait<0>(); }

 private:
  using T = typename C::T;
  using Piece = typename C::Piece;
  static constexpr int kBiasValues = ceil_div(C::kSwapped ? C::kWarpgroupM : C::kN, kWarpgroupThreads);

  __device__ static T& element(const Matrix& matrix, Position at) {
    return static_cast<T*>(matrix.data)[at.row * matrix.row_stride + at.column * matrix.column_stride];
  }

  __device__ AddendKind addend_kind() const { return params_.plan.layout.addend; }
  __device__ bool keeps_preactivation() const { return params_.problem.preactivation.data != nullptr; }
  __device__ int slots() const { return params_.plan.slots; }
  __device__ int warp() const { return consumer_ * kWarpgroupWarps + fragment_.lane.warp; }
  __device__ std::byte* slot_data(int slot) const {
    return shared_.slots(params_.plan, warp()) + slot * params_.plan.slot_bytes;
  }

  /// Calls `body` with the index and place of each of a piece's values that lies inside the output.
  template <typename Body>
  __device__ void for_each_inside(int piece, Body&& body) const {
    const Position corner = corner_ + fragment_.corner(piece);
#pragma unroll
    for (int i = 0; i < C::kPieceValues; ++i) {
      const Position at = corner + fragment_.place(i);
      if (at.row < static_cast<int>(params_.problem.m()) && at.column < static_cast<int>(params_.problem.n()))
        body(i, at);
    }
  }

  __device__ void share_bias() const {
    const auto sync = [&] { cutlass::arch::NamedBarrier::sync(kWarpgroupThreads, kWarpgroupBarrier + consumer_); };
    sync();  // nobody still reads the last tile's
#pragma unroll
    for (int i = 0; i < kBiasValues; ++i) {
      shared_.bias[consumer_][i * kWarpgroupThreads + threadIdx.x % kWarpgroupThreads] = static_cast<float>(bias_[i]);
    }
    sync();
  }

  /// For one thread.
  __device__ void fetch_addend(int piece, int slot) const {
    if (piece >= C::kPieces) return;
    const Position at = corner_ + fragment_.corner(piece);
    Barrier& full = shared_.addend_full[warp()][slot];
    full.arrive_and_expect_tx(C::kPieceBytes);
    cute::SM90_TMA_LOAD_2D::copy(&params_.addend, reinterpret_cast<uint64_t*>(&full), kNormalEviction, slot_data(slot),
                                 at.column, at.row);
  }

  __device__ void add_addend(Piece& values, int piece, int slot) {
    if (addend_kind() == AddendKind::Bias) {
      const float* const bias = shared_.bias[consumer_] + fragment_.corner(piece).column;
#pragma unroll
      for (int i = 0; i < C::kPieceValues; i += 2) {
        const float2 pair = *reinterpret_cast<const float2*>(bias + fragment_.place(i).column);
        values[i] += pair.x;
        values[i + 1] += pair.y;
      }
    } else if (addend_kind() == AddendKind::Tiled) {
      shared_.addend_full[warp()][slot].wait(addend_phases_ >> slot & 1);
      addend_phases_ ^= 1 << slot;
      fragment_.add(values, slot_data(slot));
    } else if (addend_kind() == AddendKind::Strided) {
      for_each_inside(
          piece, [&](int i, Position at) { values[i] += static_cast<float>(element(params_.problem.addend, at)); });
    }
  }

  /// Waits until no store reads the next slot: that is, any but the newest store, if there are other slots for that.
  __device__ void wait_for_slot() {
    fresh_tile_ || slots() == 1 ? cute::tma_store_wait<0>() : cute::tma_store_wait<1>();
    fresh_tile_ = false;
    __syncwarp();
  }

  __device__ void write(const Piece& values, int piece, const Matrix& target, std::byte* buffer) const {
    if (params_.plan.layout.tiled_output) {
      fragment_.write(values, buffer);
    } else {
      for_each_inside(piece, [&](int i, Position at) { element(target, at) = static_cast<T>(values[i]); });
    }
  }

  /// Stores a slot, and refills the oldest one with the addend of a later piece.
  __device__ void send(int piece, int slot) const {
    cute::tma_store_fence();
    __syncwarp();
    if (cute::elect_one_sync()) {
      const Position at = corner_ + fragment_.corner(piece);
      cute::SM90_TMA_STORE_2D::copy(&params_.out, slot_data(slot), at.column, at.row);
      if (keeps_preactivation()) {
        cute::SM90_TMA_STORE_2D::copy(&params_.preactivation, slot_data(slot) + C::kPieceBytes, at.column, at.row);
      }
      cute::tma_store_arrive();

      const int lag = slots() > 1 ? 1 : 0;
      const int done = piece - lag * source_.stride;
      const int next = done + slots() * source_.stride;
      if (addend_kind() == AddendKind::Tiled && done >= 0 && next < C::kPieces) {
        lag == 0 ? cute::tma_store_wait<0>() : cute::tma_store_wait<1>();
        fetch_addend(next, (slot == 0 ? slots() : slot) - 1);
      }
    }
    __syncwarp();
  }

  const KernelParams& params_;
  SharedMemory<C>& shared_;
  const int consumer_;
  const Fragment<C> fragment_;
  const PieceSource<C> source_;
  Position corner_{};
  T bias_[kBiasValues] = {};
  uint32_t addend_phases_ = 0;
  bool fresh_tile_ = true;
};

}  // namespace fusekit::gemm

// The producers: for each operand, one thread that keeps its part of the stages full, by TMA.
#pragma once

#include <cute/arch/copy_sm90_tma.hpp>

#include "common/ptx/pdl.cuh"
#include "gemm/device/scheduler.cuh"
#include "gemm/device/setup.cuh"

namespace fusekit::gemm {

inline constexpr auto kNormalEviction = static_cast<uint64_t>(cute::TMA::CacheHintSm90::EVICT_NORMAL);
inline constexpr auto kEvictFirst = static_cast<uint64_t>(cute::TMA::CacheHintSm90::EVICT_FIRST);

/// Whether B is a weight that is read once, as in decoding; see `GemmPlan::prefetched_k_tiles`.
template <typename C>
__device__ bool streams_weights(const GemmPlan& plan) {
  return C::kCanStream && plan.prefetched_k_tiles > 0;
}

enum class Operand { A, B };

/// Loads one operand's k-tiles. Under multicast, each CTA of the group fetches a part for all. A part may start on any
/// line, as the swizzle follows the address.
template <typename C, Operand kOperand>
class OperandLoader {
 public:
  static constexpr bool kIsA = kOperand == Operand::A;
  static constexpr bool kHoldsB = kIsA == C::kSwapped;  ///< the problem's b
  static constexpr int kExtent = kIsA ? C::kM : C::kN;

  __device__ OperandLoader(const KernelParams& params, const Rank& rank)
      : map_(kIsA ? params.a : params.b),
        second_map_(kHoldsB ? params.second_b : params.second_a),
        eviction_(!kIsA && streams_weights<C>(params.plan) ? kEvictFirst : kNormalEviction),
        first_k_tiles_(params.plan.k_tiles / 2),
        k_major_(kIsA ? params.plan.layout.a_k_major : params.plan.layout.b_k_major),
        multicast_width_(kIsA ? params.plan.choice.cluster_n : params.plan.choice.cluster_m),
        part_(kIsA ? rank.n : rank.m),
        receivers_(kIsA ? rank.same_a(params.plan.choice) : rank.same_b(params.plan.choice)),
        bytes_((kIsA ? params.plan.a_rows : kExtent) * kTileKBytes) {}

  __device__ void load(Origin origin, int k_tile, std::byte* stage, Barrier& full) const {
    auto* const barrier = reinterpret_cast<uint64_t*>(&full);
    std::byte* const tile = stage + (kIsA ? 0 : C::kM * kTileKBytes);
    full.arrive_and_expect_tx(bytes_);
    if (multicast_width_ > 1) {
      for_each_box(origin, k_tile, [&](const CUtensorMap* map, int offset, int x, int y) {
        cute::SM90_TMA_LOAD_MULTICAST_2D::copy(map, barrier, receivers_, eviction_, tile + offset, x, y);
      });
    } else {
      for_each_box(origin, k_tile, [&](const CUtensorMap* map, int offset, int x, int y) {
        cute::SM90_TMA_LOAD_2D::copy(map, barrier, eviction_, tile + offset, x, y);
      });
    }
  }

  __device__ void prefetch(Origin origin, int k_tile) const {
    for_each_box(origin, k_tile,
                 [&](const CUtensorMap* map, int, int x, int y) { cute::SM90_TMA_LOAD_2D::PREFETCH::copy(map, x, y); });
  }

 private:
  /// Calls `body` with each box's descriptor, byte offset in the tile and coordinates.
  template <typename Body>
  __device__ void for_each_box(Origin origin, int k_tile, Body&& body) const {
    if constexpr (kHoldsB && C::kTraits.products == Products::SideBySide) {
      const int row = divided(part_ * kExtent / 2, multicast_width_);
      const int column = output_corner<C>(origin).column + row;
      body(&map_, row * kTileKBytes, k_tile * C::kK, column);
      body(&second_map_, (kExtent / 2 + row) * kTileKBytes, k_tile * C::kK, column);
    } else if (C::kTraits.products == Products::Summed) {
      const bool second = k_tile >= first_k_tiles_;
      for_each_box_of(second ? &second_map_ : &map_, origin, second ? k_tile - first_k_tiles_ : k_tile, body);
    } else {
      for_each_box_of(&map_, origin, k_tile, body);
    }
  }

  template <typename Body>
  __device__ void for_each_box_of(const CUtensorMap* map, Origin origin, int k_tile, Body& body) const {
    constexpr int kAtomWidth = swizzle_atom_width(kExtent, C::kDType);
    const int start = kIsA ? origin.m : origin.n;
    const int row = divided(part_ * kExtent, multicast_width_);
    if (k_major_) return body(map, row * kTileKBytes, k_tile * C::kK, start + row);
    const int depth = divided(part_ * C::kK, multicast_width_);
#pragma unroll
    for (int first = 0; first < kExtent; first += kAtomWidth) {
      body(map, first * kTileKBytes + depth * kAtomWidth * sizeof(typename C::T), start + first,
           k_tile * C::kK + depth);
    }
  }

  const CUtensorMap& map_;
  const CUtensorMap& second_map_;
  const uint64_t eviction_;
  const int first_k_tiles_;  ///< of the first of two summed products
  const bool k_major_;
  const int multicast_width_;
  const int part_;
  const uint16_t receivers_;  ///< the multicast mask
  const int bytes_;
};

/// The producer of one operand. A whole warp calls, and one lane does the work.
template <typename C, Operand kOperand>
__device__ void produce(const KernelParams& params, SharedMemory<C>& shared) {
  const GemmPlan& plan = params.plan;
  const Scheduler<C> scheduler(params);
  const OperandLoader<C, kOperand> loader(params, scheduler.rank);
  Origin origin = scheduler.origin(scheduler.first_tile);

  // Prefetch the first k-tile into L2 before the pipeline is ready and the previous kernel has ended. A second k-tile's
  // prefetch would queue ahead of the first k-tile's load.
  if (cute::elect_one_sync()) loader.prefetch(origin, scheduler.first_k_tile);
  __syncwarp();
  wait_for_setup<C>(plan);
  if (!cute::elect_one_sync() || (C::kTraits.live_extents && !scheduler.exists(scheduler.first_tile))) return;

  if (!params.overtakes) ptx::pdl_wait();
  loader.load(origin, scheduler.first_k_tile, shared.stage(0), shared.full[0]);
  // Release the next kernel only after the wait: a kernel that overtakes this GEMM relies on all earlier kernels being
  // complete.
  if (!streams_weights<C>(plan)) ptx::pdl_launch_dependents();

  PipelineState state{1, 0};
  int k_tile = 1;
  for (int tile = scheduler.first_tile; scheduler.exists(tile); origin = scheduler.origin(tile), k_tile = 0) {
#pragma unroll 1
    for (; k_tile < scheduler.k_tiles; ++k_tile) {
      shared.empty[state.stage].wait(state.phase ^ 1);
      loader.load(origin, scheduler.first_k_tile + k_tile, shared.stage(state.stage), shared.full[state.stage]);
      state.advance(plan.stages);
    }
    tile = scheduler.after(tile);
  }

  if (C::kCanStream) ptx::pdl_launch_dependents();

  // A CTA must not leave while another CTA of its multicast group has yet to signal this CTA's barriers.
  if (!plan.choice.multicasts()) return;
#pragma unroll 1
  for (int stage = 0; stage < plan.stages; ++stage) {
    shared.empty[state.stage].wait(state.phase ^ 1);
    state.advance(plan.stages);
  }
}

/// Brings the first tile's next k-tiles of B into L2 while the previous kernel ends. A spare warp calls.
template <typename C>
__device__ void prefetch_weights(const KernelParams& params) {
  if (params.plan.prefetched_k_tiles <= 1 || !cute::elect_one_sync()) return;
  const Scheduler<C> scheduler(params);
  const OperandLoader<C, Operand::B> loader(params, scheduler.rank);
  const Origin origin = scheduler.origin(scheduler.first_tile);
#pragma unroll 1
  for (int k_tile = 1; k_tile < params.plan.prefetched_k_tiles; ++k_tile) {
    loader.prefetch(origin, scheduler.first_k_tile + k_tile);
  }
}

}  // namespace fusekit::gemm

// The producers: for each operand, one thread that keeps its part of the stages full, by TMA.
#pragma once

#include <cute/arch/copy_sm90_tma.hpp>

#include "common/ptx/dependent_launch.cuh"
#include "gemm/device/scheduler.cuh"
#include "gemm/device/shared_memory.cuh"

namespace fusekit::gemm {

inline constexpr auto kNormalEviction = static_cast<uint64_t>(cute::TMA::CacheHintSm90::EVICT_NORMAL);

enum class Operand { A, B };

/// One operand's tiles. In a pair of blocks that share them, each fetches half for both.
template <typename C, Operand kOperand>
class OperandLoader {
 public:
  static constexpr bool kIsA = kOperand == Operand::A;
  static constexpr int kExtent = kIsA ? C::kM : C::kN;

  __device__ OperandLoader(const KernelParams& params, int rank)
      : map_(kIsA ? params.a : params.b),
        k_major_(kIsA ? params.plan.layout.a_k_major : params.plan.layout.b_k_major),
        shared_by_pair_((kIsA ? params.plan.choice.cluster_n : params.plan.choice.cluster_m) > 1),
        half_(shared_by_pair_ ? rank : 0),
        bytes_((kIsA ? params.plan.a_rows : kExtent) * kStepBytes) {}

  __device__ void load(Origin origin, int step, std::byte* stage, Barrier& full) const {
    auto* const barrier = reinterpret_cast<uint64_t*>(&full);
    std::byte* const tile = stage + (kIsA ? 0 : C::kM * kStepBytes);
    full.arrive_and_expect_tx(bytes_);
    if (shared_by_pair_) {
      for_each_box(origin, step, [&](int offset, int x, int y) {
        cute::SM90_TMA_LOAD_MULTICAST_2D::copy(&map_, barrier, 0b11, kNormalEviction, tile + offset, x, y);
      });
    } else {
      for_each_box(origin, step, [&](int offset, int x, int y) {
        cute::SM90_TMA_LOAD_2D::copy(&map_, barrier, kNormalEviction, tile + offset, x, y);
      });
    }
  }

  __device__ void prefetch(Origin origin, int step) const {
    for_each_box(origin, step, [&](int, int x, int y) { cute::SM90_TMA_LOAD_2D::PREFETCH::copy(&map_, x, y); });
  }

 private:
  /// Calls `body` with each box's byte offset in the tile and its coordinates.
  template <typename Body>
  __device__ void for_each_box(Origin origin, int step, Body&& body) const {
    constexpr int kSlab = slab_width(kExtent, C::kDType);
    const int start = kIsA ? origin.m : origin.n;
    if (k_major_) return body(half_ * (kExtent / 2) * kStepBytes, step * C::kK, start + half_ * (kExtent / 2));
    const int depth = half_ * (C::kK / 2);
#pragma unroll
    for (int first = 0; first < kExtent; first += kSlab) {
      body(first * kStepBytes + depth * kSlab * sizeof(typename C::T), start + first, step * C::kK + depth);
    }
  }

  const CUtensorMap& map_;
  const bool k_major_;
  const bool shared_by_pair_;
  const int half_;
  const int bytes_;
};

/// Asks L2 for a block's first steps. This needs neither the barriers nor the prior kernel's end, so it starts a
/// thousand cycles ahead of the loads. More steps would only queue ahead of those.
template <typename C, Operand kOperand>
__device__ void prefetch_first_steps(const KernelParams& params) {
  constexpr int kSteps = 2;
  const Scheduler<C> scheduler(params);
  const OperandLoader<C, kOperand> loader(params, scheduler.rank);
  const Origin origin = scheduler.origin(scheduler.first_tile);
#pragma unroll 1
  for (int step = 0; step < kSteps; ++step) loader.prefetch(origin, scheduler.first_step + step);
}

template <typename C, Operand kOperand>
__device__ void produce(const KernelParams& params, SharedMemory<C>& shared) {
  const GemmPlan& plan = params.plan;
  const Scheduler<C> scheduler(params);
  const OperandLoader<C, kOperand> loader(params, scheduler.rank);
  Origin origin = scheduler.origin(scheduler.first_tile);

  if (!params.independent) ptx::wait_for_prior_kernel();
  // Only after the wait: an independent product that follows relies on the kernels before this one being complete.
  ptx::let_next_kernel_start();

  Cursor cursor;
  for (int tile = scheduler.first_tile; scheduler.exists(tile); origin = scheduler.origin(tile)) {
#pragma unroll 1
    for (int step = 0; step < scheduler.steps; ++step) {
      shared.empty[cursor.stage].wait(cursor.phase ^ 1);
      loader.load(origin, scheduler.first_step + step, shared.stage(cursor.stage), shared.full[cursor.stage]);
      cursor.advance(plan.stages);
    }
    tile = scheduler.after(tile);
  }

  // A block must not leave while the other of its pair has yet to signal its barriers.
  if (!plan.choice.multicasts()) return;
#pragma unroll 1
  for (int stage = 0; stage < plan.stages; ++stage) {
    shared.empty[cursor.stage].wait(cursor.phase ^ 1);
    cursor.advance(plan.stages);
  }
}

}  // namespace fusekit::gemm

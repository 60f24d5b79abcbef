// The producer: one thread that keeps the stages full, by TMA.
#pragma once

#include <cute/arch/copy_sm90_tma.hpp>

#include "common/ptx/dependent_launch.cuh"
#include "gemm/device/scheduler.cuh"
#include "gemm/device/shared_memory.cuh"

namespace fusekit::gemm {

inline constexpr auto kNormalEviction = static_cast<uint64_t>(cute::TMA::CacheHintSm90::EVICT_NORMAL);

/// One operand's tile, `kExtent` along M or N. In a pair of blocks that share it, each fetches half for both.
template <typename C, int kExtent>
struct OperandLoader {
  const CUtensorMap& map;
  bool k_major;
  bool shared_by_pair;
  int rank;

  __device__ void load(int origin, int k, std::byte* target, Barrier& full) const {
    auto* const barrier = reinterpret_cast<uint64_t*>(&full);
    for_each_box(origin, k, [&](int offset, int x, int y) {
      if (shared_by_pair) {
        cute::SM90_TMA_LOAD_MULTICAST_2D::copy(&map, barrier, 0b11, kNormalEviction, target + offset, x, y);
      } else {
        cute::SM90_TMA_LOAD_2D::copy(&map, barrier, kNormalEviction, target + offset, x, y);
      }
    });
  }

  __device__ void prefetch(int origin, int k) const {
    for_each_box(origin, k, [&](int, int x, int y) { cute::SM90_TMA_LOAD_2D::PREFETCH::copy(&map, x, y); });
  }

  /// Calls `body` with each box's byte offset in the tile and its coordinates.
  template <typename Body>
  __device__ void for_each_box(int origin, int k, Body&& body) const {
    constexpr int kSlab = slab_width(kExtent, C::kDType);
    const int half = shared_by_pair ? rank : 0;
    if (k_major) return body(half * kExtent / 2 * kStepBytes, k, origin + half * kExtent / 2);
    const int depth = half * C::kK / 2;
#pragma unroll
    for (int first = 0; first < kExtent; first += kSlab) {
      body(first * kStepBytes + depth * kSlab * sizeof(typename C::T), origin + first, k + depth);
    }
  }
};

template <typename C>
__device__ void produce(const KernelParams& params, SharedMemory<C>& shared) {
  const GemmPlan& plan = params.plan;
  const Scheduler<C> scheduler(plan);
  const OperandLoader<C, C::kM> a{params.a, plan.layout.a_k_major, plan.choice.cluster_n > 1, scheduler.rank};
  const OperandLoader<C, C::kN> b{params.b, plan.layout.b_k_major, plan.choice.cluster_m > 1, scheduler.rank};
  const int first_k = scheduler.first_step * C::kK;
  Origin origin = scheduler.origin(scheduler.first_tile);

  if (!params.independent) {
#pragma unroll 1
    for (int step = 0; step < min(plan.prefetched_steps, scheduler.steps); ++step) {
      a.prefetch(origin.m, first_k + step * C::kK);
      b.prefetch(origin.n, first_k + step * C::kK);
    }
    ptx::wait_for_prior_kernel();
  }
  // Only after the wait: an independent product that follows relies on the kernels before this one being complete.
  ptx::let_next_kernel_start();

  Cursor cursor;
  for (unsigned tile = scheduler.first_tile; scheduler.exists(tile); origin = scheduler.origin(tile)) {
#pragma unroll 1
    for (int step = 0; step < scheduler.steps; ++step) {
      Barrier& full = shared.full[cursor.stage];
      std::byte* const stage = shared.stage(cursor.stage);
      shared.empty[cursor.stage].wait(cursor.phase ^ 1);
      full.arrive_and_expect_tx(C::kStageBytes);
      a.load(origin.m, first_k + step * C::kK, stage, full);
      b.load(origin.n, first_k + step * C::kK, stage + C::kM * kStepBytes, full);
      cursor.advance(plan.stages);
    }
    tile = scheduler.after(tile);
  }
}

}  // namespace fusekit::gemm

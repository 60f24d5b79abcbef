// The producers: for each operand, one thread that keeps its part of the stages full, by TMA.
#pragma once

#include <cute/arch/copy_sm90_tma.hpp>

#include "common/ptx/dependent_launch.cuh"
#include "gemm/device/scheduler.cuh"
#include "gemm/device/setup.cuh"

namespace fusekit::gemm {

inline constexpr auto kNormalEviction = static_cast<uint64_t>(cute::TMA::CacheHintSm90::EVICT_NORMAL);

enum class Operand { A, B };

/// One operand's tiles. Blocks that share them each fetch a part for all. A part may start on any line, as the swizzle
/// follows the address.
template <typename C, Operand kOperand>
class OperandLoader {
 public:
  static constexpr bool kIsA = kOperand == Operand::A;
  static constexpr int kExtent = kIsA ? C::kM : C::kN;

  __device__ OperandLoader(const KernelParams& params, const Rank& rank)
      : map_(kIsA ? params.a : params.b),
        k_major_(kIsA ? params.plan.layout.a_k_major : params.plan.layout.b_k_major),
        sharers_(kIsA ? params.plan.choice.cluster_n : params.plan.choice.cluster_m),
        part_(kIsA ? rank.n : rank.m),
        receivers_(kIsA ? rank.same_a(params.plan.choice) : rank.same_b(params.plan.choice)),
        bytes_((kIsA ? params.plan.a_rows : kExtent) * kStepBytes) {}

  __device__ void load(Origin origin, int step, std::byte* stage, Barrier& full) const {
    auto* const barrier = reinterpret_cast<uint64_t*>(&full);
    std::byte* const tile = stage + (kIsA ? 0 : C::kM * kStepBytes);
    full.arrive_and_expect_tx(bytes_);
    if (sharers_ > 1) {
      for_each_box(origin, step, [&](int offset, int x, int y) {
        cute::SM90_TMA_LOAD_MULTICAST_2D::copy(&map_, barrier, receivers_, kNormalEviction, tile + offset, x, y);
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
    const int row = divided(part_ * kExtent, sharers_);
    if (k_major_) return body(row * kStepBytes, step * C::kK, start + row);
    const int depth = divided(part_ * C::kK, sharers_);
#pragma unroll
    for (int first = 0; first < kExtent; first += kSlab) {
      body(first * kStepBytes + depth * kSlab * sizeof(typename C::T), start + first, step * C::kK + depth);
    }
  }

  const CUtensorMap& map_;
  const bool k_major_;
  const int sharers_;
  const int part_;
  const uint16_t receivers_;  ///< a bit for each sharer's rank
  const int bytes_;
};

/// For a whole warp.
template <typename C, Operand kOperand>
__device__ void produce(const KernelParams& params, SharedMemory<C>& shared) {
  const GemmPlan& plan = params.plan;
  const Scheduler<C> scheduler(params);
  const OperandLoader<C, kOperand> loader(params, scheduler.rank);
  Origin origin = scheduler.origin(scheduler.first_tile);

  // L2 can be asked before the pipeline is ready and the prior kernel has ended. A second step would queue ahead of
  // the first one's load.
  if (cute::elect_one_sync()) loader.prefetch(origin, scheduler.first_step);
  __syncwarp();
  wait_for_setup<C>(plan);
  if (!cute::elect_one_sync()) return;

  if (!params.independent) ptx::wait_for_prior_kernel();
  loader.load(origin, scheduler.first_step, shared.stage(0), shared.full[0]);
  // Only after the wait: an independent product that follows relies on the kernels before this one being complete.
  ptx::let_next_kernel_start();

  Cursor cursor{1, 0};
  int step = 1;
  for (int tile = scheduler.first_tile; scheduler.exists(tile); origin = scheduler.origin(tile), step = 0) {
#pragma unroll 1
    for (; step < scheduler.steps; ++step) {
      shared.empty[cursor.stage].wait(cursor.phase ^ 1);
      loader.load(origin, scheduler.first_step + step, shared.stage(cursor.stage), shared.full[cursor.stage]);
      cursor.advance(plan.stages);
    }
    tile = scheduler.after(tile);
  }

  // A block must not leave while another of its team has yet to signal its barriers.
  if (!plan.choice.multicasts()) return;
#pragma unroll 1
  for (int stage = 0; stage < plan.stages; ++stage) {
    shared.empty[cursor.stage].wait(cursor.phase ^ 1);
    cursor.advance(plan.stages);
  }
}

}  // namespace fusekit::gemm

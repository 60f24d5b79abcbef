// A CTA's walk through its segment: which chunk comes next, and the pipeline that brings it.
#pragma once

#include "common/launch.cuh"
#include "rwkv7/chunked/state.cuh"
#include "rwkv7/spread.h"

namespace fusekit::rwkv7::chunked {

template <typename Element, int kHeadDim, bool kIsMix>
struct Config {
  using T = Element;
  static constexpr int kDim = kHeadDim;
  static constexpr bool kMix = kIsMix;
  static constexpr int kThreads = kDim / kBlock * kWarpSize;
};

/// The backward of the larger head needs more shared memory than GPUs before Hopper have, so no code is made for those.
template <typename C, Direction kDirection>
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
inline constexpr bool kHasCode = kDirection == Direction::Forward || C::kDim == 64;
#else
inline constexpr bool kHasCode = true;
#endif

/// Calls `body` with the Config for `inputs`.
template <typename Body>
void with_config(const Inputs& inputs, Body&& body) {
  const auto with_element = [&](auto element) {
    with_constant<64, 128>(inputs.dim, [&](auto dim) {
      with_flag(inputs.mix, [&](auto mix) { body(Config<decltype(element), decltype(dim)::value, mix.value>{}); });
    });
  };
  inputs.dtype == DType::Half ? with_element(__half{}) : with_element(Bf16{});
}

/// A CTA for each head of each segment slot. Neighbouring heads run together, and so share pages of memory.
template <typename C, typename Shared>
LaunchShape segment_grid(Direction direction, const Inputs& inputs, const Plan& plan, const Stream& stream) {
  const int64_t ctas = plan.segment_slots() * inputs.heads;
  return {dim3(static_cast<unsigned>(ctas)), dim3(C::kThreads),
          shared_bytes_to_spread(sizeof(Shared), ctas, resident_ctas(direction, C::kDim), stream.device)};
}

template <typename Shared>
bool fits(const DeviceInfo& device) {
  return static_cast<int>(sizeof(Shared)) <= device.shared_bytes;
}

template <typename Shared>
__device__ inline Shared& shared_as() {
  extern __shared__ uint4 shared_vectors[];
  return *reinterpret_cast<Shared*>(shared_vectors);
}

/// The kernels have few registers to spare in their loops. So a walk holds only 32-bit numbers, and a kernel makes a
/// new walk for what follows its loop.
template <int kDim, Direction kDirection>
class Walk {
 public:
  __device__ Walk(const Inputs& inputs, const Plan& plan)
      : plan_(plan), heads_(inputs.heads), head_(computed_now(blockIdx.x) % heads_) {
    const Segment segment = plan.segment_in(slot());
    const auto narrow = [](int64_t value) { return static_cast<int>(computed_now(static_cast<unsigned>(value))); };
    sequence_ = narrow(segment.sequence);
    begin_ = narrow(segment.rows.begin);
    length_ = narrow(segment.rows.end - segment.rows.begin);
    first_checkpoint_ = narrow(segment.exists() ? plan.first_checkpoint(segment) : 0);
    begins_at_cut_ = narrow(segment.rows.begin - segment.whole.begin) > 0;
    ends_at_cut_ = narrow(segment.whole.end - segment.rows.end) > 0;
  }

  __device__ bool exists() const { return sequence_ >= 0; }
  __device__ bool leaves_at_cut() const { return kForward ? ends_at_cut_ : begins_at_cut_; }
  __device__ unsigned slot() const { return computed_now(blockIdx.x) / heads_; }
  __device__ unsigned column() const { return head_ * kDim; }
  __device__ int tokens(int step) const { return min(length_ - chunk(step) * kChunk, kChunk); }

  __device__ bool starts_sequence(int step) const { return chunk(step) == 0 && !begins_at_cut_; }

  /// A missing token takes the last token's address.
  __device__ Place place(int step) const {
    const int token = chunk(step) * kChunk + ByTokens<kDim>::token();
    return {static_cast<uint32_t>(begin_ + min(token, length_ - 1)), column(), token < length_};
  }

  __device__ Checkpoint<kDim>* checkpoint(const Saved& saved, int step) const {
    return static_cast<Checkpoint<kDim>*>(saved.checkpoints) + ((first_checkpoint_ + chunk(step)) * heads_ + head_);
  }

  /// Where the segment's L goes. M follows.
  __device__ float* summary(const States& states) const { return at_cut(states, kForward ? begin_ + length_ : begin_); }

  __device__ State<kDim> entering_state(const States& states) const {
    const bool enters_at_cut = kForward ? begins_at_cut_ : ends_at_cut_;
    const float* given = states.entering != nullptr && exists() ? states.entering + state_offset() : nullptr;
    return State<kDim>::load(enters_at_cut ? at_cut(states, kForward ? begin_ : begin_ + length_) : given);
  }

  __device__ void leave(const States& states, const State<kDim>& state) const {
    if (states.leaving != nullptr && exists() && !leaves_at_cut()) state.store(states.leaving + state_offset());
  }

  /// Calls `zero(place)` for the rows before the first sequence and after the last, if this segment borders on them.
  template <typename Zero>
  __device__ void for_uncovered(Zero zero) const {
    const auto cover = [&](uint32_t begin, uint32_t end) {
#pragma unroll 1
      for (uint32_t row = begin + ByTokens<kDim>::token(); row < end; row += kChunk) zero(Place{row, column(), true});
    };
    if (sequence_ == 0 && !begins_at_cut_) cover(0, begin_);
    if (sequence_ == plan_.count - 1 && !ends_at_cut_) cover(begin_ + length_, plan_.sequences.rows);
  }

  /// Runs each chunk through four phases, in one of two stages, while the next chunk is on its way into the other.
  /// `fetch`, `open` and `close` go by tokens, and a thread touches only its own part of a tile. So `open` needs no
  /// barrier after the copies, and `fetch` none after `close`. `compute` goes by slabs, and has barriers on both sides.
  template <typename Stage, typename Fetch, typename Open, typename Compute, typename Close>
  __device__ void run(Stage (&stages)[2], Fetch fetch, Open open, Compute compute, Close close) const {
#pragma unroll 1
    for (int step = -1; step < steps(); ++step) {
      Stage& stage = stages[step & 1];
      Stage& next = stages[~step & 1];
      const bool more = step + 1 < steps();
      if (more) fetch(next, step + 1);
      if (step >= 0) compute(stage, step);
      ptx::wait_for_copies();
      if (more) open(next, step + 1);
      __syncthreads();
      if (step >= 0) close(stage, step);
    }
    ptx::pdl_launch_dependents();  // no sooner, or the next kernel's CTAs would crowd into the SMs with room
  }

 private:
  static constexpr bool kForward = kDirection == Direction::Forward;

  __device__ int steps() const { return ceil_div(static_cast<unsigned>(length_), kChunk); }
  __device__ int chunk(int step) const { return kForward ? step : steps() - 1 - step; }
  __device__ int64_t state_offset() const { return int64_t{sequence_ * heads_ + head_} * kDim * kDim; }

  __device__ float* at_cut(const States& states, int boundary) const {
    return states.cuts + (plan_.cut_slot(boundary) * heads_ + head_) * 2 * kDim * kDim;
  }

  const Plan& plan_;
  unsigned heads_;
  unsigned head_;
  int sequence_;
  int begin_;
  int length_;
  int first_checkpoint_;
  bool begins_at_cut_;
  bool ends_at_cut_;
};

}  // namespace fusekit::rwkv7::chunked

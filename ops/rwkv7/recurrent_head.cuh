// A CTA's head in the recurrent kernels: its tokens, staged a few at a time, and its state.
//
// Four threads share each line of the state. A step forward works on columns, which do not mix, so it needs no barrier.
#pragma once

#include "common/arithmetic.h"
#include "common/launch.cuh"
#include "rwkv7/elements.cuh"

namespace fusekit::rwkv7 {

struct alignas(kVectorBytes) Channel {
  Decay decay;
  float k, b, r, a, v, dy;
};
static_assert(sizeof(Channel) == RecurrentPlan::kChannelFloats * sizeof(float));

/// A thread's quarter of a row or column. Threads past the last line get an empty one, and so can still shuffle.
/// Neighbouring lanes have the same quarter of different lines, so that they read the same staged channel.
struct Line {
  static constexpr int kThreads = RecurrentPlan::kThreadsPerLine;
  static constexpr int kPerWarp = kWarpSize / kThreads;

  int index;
  int length;

  template <typename Body>
  __device__ void for_each(Body&& body) const {
#pragma unroll 4
    for (int i = part(); i < length; i += kThreads) body(i);
  }

  __device__ static int part() { return threadIdx.x % kWarpSize / kPerWarp; }
  __device__ static float sum(float value) { return sum_over_lanes<kPerWarp, kWarpSize>(value); }

  /// True for one of the line's threads.
  [[nodiscard]] __device__ bool leads() const { return length > 0 && part() == 0; }
};

template <bool kInSharedMemory>
class RecurrentHead {
 public:
  __device__ explicit RecurrentHead(const RecurrentProblem& problem)
      : sequence(blockIdx.x / problem.heads),
        head(blockIdx.x % problem.heads),
        rows(problem.sequences.rows_of(sequence)),
        staged_(reinterpret_cast<Channel*>(workspace(problem))),
        problem_(problem),
        plan_(problem.plan) {}

  /// The workspace after the staged tokens, which starts with the state.
  [[nodiscard]] __device__ float* state() const {
    return reinterpret_cast<float*>(staged_ + plan_.staged_tokens * plan_.size);
  }

  [[nodiscard]] __device__ int place(int row, int column) const { return row * plan_.pitch + column; }

  /// Where a token's channel lies in an output.
  [[nodiscard]] __device__ int64_t offset(int64_t row, int channel) const {
    return (row * problem_.heads + head) * plan_.size + channel;
  }

  template <typename Body>
  __device__ void for_each_line(Body&& body) const {
    for (int first = 0; first < plan_.size; first += blockDim.x / Line::kThreads) {
      const int index = first + threadIdx.x / kWarpSize * Line::kPerWarp + threadIdx.x % Line::kPerWarp;
      body(index < plan_.size ? Line{index, plan_.size} : Line{0, 0});
    }
  }

  /// Calls `body(row, column)` for the elements of this thread's columns.
  template <typename Body>
  __device__ void for_each_element(Body&& body) const {
    for_each_line([&](const Line& column) { column.for_each([&](int row) { body(row, column.index); }); });
  }

  __device__ void load_state(float* target, const Strided& source) const {
    for_each_element([&](int i, int j) { target[place(i, j)] = load(source, {sequence, head, i, j}); });
  }

  __device__ void store_state(const Dense& target, const float* source) const {
    const int64_t first_row = int64_t{blockIdx.x} * plan_.size;
    for_each_element([&](int i, int j) { store(target, (first_row + i) * plan_.size + j, source[place(i, j)]); });
  }

  __device__ void copy_state(float* target, const float* source) const {
    for_each_element([&](int i, int j) { target[place(i, j)] = source[place(i, j)]; });
  }

  /// Calls `body(row, channels)` for each token of `range`, from the last if `reverse`. The whole CTA must call.
  template <typename Body>
  __device__ void for_each_token(Range range, bool reverse, const Strided& dy, Body&& body) const {
    for (int64_t done = 0; done < range.end - range.begin; done += plan_.staged_tokens) {
      const int count = min(range.end - range.begin - done, int64_t{plan_.staged_tokens});
      const auto row_of = [&](int t) { return reverse ? range.end - 1 - done - t : range.begin + done + t; };
      __syncthreads();
      for (int i = threadIdx.x; i < count * plan_.size; i += blockDim.x) {
        staged_[i] = load_channel(row_of(i / plan_.size), i % plan_.size, dy);
      }
      __syncthreads();
      for (int t = 0; t < count; ++t) body(row_of(t), staged_ + t * plan_.size);
    }
  }

  /// Takes the state past one token, and calls `emit(column, y)` in all of a column's threads.
  template <typename Emit>
  __device__ void step(const Channel* channels, Emit&& emit) const {
    float* const s = state();
    for_each_line([&](const Line& column) {
      float sa = 0;
      column.for_each([&](int i) { sa = fmaf(channels[i].a, s[place(i, column.index)], sa); });
      sa = Line::sum(sa);
      const float v = channels[column.index].v;
      float y = 0;
      column.for_each([&](int i) {
        const Channel key = channels[i];
        float& element = s[place(i, column.index)];
        element = key.decay.apply(element, fmaf(key.b, sa, key.k * v));
        y = fmaf(key.r, element, y);
      });
      emit(column, y);
    });
  }

  const int sequence;
  const int head;
  const Range rows;

 private:
  __device__ static float* workspace(const RecurrentProblem& problem) {
    extern __shared__ float4 shared_workspace[];
    if (kInSharedMemory) return reinterpret_cast<float*>(shared_workspace);
    return problem.scratch + problem.plan.workspaces_offset() + blockIdx.x * problem.plan.workspace_floats;
  }

  __device__ Channel load_channel(int64_t row, int column, const Strided& dy) const {
    const bool packed = problem_.sequences.packed();
    const Index index{packed ? 0 : sequence, packed ? row : row - rows.begin, head, column};
    const auto input = [&](Input which) { return load(problem_.inputs[which], index); };
    const float w = input(kW);
    Channel channel{{}, input(kK), input(kB), input(kR), input(kA), input(kV), load(dy, index)};
    channel.decay = Decay::of(w);
    return channel;
  }

  Channel* const staged_;
  const RecurrentProblem& problem_;
  const RecurrentPlan& plan_;
};

}  // namespace fusekit::rwkv7

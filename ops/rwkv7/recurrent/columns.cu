// Takes columns of a head's state S through a sequence, or columns of the state's gradient G back. With the decay d:
//
//   u  = a.S               y  = (r d).S + (r.b) u + (r.k) v      S <- d S + b u + k v
//   du = b.G + (r.b) dy    dv = k.G + (r.k) dy                   G <- d G + a du + (r d) dy
//
// A CTA has a few columns in registers, so that few heads still fill the GPU. It stages a few records at a time.
#include "common/ptx/copy_async.cuh"
#include "rwkv7/recurrent/line.cuh"
#include "rwkv7/spread.h"

namespace fusekit::rwkv7::recurrent {
namespace {

/// One direction's tensors.
struct Sweep {
  Strided entering;
  Dense tokens;  ///< y or dv
  Dense leaving;
};

template <int kSize>
struct Stage {
  static constexpr int kTokens = std::min(kLargestSize / ceil_pow2(kSize), 8);
  static_assert(kSegmentLength % kTokens == 0);
  static constexpr int kPitch = floats_before(kU, kSize);
  alignas(kVectorBytes) float records[kTokens][kPitch];

  /// Starts to copy `count` records, as far as the sweep reads them.
  template <bool kForward>
  __device__ void fetch(const float* first, int pitch, int count) {
    constexpr int kVector = kVectorLength<float>;
    constexpr int kVectors = floats_before(kForward ? kDy : kU, kSize) / kVector;
    constexpr int kThreads = Line<kSize>::kThreads;
    const float* source = first + threadIdx.x * kVector;
    float* const target = computed_now_shared(records[0] + threadIdx.x * kVector);
#pragma unroll
    for (int token = 0; token < kTokens; ++token, source = computed_now(source + pitch)) {
#pragma unroll
      for (int vector = 0; vector < kVectors; vector += kThreads) {
        if (token >= count || vector + threadIdx.x >= kVectors) continue;
        ptx::copy_async(target + token * kPitch + vector * kVector, source + vector * kVector, kVectorBytes);
      }
    }
  }
};

/// What a token gives for one column: u and y, or du and dv.
struct Reads {
  float u, y;
};

template <int kSize, bool kForward>
__device__ inline Reads step(typename Line<kSize>::Part& state, const float* record, int column) {
  using L = Line<kSize>;
  const auto high = L::load(record, kDecayHigh), low = L::load(record, kDecayLow);
  const auto a = L::load(record, kErase), b = L::load(record, kAdd), k = L::load(record, kKey);
  auto decayed_r = L::load(record, kQuery);
#pragma unroll
  for (int i = 0; i < L::kElements; ++i) decayed_r[i] *= high[i];
  const float value = record[floats_before(kForward ? kValue : kDy, kSize) + column];
  auto [u, y] = L::totals(Floats<2>{dot(state, kForward ? a : b), dot(state, kForward ? decayed_r : k)});
  if constexpr (kForward) {
    y = fmaf(record[kRDotB], u, y);
  } else {
    u = fmaf(record[kRDotB], value, u);
  }
  y = fmaf(record[kRDotK], value, y);
#pragma unroll
  for (int i = 0; i < L::kElements; ++i) {
    const float written = kForward ? fmaf(b[i], u, k[i] * value) : fmaf(a[i], u, decayed_r[i] * value);
    state[i] = Decay{high[i], low[i]}.apply(state[i], written);
  }
  return {u, y};
}

/// Takes a column through the first `count` tokens of a stage, and calls `emit_u(token, u)` and `emit_y` for each. A
/// step is bound by latency, so a whole stage has no branch between its steps.
template <int kSize, bool kForward, typename EmitU, typename EmitY>
__device__ inline void run_stage(typename Line<kSize>::Part& state, const Stage<kSize>& stage, int count, int column,
                                 int size, EmitU emit_u, EmitY emit_y) {
  using L = Line<kSize>;
  constexpr int kTokens = Stage<kSize>::kTokens;
  if (count == kTokens) {
    auto after = state;
    Floats<kTokens> us, ys;
    bool finite = true;
#pragma unroll
    for (int done = 0; done < kTokens; ++done) {
      const int token = kForward ? done : kTokens - 1 - done;
      const auto [u, y] = step<kSize, kForward>(after, stage.records[token], column);
      us[token] = u, ys[token] = y;
      finite &= isfinite(y);
    }
    if (!kForward || !__any_sync(~0U, !finite)) {
      state = after;
      L::deal(us, emit_u);
      L::deal(ys, emit_y);
      return;
    }
  }
#pragma unroll 1
  for (int done = 0; done < count; ++done) {
    const int token = kForward ? done : count - 1 - done;
    Reads reads = step<kSize, kForward>(state, stage.records[token], column);
    if constexpr (kForward) {
      // The step's order of sums, and the zeros of the padding, may turn an infinity into a NaN where r.S does not.
#pragma unroll
      for (int i = 0; i < L::kElements; ++i) state[i] = L::place(i) < size ? state[i] : 0.0f;
      const float plain = L::totals(Floats<1>{dot(state, L::load(stage.records[token], kQuery))})[0];
      if (!isfinite(reads.y)) reads.y = plain;
    }
    if (L::lane() == 0) emit_u(token, reads.u), emit_y(token, reads.y);
  }
}

template <int kSize, bool kForward>
__device__ inline void sweep_columns(const Problem& problem, const Sweep& sweep) {
  using L = Line<kSize>;
  constexpr int kTokens = Stage<kSize>::kTokens;
  extern __shared__ uint4 shared_vectors[];
  auto* const stages = reinterpret_cast<Stage<kSize>*>(shared_vectors);
  const Plan& plan = problem.plan;
  const int column = L::index(blockIdx.x % L::tiles(plan.size));
  const unsigned pair = blockIdx.x / L::tiles(plan.size), heads = plan.heads;
  const int64_t sequence = pair / heads, head = pair % heads;
  const Range rows = plan.segments.sequences.rows_of(sequence);
  const int64_t length = rows.end - rows.begin;
  const int64_t first_slot = plan.segments.first_slot(sequence, kSegmentLength);
  float* const records = problem.scratch + plan.record_offset(rows.begin, head);
  const int pitch = plan.record_floats();

  typename L::Part state;
  const auto for_each_element = [&](auto body) {
#pragma unroll
    for (int i = 0; i < L::kElements; ++i) body(state[i], L::place(i), column < plan.size && L::place(i) < plan.size);
  };
  for_each_element([&](float& element, int row, bool exists) {
    element = load(sweep.entering, {sequence, problem.first_head + head, row, column}, exists);
  });

  // Stages start at multiples of their length in both directions, and so lie within a segment.
  const int64_t steps = ceil_div(length, kTokens);
  const auto begin_of = [&](int64_t number) { return (kForward ? number : steps - 1 - number) * kTokens; };
  const auto count_from = [&](int64_t begin) { return static_cast<int>(min(length - begin, int64_t{kTokens})); };
  const auto fetch = [&](int64_t number) {
    const int64_t begin = begin_of(number);
    if (number < steps) stages[number & 1].template fetch<kForward>(records + begin * pitch, pitch, count_from(begin));
  };
  fetch(0);
  for (int64_t number = 0; number < steps; ++number) {
    ptx::wait_for_copies();
    __syncthreads();
    fetch(number + 1);
    const int64_t begin = begin_of(number);
    const int count = count_from(begin);
    if (plan.backward && (number == 0 || (kForward ? begin : begin + count) % kSegmentLength == 0)) {
      float* const checkpoint = problem.scratch + plan.checkpoint_offset(first_slot + begin / kSegmentLength, head) +
                                (kForward ? 0 : plan.state_floats());
      for_each_element([&](float element, int row, bool exists) {
        if (exists) checkpoint[row * kSize + column] = element;
      });
    }
    const auto emit_u = [&](int token, float u) {
      float* const record = records + (begin + token) * pitch;
      if (plan.backward && column < plan.size) record[floats_before(kForward ? kU : kDu, kSize) + column] = u;
    };
    const auto emit_y = [&](int token, float y) {
      if (column < plan.size) store(sweep.tokens, problem.token_offset(rows.begin + begin + token, head) + column, y);
    };
    run_stage<kSize, kForward>(state, stages[number & 1], count, column, plan.size, emit_u, emit_y);
  }
  for_each_element([&](float element, int row, bool exists) {
    if (exists) store(sweep.leaving, (problem.token_offset(sequence, head) + row) * plan.size + column, element);
  });
}

/// The grid's second dimension is the direction.
template <int kSize>
__global__ void __launch_bounds__(Line<kSize>::kThreads)
    wkv7_columns(const __grid_constant__ Problem problem, const __grid_constant__ Sweep forward,
                 const __grid_constant__ Sweep back) {
  ptx::pdl_wait();
  blockIdx.y == 0 ? sweep_columns<kSize, true>(problem, forward) : sweep_columns<kSize, false>(problem, back);
  ptx::pdl_launch_dependents();
}

void launch_columns(const Problem& problem, const Sweep& forward, const Sweep& back, const Stream& stream) {
  const Plan& plan = problem.plan;
  with_size(plan, [&](auto size) {
    constexpr int kSize = decltype(size)::value;
    const auto ctas = static_cast<unsigned>(plan.segments.count * plan.heads * Line<kSize>::tiles(plan.size));
    const dim3 grid(ctas, plan.backward ? 2 : 1);
    constexpr int kNeeded = 2 * sizeof(Stage<kSize>);
    const int shared_bytes =
        shared_bytes_to_spread(kNeeded, int64_t{grid.x} * grid.y, stream.device.shared_bytes / kNeeded, stream.device);
    launch<wkv7_columns<kSize>>({grid, Line<kSize>::kThreads, shared_bytes}, stream, problem, forward, back);
  });
}

}  // namespace

void launch_forward(const Problem& problem, const Dense& y, const Dense& last_state, const Stream& stream) {
  launch_columns(problem, {problem.state, y, last_state}, {}, stream);
}

void launch_both_ways(const Problem& problem, const Gradients& gradients, const Stream& stream) {
  launch_columns(problem, {problem.state, {}, {}}, {gradients.last_state, gradients.inputs[kV], gradients.state},
                 stream);
}

}  // namespace fusekit::rwkv7::recurrent

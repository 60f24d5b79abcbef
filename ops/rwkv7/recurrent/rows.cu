// The gradients of r, w, k, a and b, which are sums along the rows of the state S and of its gradient G. A CTA takes a
// few rows back through one segment, with u and du from the records.
//
// Each token needs the state before it, and undoing a step would divide by a decay that may be 0. So a row goes forward
// from the segment's checkpoint to the last run of tokens, keeps that run's states in registers, and walks back through
// them. Then it does so for the run before.
#include "common/ptx/prefetch.cuh"
#include "rwkv7/recurrent/line.cuh"

namespace fusekit::rwkv7::recurrent {
namespace {

/// One token, as a row of the state sees it.
template <int kSize>
struct RowToken {
  using L = Line<kSize>;
  using Part = typename L::Part;

  const float* record;
  int row;

  __device__ float own(Vector vector) const { return record[floats_before(vector, kSize) + row]; }
  __device__ Decay decay() const { return {own(kDecayHigh), own(kDecayLow)}; }

  __device__ Part step(Part state) const {
    const Part u = L::load(record, kU), v = L::load(record, kValue);
#pragma unroll
    for (int i = 0; i < L::kElements; ++i) state[i] = decay().apply(state[i], fmaf(own(kAdd), u[i], own(kKey) * v[i]));
    return state;
  }

  /// Takes `gradient` back to before the token. Returns the gradients of the inputs in their order, but for v.
  __device__ Floats<kWkv7Inputs - 1> step_back(Part& gradient, const Part& before, const Part& after) const {
    const Part dy = L::load(record, kDy), du = L::load(record, kDu);
#pragma unroll
    for (int i = 0; i < L::kElements; ++i) gradient[i] = fmaf(own(kQuery), dy[i], gradient[i]);
    const Floats<kWkv7Inputs - 1> shares = {dot(after, dy), dot(gradient, before) * own(kDecayHigh),
                                            dot(gradient, L::load(record, kValue)), dot(before, du),
                                            dot(gradient, L::load(record, kU))};
#pragma unroll
    for (int i = 0; i < L::kElements; ++i) gradient[i] = decay().apply(gradient[i], own(kErase) * du[i]);
    return L::totals(shares);
  }

  /// A warp asks for the vectors that every row reads whole, and for the CTA's rows of the others.
  __device__ void prefetch() const {
    constexpr int kSector = 32 / sizeof(float);
    for (int place = threadIdx.x % kWarpSize * kSector; place < (kDu + 1) * kSize; place += kWarpSize * kSector) {
      const int vector = place / kSize;
      if (vector == kValue || vector >= kDy || place % kSize / L::kPerCta == row / L::kPerCta)
        ptx::prefetch_l1(record + kScalars + place);
    }
  }
};

template <int kSize>
__global__ void __launch_bounds__(Line<kSize>::kThreads, 1)
    wkv7_rows(const __grid_constant__ Problem problem, const __grid_constant__ Gradients gradients) {
  using L = Line<kSize>;
  using Part = typename L::Part;
  constexpr int kRun = kSize < kLargestSize ? 64 / L::kElements : 1;  // what the registers hold
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();
  const Plan& plan = problem.plan;
  const unsigned pair = blockIdx.x / L::tiles(plan.size), heads = plan.heads;
  const int64_t slot = pair / heads, head = pair % heads;
  const Segment segment = plan.segments.segment_in(slot);
  const int length = segment.rows.end - segment.rows.begin;
  if (length == 0) return;

  // Lanes past the last row repeat that row, so that they can still shuffle.
  const int index = L::index(blockIdx.x % L::tiles(plan.size)), row = min(index, plan.size - 1);
  const float* const records = problem.scratch + plan.record_offset(segment.rows.begin, head);
  const auto token = [&](int t) { return RowToken<kSize>{records + t * plan.record_floats(), row}; };
  const auto checkpoint = [&](int offset) {
    const float* const line = problem.scratch + plan.checkpoint_offset(slot, head) + offset + row * kSize;
    Part part;
#pragma unroll
    for (int i = 0; i < L::kElements; ++i) part[i] = L::place(i) < plan.size ? line[L::place(i)] : 0.0f;
    return part;
  };

  for (int t = threadIdx.x / kWarpSize; t < length; t += L::kThreads / kWarpSize) token(t).prefetch();
  Part gradient = checkpoint(plan.state_floats());
#pragma unroll 1
  for (int first = (length - 1) / kRun * kRun; first >= 0; first -= kRun) {
    Part states[kRun + 1] = {checkpoint(0)};
#pragma unroll 2
    for (int t = 0; t < first; ++t) states[0] = token(t).step(states[0]);
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (first + i < length) states[i + 1] = token(first + i).step(states[i]);
    }
#pragma unroll
    for (int i = kRun - 1; i >= 0; --i) {
      if (first + i >= length) continue;
      const int64_t offset = problem.token_offset(segment.rows.begin + first + i, head) + row;
      L::deal(token(first + i).step_back(gradient, states[i], states[i + 1]), [&](int place, float sum) {
        if (index == row) store(gradients.inputs[place < kV ? place : place + 1], offset, sum);
      });
    }
  }
}

}  // namespace

void launch_rows(const Problem& problem, const Gradients& gradients, const Stream& stream) {
  const Plan& plan = problem.plan;
  with_size(plan, [&](auto size) {
    constexpr int kSize = decltype(size)::value;
    const auto ctas = static_cast<unsigned>(plan.segments.segment_slots() * plan.heads * Line<kSize>::tiles(plan.size));
    launch<wkv7_rows<kSize>>({ctas, Line<kSize>::kThreads}, stream, problem, gradients);
  });
}

}  // namespace fusekit::rwkv7::recurrent

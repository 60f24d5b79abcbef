// The gradients of r, w, k, a and b, which are sums along the rows of the state S and of its gradient G. A CTA takes a
// few rows back through one segment, with u and du from the records.
//
// Each token needs the state before it, and undoing a step would divide by a decay that may be 0. So a row goes forward
// from the segment's checkpoint to the last run of tokens, keeps that run's states in registers, and walks back through
// them. Then it does so for the run before.
#include "rwkv7/recurrent/row_records.cuh"

namespace fusekit::rwkv7::recurrent {
namespace {

/// A token's gradients of the inputs in their order, but for v.
using Sums = Floats<kWkv7Inputs - 1>;

template <typename Token>
__device__ Decay decay_of(const Token& token) {
  return {token.own(kDecayHigh), token.own(kDecayLow)};
}

template <typename Token, size_t N>
__device__ Floats<N> step(const Token& token, Floats<N> state) {
  const Floats<N> u = token.whole(kU), v = token.whole(kValue);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    state[i] = decay_of(token).apply(state[i], fmaf(token.own(kAdd), u[i], token.own(kKey) * v[i]));
  }
  return state;
}

/// Takes `gradient` back to before the token. Returns the lane's shares of the token's sums.
template <typename Token, size_t N>
__device__ Sums step_back(const Token& token, Floats<N>& gradient, const Floats<N>& before, const Floats<N>& after) {
  const Floats<N> dy = token.whole(kDy), du = token.whole(kDu);
#pragma unroll
  for (int i = 0; i < N; ++i) gradient[i] = fmaf(token.own(kQuery), dy[i], gradient[i]);
  const Sums shares = {dot(after, dy), dot(gradient, before) * token.own(kDecayHigh),
                       dot(gradient, token.whole(kValue)), dot(before, du), dot(gradient, token.whole(kU))};
#pragma unroll
  for (int i = 0; i < N; ++i) gradient[i] = decay_of(token).apply(gradient[i], token.own(kErase) * du[i]);
  return shares;
}

/// The tokens whose states the registers hold.
constexpr int run_length(int size) {
  if (size == kLargestSize) return 1;
  return size == 192 || size == 512 ? 4 : 8;
}

template <int kSize>
__global__ void __launch_bounds__(Line<kSize>::kThreads, 1)
    wkv7_rows(const __grid_constant__ Problem problem, const __grid_constant__ Gradients gradients) {
  using L = Line<kSize>;
  using Part = typename L::Part;
  constexpr int kRun = run_length(kSize);
  extern __shared__ uint4 shared_vectors[];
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
  const RowRecords<kSize> tokens(problem.scratch + plan.record_offset(segment.rows.begin, head), length, row,
                                 reinterpret_cast<float*>(shared_vectors));
  const auto checkpoint = [&](int offset) {
    const float* const line = problem.scratch + plan.checkpoint_offset(slot, head) + offset + row * kSize;
    Part part;
#pragma unroll
    for (int i = 0; i < L::kElements; ++i) part[i] = L::place(i) < plan.size ? line[L::place(i)] : 0.0f;
    return part;
  };

  Part gradient = checkpoint(plan.state_floats());
  Part start = checkpoint(0);
  tokens.wait();
#pragma unroll 1
  for (int first = (length - 1) / kRun * kRun; first >= 0; first -= kRun) {
    Part states[kRun + 1] = {start};
#pragma unroll 4
    for (int t = 0; t < first; ++t) states[0] = step(tokens[t], states[0]);
#pragma unroll
    for (int i = 0; i < kRun; ++i) states[i + 1] = step(tokens[first + i], states[i]);
    std::array<Sums, kRun> shares = {};
#pragma unroll
    for (int i = kRun - 1; i >= 0; --i) {
      // Pinned, or the vectors that `step` has read would stay in registers.
      const auto t = static_cast<int>(computed_now(first + i));
      if (t < length) shares[i] = step_back(tokens[t], gradient, states[i], states[i + 1]);
    }
    start = checkpoint(0);  // anew, into registers that the states have just left
    L::scatter_totals(shares, [&](int i, const Sums& sums) {
      if (index != row || first + i >= length) return;
      const int64_t offset = problem.token_offset(segment.rows.begin + first + i, head) + row;
#pragma unroll
      for (int place = 0; place < sums.size(); ++place) {
        store(gradients.inputs[place < kV ? place : place + 1], offset, sums[place]);
      }
    });
  }
}

}  // namespace

void launch_rows(const Problem& problem, const Gradients& gradients, const Stream& stream) {
  const Plan& plan = problem.plan;
  with_size(plan, [&](auto size) {
    constexpr int kSize = decltype(size)::value;
    const auto ctas = static_cast<unsigned>(plan.segments.segment_slots() * plan.heads * Line<kSize>::tiles(plan.size));
    launch<wkv7_rows<kSize>>({ctas, Line<kSize>::kThreads, RowRecords<kSize>::kSharedBytes}, stream, problem,
                             gradients);
  });
}

}  // namespace fusekit::rwkv7::recurrent

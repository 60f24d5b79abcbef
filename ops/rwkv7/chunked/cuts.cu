// The states, or their gradients, at the cuts between the segments of a sequence (plan.h).
//
// The first kernel walks each segment with two states: L starts at 0 and takes in the values, and M starts as the
// identity and takes in none. The second kernel chains the segments in fp32, and leaves each state in the place of its
// L.
#include "rwkv7/chunked/kernels.h"

#include "common/ptx/prefetch.cuh"
#include "rwkv7/chunked/mix_output.cuh"
#include "rwkv7/chunked/walk.cuh"

namespace fusekit::rwkv7::chunked {
namespace {

template <typename C>
struct StageWithGradient : Stage<C> {
  OutputGradient<C> gradient;
};

template <typename C, Direction kDirection>
struct SummaryShared {
  std::conditional_t<kDirection == Direction::Forward, Stage<C>, StageWithGradient<C>> stages[2];
  Operands<C::kDim> operands;
  Parameters<C::kDim> parameters;
};

template <typename C, Direction kDirection>
__global__ void __launch_bounds__(C::kThreads, resident_ctas(kDirection, C::kDim))
    wkv_summarise(const __grid_constant__ Inputs inputs, const __grid_constant__ States states,
                  const __grid_constant__ Tokens grad_out, const __grid_constant__ Saved saved,
                  const __grid_constant__ Plan plan) {
  if (!kHasCode<C, kDirection>) return;
  constexpr int kDim = C::kDim;
  constexpr bool kForward = kDirection == Direction::Forward;
  auto& shared = shared_as<SummaryShared<C, kDirection>>();
  ptx::pdl_wait();

  const Walk<kDim, kDirection> walk(inputs, plan);
  if (!walk.leaves_at_cut()) return;
  if constexpr (C::kMix) shared.parameters.load(inputs, walk.column());
  State<kDim> local{};
  State<kDim> transition = State<kDim>::unit();

  const auto fetch = [&](auto& stage, int step) {
    stage.fetch(inputs, walk.place(step));
    if constexpr (!kForward) stage.gradient.fetch(grad_out, saved, walk.place(step));
  };
  const auto open = [&](auto& stage, int step) {
    stage.open(shared.parameters);
    if constexpr (!kForward && C::kMix) {
      stage.gradient.open(stage, shared.parameters, inputs.norm, walk.place(step).exists, Ignore{});
    }
  };
  const auto compute = [&](auto& stage, int step) {
    const Chunk<C> chunk{stage, shared.parameters, inputs.wide_w, walk.tokens(step), walk.starts_sequence(step)};
    const Prepared prepared = prepare<kDirection>(shared.operands, chunk);
    const Kind kind = prepared.kind;
    local.template begin_step<kDirection>(shared.operands, kind);
    transition.template begin_step<kDirection>(shared.operands, kind);
    const auto go_on = [&](const auto& mixing, const auto& values) {
      const Reads from_local = local.read(shared.operands, kind, mixing, values);
      const Reads from_transition = transition.read(shared.operands, kind, mixing, NoValues{});
      local.template end_step<kDirection>(shared.operands, kind, from_local.u, values);
      transition.template end_step<kDirection>(shared.operands, kind, from_transition.u, NoValues{});
    };
    if constexpr (kForward) {
      go_on(mixing_of(prepared.pairs), stage.v.packed_slab());
    } else {
      go_on(reversed(mixing_of(prepared.pairs)), stage.gradient.y.packed_slab());
    }
  };
  walk.run(shared.stages, fetch, open, compute, Ignore{});
  float* summary = Walk<kDim, kDirection>(inputs, plan).summary(states);
  local.store(summary);
  transition.store(summary + kDim * kDim);
}

/// A CTA has a slab of one head's values, and a thread four of those for one key.
template <int kDim>
__global__ void __launch_bounds__(4 * kDim)
    wkv_chain(const __grid_constant__ States states, const __grid_constant__ Plan plan, int heads,
              Direction direction) {
  constexpr int kSlabs = kDim / kBlock;
  constexpr int kMatrix = kDim * kDim;
  auto& slab = shared_as<float[kDim][kBlock]>();
  ptx::pdl_wait();

  const int64_t sequence = blockIdx.x / kSlabs / heads;
  const int head = blockIdx.x / kSlabs % heads;
  const Range rows = plan.sequences.rows_of(sequence);
  if (rows.end - rows.begin <= plan.longest_whole) return;
  const int64_t cuts = (rows.end - rows.begin - 1) / plan.segment_length;
  const int key = threadIdx.x / 4;
  const int value = threadIdx.x % 4 * 4;
  const int own = key * kDim + blockIdx.x % kSlabs * kBlock + value;

  const bool forward = direction == Direction::Forward;
  const int64_t stride = (forward ? 2 : -2) * int64_t{heads} * kMatrix;
  float* cut = states.cuts + ((plan.cut_slot(rows.begin) + (forward ? 1 : cuts)) * heads + head) * 2 * kMatrix;
  Floats<4> state{};
  if (states.entering != nullptr)
    state = unpack(load_packed<4>(states.entering + (sequence * heads + head) * kMatrix + own));
  for (int64_t left = cuts; left > 0; --left, cut += stride) {
    store_packed(&slab[key][value], pack<float>(state));
    const float* transition = cut + kMatrix + key * kDim;
    if (left > 1) {
      ptx::prefetch_l1(cut + stride + own);
      ptx::prefetch_l1(transition + stride + value * (kDim / kBlock));
    }
    state = unpack(load_packed<4>(cut + own));
    __syncthreads();
#pragma unroll 16
    for (int first = 0; first < kDim; first += 4) {
      const Floats<4> weights = unpack(load_packed<4>(transition + first));
#pragma unroll
      for (int term = 0; term < 4; ++term) {
        const Floats<4> before = unpack(load_packed<4>(&slab[first + term][value]));
#pragma unroll
        for (int i = 0; i < 4; ++i) state[i] = fmaf(weights[term], before[i], state[i]);
      }
    }
    store_packed(cut + own, pack<float>(state));
    __syncthreads();
  }
}

template <Direction kDirection>
void launch_cuts(const Inputs& inputs, const States& states, const Tokens& grad_out, const Saved& saved,
                 const Plan& plan, const Stream& stream) {
  with_config(inputs, [&](auto config) {
    using C = decltype(config);
    launch<wkv_summarise<C, kDirection>>(
        segment_grid<C, SummaryShared<C, kDirection>>(kDirection, inputs, plan, stream), stream, inputs, states,
        grad_out, saved, plan);
    const auto ctas = static_cast<unsigned>(plan.count * inputs.heads * (C::kDim / kBlock));
    launch<wkv_chain<C::kDim>>({dim3(ctas), dim3(4 * C::kDim), C::kDim * kBlock * sizeof(float)}, stream, states, plan,
                               inputs.heads, kDirection);
  });
}

}  // namespace

void find_states_at_cuts(const Inputs& inputs, const States& states, const Plan& plan, const Stream& stream) {
  launch_cuts<Direction::Forward>(inputs, states, {}, {}, plan, stream);
}

void find_gradients_at_cuts(const Inputs& inputs, const States& states, const Tokens& grad_out, const Saved& saved,
                            const Plan& plan, const Stream& stream) {
  launch_cuts<Direction::Backward>(inputs, states, grad_out, saved, plan, stream);
}

}  // namespace fusekit::rwkv7::chunked

// The forward of wkv7 and rwkv7_mix on the tensor cores. A CTA takes one head through one segment, 16 tokens at a time,
// with the state in its registers (state.cuh). Each input is read once, and only the output and the checkpoints are
// written.
#include "rwkv7/chunked/kernels.h"

#include "rwkv7/chunked/mix_output.cuh"
#include "rwkv7/chunked/walk.cuh"

namespace fusekit::rwkv7::chunked {
namespace {

template <typename C>
struct ForwardShared {
  Stage<C> stages[2];
  Operands<C::kDim> operands;
  Tile<std::conditional_t<C::kMix, float, typename C::T>, C::kDim> y;
  Parameters<C::kDim> parameters;
};

template <typename C>
__global__ void __launch_bounds__(C::kThreads, resident_ctas(Direction::Forward, C::kDim))
    wkv_forward(const __grid_constant__ Inputs inputs, const __grid_constant__ States states,
                const __grid_constant__ Tokens out, const __grid_constant__ Saved saved,
                const __grid_constant__ Plan plan) {
  constexpr int kDim = C::kDim;
  using OutTile = Tile<typename C::T, kDim>;
  auto& shared = shared_as<ForwardShared<C>>();
  ptx::pdl_wait();

  const Walk<kDim, Direction::Forward> walk(inputs, plan);
  if (!walk.exists()) return;
  if constexpr (C::kMix) shared.parameters.load(inputs, walk.column());
  walk.for_uncovered([&](const Place& place) { OutTile::write(out, place, {}); });
  State<kDim> state = walk.entering_state(states);

  const auto fetch = [&](Stage<C>& stage, int step) { stage.fetch(inputs, walk.place(step)); };
  const auto open = [&](Stage<C>& stage, int) { stage.open(shared.parameters); };
  const auto compute = [&](Stage<C>& stage, int step) {
    const Chunk<C> chunk{stage, shared.parameters, inputs.wide_w, walk.tokens(step), walk.starts_sequence(step)};
    const auto [pairs, kind] = prepare<Direction::Forward>(shared.operands, chunk);
    const bool saves = saved.checkpoints != nullptr;
    Checkpoint<kDim>* checkpoint = walk.checkpoint(saved, step);
    const auto save = [&](int slab, const PackedBlock<Bf16>& block) {
      if (saves) checkpoint->state.set(slab, block);
    };
    const auto values = stage.v.packed_slab();
    const Reads reads = state.read(shared.operands, kind, mixing_of(pairs), values, save);
    if (saves) checkpoint->set_reads(kind == Kind::Delicate, reads.u);
    shared.y.set_slab(reads.y);
    state.template end_step<Direction::Forward>(shared.operands, kind, reads.u, values);
  };
  const auto close = [&](Stage<C>& stage, int step) {
    const Place place = walk.place(step);
    if constexpr (C::kMix) {
      const Channels y = shared.y.own();
      Tile<Bf16, kDim>::write(saved.y, place, y);
      const Channels sum =
          ungated(GroupNorm<kDim>(y, inputs.norm), stage.own_bonus(), stage.v.own(), shared.parameters);
      const Channels gate = stage.b.own();
      OutTile::write(out, place, make_channels([&](int i) { return sum[i] * gate[i]; }));
    } else {
      shared.y.write(out, place);
    }
  };
  walk.run(shared.stages, fetch, open, compute, close);
  Walk<kDim, Direction::Forward>(inputs, plan).leave(states, state);
}

}  // namespace

bool forward_runs(int dim, const DeviceInfo& device) {
  return dim == 64 ? fits<ForwardShared<Config<Bf16, 64, true>>>(device)
                   : fits<ForwardShared<Config<Bf16, 128, true>>>(device);
}

void launch_forward(const Inputs& inputs, const States& states, const Tokens& out, const Saved& saved, const Plan& plan,
                    const Stream& stream) {
  if (plan.cuts()) find_states_at_cuts(inputs, states, plan, stream);
  with_config(inputs, [&](auto config) {
    using C = decltype(config);
    launch<wkv_forward<C>>(segment_grid<C, ForwardShared<C>>(Direction::Forward, inputs, plan, stream), stream, inputs,
                           states, out, saved, plan);
  });
}

}  // namespace fusekit::rwkv7::chunked

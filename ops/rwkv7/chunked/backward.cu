// The backward of wkv7 and rwkv7_mix on the tensor cores, in one pass. A CTA takes one head back through one segment,
// with the state's gradient in its registers.
//
// For each chunk, the warps first divide the values: they find U again from the checkpoint, and step the state's
// gradient back. After a barrier they divide the keys, and sum over the values. Each gradient takes its input's place
// in the stage.
#include "rwkv7/chunked/kernels.h"

#include "rwkv7/chunked/mix_gradients.cuh"
#include "rwkv7/chunked/walk.cuh"

namespace fusekit::rwkv7::chunked {
namespace {

template <typename C>
struct BackwardShared {
  BackwardStage<C> stages[2];
  Operands<C::kDim> operands;
  StateTile<C::kDim> dstate;
  ReadTiles<C::kDim> reads;
  Parameters<C::kDim> parameters;

  /// For a delicate chunk. The tile is free once all warps have read the state's gradient.
  __device__ auto& du_remainders() { return operands.third_parts.a; }
};

/// The part of a chunk in which the warps divide the values. Leaves U, dU, dV and the state's gradient in shared
/// memory.
template <typename C>
__device__ inline void step_values(BackwardShared<C>& shared, BackwardStage<C>& stage, const Prepared& prepared,
                                   const Checkpoint<C::kDim>& checkpoint, State<C::kDim>& dstate) {
  dstate.template begin_step<Direction::Backward>(shared.operands, prepared.kind);
  const Mixing<kLower> mixing = mixing_of(prepared.pairs);
  Block from_state{};
#pragma unroll unrolled_slabs(C::kDim)
  for (int slab = 0; slab < C::kDim / kBlock; ++slab) {
    add_product(from_state, stage.checkpoint.own_values(slab), shared.operands.keys.a.right(slab));
  }
  const auto v = stage.v.packed_slab();
  const auto dy = stage.gradient.y.packed_slab();
  shared.reads.u.set_slab(solve(mixing, from_state, v));
  const auto keep = [&](int slab, const PackedBlock<Bf16>& block) { shared.dstate.set(slab, block); };
  const Reads gradients = dstate.read(shared.operands, prepared.kind, reversed(mixing), dy, keep);

  stage.dv().set_slab(C::kMix ? gradients.y + stage.dv().slab() : gradients.y);
  shared.reads.du.set_slab(gradients.u);
  if (prepared.kind == Kind::Delicate) {
    __syncthreads();
    shared.du_remainders().set_slab(remainder_of(gradients.u));
    if (checkpoint.has_reads()) shared.reads.u.set_slab(checkpoint.get_reads());
  }
  dstate.template end_step<Direction::Backward>(shared.operands, prepared.kind, gradients.u, dy);
}

template <typename C>
__global__ void __launch_bounds__(C::kThreads, resident_ctas(Direction::Backward, C::kDim))
    wkv_backward(const __grid_constant__ Inputs inputs, const __grid_constant__ States states,
                 const __grid_constant__ Gradients gradients, const __grid_constant__ Saved saved,
                 const __grid_constant__ Plan plan) {
  if (!kHasCode<C, Direction::Backward>) return;
  constexpr int kDim = C::kDim;
  auto& shared = shared_as<BackwardShared<C>>();
  const TokenSet& d = gradients.tokens;
  ptx::pdl_wait();

  // An empty slot takes no step, but still stores its partial sums.
  const Walk<kDim, Direction::Backward> walk(inputs, plan);
  MixGradients<C> mix(shared.parameters);
  if constexpr (C::kMix) shared.parameters.load(inputs, walk.column());
  walk.for_uncovered([&](const Place& place) {
    const auto zero = [&](const auto&... tokens) { (Tile<typename C::T, kDim>::write(tokens, place, {}), ...); };
    zero(d.r, d.k, d.v, d.a, d.b);
    inputs.wide_w ? Tile<float, kDim>::write(d.w, place, {}) : zero(d.w);
  });
  State<kDim> dstate = walk.entering_state(states);

  const auto fetch = [&](BackwardStage<C>& stage, int step) {
    stage.fetch(inputs, walk.place(step));
    stage.gradient.fetch(gradients.out, saved, walk.place(step));
    stage.checkpoint.fetch(walk.checkpoint(saved, step)->state);
  };
  const auto open = [&](BackwardStage<C>& stage, int step) {
    stage.open(shared.parameters);
    if constexpr (C::kMix) mix.open(stage, inputs.norm, d.b, walk.place(step));
  };
  const auto compute = [&](BackwardStage<C>& stage, int step) {
    const Chunk<C> chunk{stage, shared.parameters, inputs.wide_w, walk.tokens(step), walk.starts_sequence(step)};
    const Prepared prepared = prepare<Direction::Backward>(shared.operands, chunk);
    step_values(shared, stage, prepared, *walk.checkpoint(saved, step), dstate);
    __syncthreads();

    const Block w = chunk.w();
    ValueSums sums = sum_over_values(stage.checkpoint, shared.dstate, stage.v, stage.gradient.y, shared.reads);
    const bool delicate = prepared.kind == Kind::Delicate;
    if (delicate) add_remainders(sums.pairs, stage.v, stage.gradient.y, shared.reads, shared.du_remainders());
    const KeyGradients result = prepared.kind == Kind::Steep ? key_gradients_by_levels(sums, shared.operands, chunk)
                                                             : key_gradients(sums, shared.operands, w, delicate);
    const Keys keys = C::kMix ? mix.of_inputs(stage, result.keys, sums.pairs.ab) : result.keys;
    __syncwarp();
    stage.w.visit(inputs.wide_w, [&](auto& tile) { tile.set_slab(result.w); });
    stage.r.set_slab(keys.r);
    stage.a.set_slab(keys.a);
    stage.k.set_slab(keys.k);
    if constexpr (!C::kMix) stage.b.set_slab(keys.b);
  };
  const auto close = [&](BackwardStage<C>& stage, int step) {
    const Place place = walk.place(step);
    stage.w.visit(inputs.wide_w, [&](const auto& tile) { tile.write(d.w, place); });
    stage.r.write(d.r, place);
    stage.a.write(d.a, place);
    stage.k.write(d.k, place);
    stage.dv().write(d.v, place);
    if constexpr (!C::kMix) stage.b.write(d.b, place);
  };
  walk.run(shared.stages, fetch, open, compute, close);
  const Walk<kDim, Direction::Backward> end(inputs, plan);
  end.leave(states, dstate);
  if constexpr (C::kMix) mix.store(gradients, end.slot(), end.column(), shared.stages[0].w.wide);
}

}  // namespace

bool backward_runs(int dim, const DeviceInfo& device) {
  using Small = Config<Bf16, 64, true>;
  using Large = Config<Bf16, 128, true>;
  return dim == Small::kDim ? fits<BackwardShared<Small>>(device)
                            : fits<BackwardShared<Large>>(device) && has_hopper_code<wkv_backward<Large>>(device);
}

void launch_backward(const Inputs& inputs, const States& states, const Gradients& gradients, const Saved& saved,
                     const Plan& plan, const Stream& stream) {
  if (plan.cuts()) find_gradients_at_cuts(inputs, states, gradients.out, saved, plan, stream);
  with_config(inputs, [&](auto config) {
    using C = decltype(config);
    launch<wkv_backward<C>>(segment_grid<C, BackwardShared<C>>(Direction::Backward, inputs, plan, stream), stream,
                            inputs, states, gradients, saved, plan);
  });
  const auto& sums = gradients.parameters;
  finish_column_sums(sums[0], sums[1], stream);
  finish_column_sums(sums[2], sums[3], stream);
  finish_column_sums(sums[4], stream);
}

}  // namespace fusekit::rwkv7::chunked

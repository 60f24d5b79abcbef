// What rwkv7_mix's backward adds around the recurrence's, and the sums for its parameters' gradients.
#pragma once

#include "rwkv7/chunked/key_gradients.cuh"
#include "rwkv7/chunked/mix_output.cuh"

namespace fusekit::rwkv7::chunked {

template <typename C>
struct BackwardStage : Stage<C> {
  OutputGradient<C> gradient;
  StateTile<C::kDim> checkpoint;
  alignas(8) float dbonus[kChunk];

  __device__ auto& dv() { return gradient.out; }
};

template <typename C>
class MixGradients {
  static constexpr int kDim = C::kDim;
  using Threads = ByTokens<kDim>;

 public:
  __device__ explicit MixGradients(const Parameters<kDim>& parameters) : parameters_(parameters) {}

  /// By tokens, before the recurrence. Writes the gate's gradient, and leaves the bonus's part of dv in its tile.
  __device__ void open(BackwardStage<C>& stage, const Norm& settings, const Tokens& dgate, const Place& place) {
    const auto around_norm = [&](const GroupNorm<kDim>& norm, const Channels& gated) {
      const float bonus = stage.own_bonus();
      const Channels v = stage.v.own(), grad = stage.gradient.out.own();
      const Channels sum = ungated(norm, bonus, v, parameters_);
      Tile<typename C::T, kDim>::write(dgate, place, make_channels([&](int i) { return grad[i] * sum[i]; }));
      stage.dv().set_own(make_channels([&](int i) { return bonus * gated[i]; }));
      const float dbonus = sum_of_products<kDim>(gated, v);
      if (Threads::part() == 0) stage.dbonus[Threads::token()] = dbonus;
      const bool odd = Threads::token() % 2 == 1;
#pragma unroll
      for (int i = 0; i < kOwnChannels; ++i) {
        const float dweight = gated[i] * norm.normalised[i], dbias = gated[i];
        dnorm_[i] += (odd ? dbias : dweight) + __shfl_xor_sync(kWholeWarp, odd ? dweight : dbias, Threads::kLanes);
      }
    };
    stage.gradient.open(stage, parameters_, settings, place.exists, around_norm);
  }

  /// By slabs: the gradients of r, the learning rate and k, from those of the recurrence's keys.
  /// The unit key's gradient loses its part along that key. That part is a.da + b.db, and each of the two terms equals
  /// u.du, which is the diagonal of `dab`.
  __device__ Keys of_inputs(const BackwardStage<C>& stage, const Keys& d, const Block& dab) {
    const Block r = stage.r.slab(), k = stage.k.slab(), rate = stage.a.slab();
    const Block scale = parameters_.slab(kKk), update = parameters_.slab(kKa);
    const Block bonus = parameters_.slab(kRk);
    const Block inverse_norms = repeated_row(stage.inverse_norms), dbonus = repeated_row(stage.dbonus);
    Keys result{};
    float along[Block::kElements];
#pragma unroll
    for (int i = 0; i < Block::kElements; ++i) {
      const int row = Block::own_row(i);
      const int holder = Block::column(i) % 8 * 4 + lane() % 4;
      along[i] = row == 1 ? along[i - 2] : 2.0f * __shfl_sync(kWholeWarp, dab[i / 4 * 6 + i % 2], holder);
      if (inverse_norms[i] == kLargestInverseNorm) along[i] = 0;

      const float factor = key_factor(rate[i], update[i]);
      const float unit = k[i] * scale[i] * inverse_norms[i];
      const float dscaled = (d.b[i] * rate[i] - d.a[i] - unit * along[i]) * inverse_norms[i];
      const float dupdated = fmaf(dbonus[i] * r[i], bonus[i], d.k[i]);
      const float through_bonus = dbonus[i] * k[i] * factor;
      result.r[i] = fmaf(through_bonus, bonus[i], d.r[i]);
      result.a[i] = fmaf(dupdated * k[i], update[i], d.b[i] * unit);
      result.k[i] = fmaf(dscaled, scale[i], dupdated * factor);
      dk_k_.shares[row] += dscaled * k[i];
      dk_a_.shares[row] += dupdated * k[i] * (rate[i] - 1.0f);
      dr_k_.shares[row] += through_bonus * r[i];
    }
    return result;
  }

  /// Stores this CTA's part of partial row `slot`.
  __device__ void store(const Gradients& gradients, unsigned slot, int column, Tile<float, kDim>& scratch) const {
    const auto put = [&](Input input, int channel, float sum) {
      const ColumnSums& sums = gradients.parameters[input - kKk];
      if (sums.partials != nullptr) sums.partials[slot * sums.pitch() + column + channel] = sum;
    };
    const auto from_slabs = [&](Input input, const RowSums& sums) {
      const Block totals = sums.totals();
      if (Block::column(0) != 0) return;
      put(input, warp() * kBlock + Block::row(0), totals[0]);
      put(input, warp() * kBlock + Block::row(2), totals[2]);
    };
    from_slabs(kKk, dk_k_);
    from_slabs(kKa, dk_a_);
    from_slabs(kRk, dr_k_);

    __syncthreads();
    scratch.set_own(dnorm_);
    __syncthreads();
    const int parity = threadIdx.x / kDim, channel = threadIdx.x % kDim;
    float total = 0;
#pragma unroll
    for (int token = 0; token < kChunk; token += 2) total += scratch.rows[token + parity][channel];
    put(parity == 0 ? kNormWeight : kNormBias, channel, total);
  }

 private:
  const Parameters<kDim>& parameters_;
  RowSums dk_k_, dk_a_, dr_k_;
  /// To save registers, the threads of even tokens sum for the norm's weight, and those of odd tokens for its bias.
  Channels dnorm_{};
};

}  // namespace fusekit::rwkv7::chunked

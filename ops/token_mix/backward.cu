// All of token_mix's gradients in one pass. With dshifted = sum(grad * mix) over the mixes,
//
//     dx[t] = sum(grad[t]) - dshifted[t] + dshifted[t + 1]        dmix = sum over t of grad[t] * (shifted[t] - x[t])
//
// and a sequence's first dshifted is the gradient of `previous`. A thread walks up its strip, and hands dshifted from
// row to row. The sums for dmix fill its registers, so the mixes wait in shared memory.
#include "common/column_sums.cuh"
#include "token_mix/strip.cuh"

namespace fusekit::shift {
namespace {

/// The CTA's columns of every mix, in fp32.
template <int kMixes, int kLength>
struct StagedMixes {
  Packed<float> vectors[kMixes][kLength / 4][kWarpSize];

  __device__ void set(int m, const Floats<kLength>& mix) {
#pragma unroll
    for (int i = 0; i < kLength; i += 4) {
      store_packed(address(m, i), pack<float>(Floats<4>{mix[i], mix[i + 1], mix[i + 2], mix[i + 3]}));
    }
  }

  /// `sums += grad * mix`.
  __device__ void add_product(int m, const Floats<kLength>& grad, Floats<kLength>& sums) {
#pragma unroll
    for (int i = 0; i < kLength; i += 4) {
      const Floats<4> mix = unpack(load_packed<4>(address(m, i)));
#pragma unroll
      for (int j = 0; j < 4; ++j) sums[i + j] = fmaf(grad[i + j], mix[j], sums[i + j]);
    }
  }

 private:
  __device__ float* address(int m, int i) { return reinterpret_cast<float*>(&vectors[m][i / 4][threadIdx.x]); }
};

/// What a thread loads of one row.
template <typename Loaded, int kMixes>
struct LoadedRow {
  Loaded grads[kMixes], x, shifted;
  bool covered;
  int64_t opens;  ///< the sequence whose first row this is, or -1
};

/// `kMixes` is at least the number of mixes; the gradients of the others read as 0.
template <typename T, bool kSimple, int kMixes>
__global__ void __launch_bounds__(Plan::kBackwardThreads, Plan::backward_ctas_per_sm(kMixes))
    token_mix_backward(const __grid_constant__ KernelInputs in, const __grid_constant__ KernelGradients d,
                       const __grid_constant__ Plan plan) {
  constexpr int kLength = kVectorLength<T>;
  constexpr int kRowsInFlight = kMixes <= 2 ? 2 : 1;
  using Values = Floats<kLength>;
  using Loaded = typename Strip<T, kSimple>::Loaded;
  __shared__ alignas(kVectorBytes) StagedMixes<kMixes, kLength> mixes;
  const Strip<T, kSimple> strip(in, plan);
  const auto prefetch = [&](int64_t row) {
    strip.prefetch(in.x, row - 1);
#pragma unroll
    for (int m = 0; m < kMixes; ++m) strip.prefetch(d.outputs[m], row);
  };
#pragma unroll
  for (int r = 0; r <= kRowsInFlight; ++r) prefetch(strip.end - r);
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  // The row after the strip gives the first dshifted, if it continues a sequence.
  Stretch stretch = strip.begin < strip.end ? in.sequences.around(strip.end - 1) : Stretch{};
  const bool continues = stretch.covered() && strip.end < stretch.rows.end;
  Loaded grads_after[kMixes];
#pragma unroll
  for (int m = 0; m < kMixes; ++m) grads_after[m] = strip.load(d.outputs[m], strip.end, continues);
  for (int m = threadIdx.y; m < kMixes; m += blockDim.y) mixes.set(m, strip.load_mix(m));
  __syncthreads();
  Values dshifted_after{};
  if (continues) {
#pragma unroll
    for (int m = 0; m < kMixes; ++m) mixes.add_product(m, unpack(grads_after[m]), dshifted_after);
  }

  std::array<Values, kMixes> dmixes = {};
  for (int64_t last = strip.end - 1; last >= strip.begin; last -= kRowsInFlight) {
    LoadedRow<Loaded, kMixes> rows[kRowsInFlight];
#pragma unroll
    for (int r = 0; r < kRowsInFlight; ++r) {
      const int64_t row = last - r;
      if (row < stretch.rows.begin && row >= strip.begin) stretch = in.sequences.around(row);
      rows[r].covered = row >= strip.begin && stretch.covered();
      rows[r].opens = row == stretch.rows.begin ? stretch.sequence : -1;
#pragma unroll
      for (int m = 0; m < kMixes; ++m) rows[r].grads[m] = strip.load(d.outputs[m], row, rows[r].covered);
      rows[r].x = strip.load(in.x, row, rows[r].covered);
      rows[r].shifted = strip.load_shifted(stretch, row, rows[r].covered);
    }
#pragma unroll
    for (int r = 0; r < kRowsInFlight; ++r) {
      const Values x = unpack(rows[r].x);
      const Values shifted = unpack(rows[r].shifted);
      Values dx = dshifted_after;
      Values dshifted{};
#pragma unroll
      for (int m = 0; m < kMixes; ++m) {
        const Values grad = unpack(rows[r].grads[m]);
        mixes.add_product(m, grad, dshifted);
#pragma unroll
        for (int i = 0; i < kLength; ++i) {
          dx[i] += grad[i];
          dmixes[m][i] = fmaf(grad[i], shifted[i] - x[i], dmixes[m][i]);
        }
      }
#pragma unroll
      for (int i = 0; i < kLength; ++i) {
        dx[i] = rows[r].covered ? dx[i] - dshifted[i] : 0.0f;
        dshifted_after[i] = rows[r].covered && rows[r].opens < 0 ? dshifted[i] : 0.0f;
      }
      strip.store(d.x, last - r, last - r >= strip.begin, dx);
      strip.store(d.previous, rows[r].opens, rows[r].covered && rows[r].opens >= 0, dshifted);
    }
  }

  if (d.mixes.result == nullptr) return;
  // Seen with one mix's width, the partial sums have a row for each split and mix.
  ColumnSums sums[kMixes];
  std::array<const ColumnSums*, kMixes> results;
#pragma unroll
  for (int m = 0; m < kMixes; ++m) {
    const int64_t pitch = round_up(in.width, 8);
    char* const result = static_cast<char*>(d.mixes.result) + m * pitch * size_of(d.mixes.dtype);
    sums[m] = {m < in.mix_count ? result : nullptr, d.mixes.dtype, pitch,
               d.mixes.partials != nullptr ? d.mixes.partials + m * pitch : nullptr};
    results[m] = &sums[m];
  }
  store_column_sums<Plan::kBackwardThreads>(results, strip.row_split * in.mix_count,
                                            strip.column - threadIdx.x * kLength, plan.threads_per_row, dmixes);
}

}  // namespace

void launch_backward(const KernelInputs& inputs, const KernelGradients& gradients, const Plan& plan,
                     const Stream& stream) {
  const bool simple =
      is_simple(inputs) && is_simple(gradients.outputs) && is_simple(gradients.x) && is_simple(gradients.previous);
  with_type(inputs.dtype, [&](auto type) {
    using T = decltype(type);
    const LaunchShape shape = launch_shape(plan);
    if (!simple) return launch<token_mix_backward<T, false, kMostMixes>>(shape, stream, inputs, gradients, plan);
    with_constant<2, 6, kMostMixes>(Plan::capacity(inputs.mix_count), [&](auto mixes) {
      launch<token_mix_backward<T, true, mixes.value>>(shape, stream, inputs, gradients, plan);
    });
  });
  finish_column_sums(gradients.mixes, stream);
}

}  // namespace fusekit::shift

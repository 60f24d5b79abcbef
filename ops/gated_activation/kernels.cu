// h = activation(gate) * up, and in one pass its two gradients and h again.
//
// Threads walk down column tiles (common/column_tile_plan.h). A thread reads its elements before it writes any, so a
// gradient may overwrite its input.
#include "gated_activation/kernels.h"

#include "activation/formulas.cuh"
#include "common/column_tile.cuh"
#include "gemm/epilogues/gate_gradient.h"

namespace fusekit {
namespace {

/// The thread's element of `GateInputs::tail`. The first CTA's first threads have one each.
template <typename T>
struct TailElement {
  __device__ explicit TailElement(const GateInputs& in)
      : exists(blockIdx.x == 0 && thread() < in.tail), offset(in.rows * in.width + thread()) {}

  __device__ static int thread() { return threadIdx.y * blockDim.x + threadIdx.x; }

  /// A null operand reads as 1.
  __device__ float load(const Rows& operand) const {
    return operand.data != nullptr ? static_cast<float>(static_cast<const T*>(operand.data)[offset]) : 1.0f;
  }

  __device__ void store(const Rows& operand, float value) const {
    if (operand.data != nullptr) static_cast<T*>(operand.data)[offset] = static_cast<T>(value);
  }

  const bool exists;
  const int64_t offset;
};

template <typename T, bool kSimple>
__global__ void __launch_bounds__(ColumnTilePlan::kThreads)
    gate_forward(const __grid_constant__ GateInputs in, const __grid_constant__ Rows out,
                 const __grid_constant__ ColumnTilePlan plan) {
  using Values = Floats<kVectorLength<T>>;
  const ColumnTile<T, kSimple> column_tile(plan, in.rows, in.width);
  column_tile.prefetch(in.gate, in.up);
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  column_tile.for_each_row(
      [&](int64_t row, Values h, const Values& up) {
        activate<kAccuracyFor<T>>(in.activation, h);
#pragma unroll
        for (int i = 0; i < h.size(); ++i) h[i] *= in.up.data != nullptr ? up[i] : 1.0f;
        column_tile.store(out, row, h);
      },
      in.gate, in.up);
  if (const TailElement<T> tail(in); tail.exists) {
    Floats<1> h{tail.load(in.gate)};
    const float up = tail.load(in.up);
    activate<kAccuracyFor<T>>(in.activation, h);
    tail.store(out, h[0] * up);
  }
}

template <typename T, bool kSimple>
__global__ void __launch_bounds__(ColumnTilePlan::kThreads, kSimple ? ColumnTilePlan::kResidentCtas : 1)
    gate_backward(const __grid_constant__ GateInputs in, const __grid_constant__ GateBackward p,
                  const __grid_constant__ ColumnTilePlan plan) {
  using Values = Floats<kVectorLength<T>>;
  const ColumnTile<T, kSimple> column_tile(plan, in.rows, in.width);
  column_tile.prefetch(p.dh, in.gate, in.up);
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  column_tile.for_each_row(
      [&](int64_t row, const Values& dh, const Values& gate, const Values& up) {
        Values dgate{}, dup{}, h{};
        with_activation_functions<kAccuracyFor<T>>(in.activation, [&](auto activation) {
#pragma unroll
          for (int i = 0; i < h.size(); ++i) {
            const auto results =
                GateGradient::element(activation, dh[i], gate[i], in.up.data != nullptr ? up[i] : 1.0f);
            dgate[i] = results[0];
            dup[i] = results[1];
            h[i] = results[2];
          }
        });
        column_tile.store(p.dgate, row, dgate);
        column_tile.store(p.dup, row, dup);
        column_tile.store(p.h, row, h);
      },
      p.dh, in.gate, in.up);
  if (const TailElement<T> tail(in); tail.exists) {
    const Floats<3> inputs{tail.load(p.dh), tail.load(in.gate), tail.load(in.up)};
    Floats<3> results{};
    with_activation_functions<kAccuracyFor<T>>(in.activation, [&](auto activation) {
      results = GateGradient::element(activation, inputs[0], inputs[1], inputs[2]);
    });
    tail.store(p.dgate, results[0]);
    tail.store(p.dup, results[1]);
    tail.store(p.h, results[2]);
  }
}

}  // namespace

void launch_gate(const GateInputs& inputs, const Rows& h, const ColumnTilePlan& plan, const Stream& stream) {
  with_type(inputs.dtype, [&](auto type) {
    with_flag(all_simple(inputs.gate, inputs.up, h), [&](auto simple) {
      launch<gate_forward<decltype(type), simple.value>>(launch_shape(plan), stream, inputs, h, plan);
    });
  });
}

void launch_gate_backward(const GateInputs& inputs, const GateBackward& backward, const ColumnTilePlan& plan,
                          const Stream& stream) {
  const bool all = all_simple(inputs.gate, inputs.up, backward.dh, backward.dgate, backward.dup, backward.h);
  with_type(inputs.dtype, [&](auto type) {
    with_flag(all, [&](auto simple) {
      launch<gate_backward<decltype(type), simple.value>>(launch_shape(plan), stream, inputs, backward, plan);
    });
  });
}

}  // namespace fusekit

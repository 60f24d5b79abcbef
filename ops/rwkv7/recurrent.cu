// wkv7 token by token in fp32, for any dtype, layout and head size. A CTA takes one head of one sequence.
//
// The backward needs the state before each token, and undoing a step would divide by a decay that may be 0. So it runs
// forward once to leave checkpoints, and then takes the intervals from the last: it repeats an interval's steps,
// keeping each state, and walks back through them.
#include "rwkv7/recurrent_head.cuh"

namespace fusekit::rwkv7 {
namespace {

template <bool kInSharedMemory>
__global__ void __launch_bounds__(RecurrentPlan::kMostThreads, kInSharedMemory ? 2 : 1)
    wkv7_recurrent_forward(const __grid_constant__ RecurrentProblem problem, const __grid_constant__ Dense y,
                           const __grid_constant__ Dense last_state) {
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();
  const RecurrentHead<kInSharedMemory> head(problem);
  head.load_state(head.state(), problem.state);
  head.for_each_token(head.rows, /*reverse=*/false, /*dy=*/{}, [&](int64_t row, const Channel* channels) {
    head.step(channels, [&](const Line& column, float part) {
      const float sum = Line::sum(part);
      if (column.leads()) store(y, head.offset(row, column.index), sum);
    });
  });
  head.store_state(last_state, head.state());
}

/// The backward's part of a workspace.
struct Adjoint {
  float* dstate;
  float* sa;   ///< a^T S, with the state before the token
  float* dsa;  ///< its gradient
};

/// Writes one token's gradients, and takes `dstate` back to before that token. `before` is the state there.
template <typename Head>
__device__ void step_back(const Head& head, int64_t row, const Channel* channels, const float* before,
                          const Adjoint& adjoint, const RecurrentGradients& d) {
  const auto finish = [&](const Line& line, Input input, float part) {
    const float sum = Line::sum(part);
    if (line.leads()) store(d.inputs[input], head.offset(row, line.index), sum);
  };
  head.for_each_line([&](const Line& column) {
    const float dy = channels[column.index].dy;
    float sa = 0, dsa = 0, dv = 0;
    column.for_each([&](int i) {
      const Channel key = channels[i];
      const float grad = fmaf(key.r, dy, adjoint.dstate[head.place(i, column.index)]);
      sa = fmaf(key.a, before[head.place(i, column.index)], sa);
      dsa = fmaf(key.b, grad, dsa);
      dv = fmaf(key.k, grad, dv);
    });
    sa = Line::sum(sa);
    dsa = Line::sum(dsa);
    if (column.leads()) {
      adjoint.sa[column.index] = sa;
      adjoint.dsa[column.index] = dsa;
    }
    finish(column, kV, dv);
  });
  __syncthreads();
  head.for_each_line([&](const Line& line) {
    const Channel key = channels[line.index];
    float dr = 0, ddecay = 0, dk = 0, da = 0, db = 0;
    line.for_each([&](int j) {
      const Channel& value = channels[j];
      const float sa = adjoint.sa[j];
      const float dsa = adjoint.dsa[j];
      const float state = before[head.place(line.index, j)];
      float& dstate = adjoint.dstate[head.place(line.index, j)];
      const float grad = fmaf(key.r, value.dy, dstate);
      dr = fmaf(key.decay.apply(state, fmaf(key.b, sa, key.k * value.v)), value.dy, dr);
      ddecay = fmaf(grad, state, ddecay);
      dk = fmaf(grad, value.v, dk);
      da = fmaf(state, dsa, da);
      db = fmaf(grad, sa, db);
      dstate = key.decay.apply(grad, key.a * dsa);
    });
    finish(line, kR, dr);
    finish(line, kW, ddecay * key.decay.high);
    finish(line, kK, dk);
    finish(line, kA, da);
    finish(line, kB, db);
  });
  __syncthreads();
}

template <bool kInSharedMemory>
__global__ void __launch_bounds__(RecurrentPlan::kMostThreads, kInSharedMemory ? 2 : 1)
    wkv7_recurrent_backward(const __grid_constant__ RecurrentProblem problem,
                            const __grid_constant__ RecurrentGradients d) {
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();
  const RecurrentPlan& plan = problem.plan;
  const RecurrentHead<kInSharedMemory> head(problem);
  float* const vectors = head.state() + 2 * plan.state_floats();
  const Adjoint adjoint{head.state() + plan.state_floats(), vectors, vectors + plan.pitch};
  // Only whole intervals leave a checkpoint, so no two of a head begin within one interval of each other.
  const auto checkpoint = [&](int64_t begin) {
    return problem.scratch + (begin / plan.interval * problem.heads + head.head) * plan.state_floats();
  };
  const auto history = [&](int64_t steps) {
    return problem.scratch + plan.histories_offset() + (blockIdx.x * plan.interval + steps) * plan.state_floats();
  };
  const auto step = [&](int64_t /*row*/, const Channel* channels) { head.step(channels, [](const Line&, float) {}); };

  head.load_state(head.state(), problem.state);
  head.load_state(adjoint.dstate, d.last_state);
  int64_t begin = head.rows.begin;
  for (; begin + plan.interval < head.rows.end; begin += plan.interval) {
    head.copy_state(checkpoint(begin), head.state());
    head.for_each_token({begin, begin + plan.interval}, /*reverse=*/false, /*dy=*/{}, step);
  }
  for (;; begin -= plan.interval) {
    const Range interval{begin, min(begin + plan.interval, head.rows.end)};
    head.for_each_token(interval, /*reverse=*/false, /*dy=*/{}, [&](int64_t row, const Channel* channels) {
      head.copy_state(history(row - begin), head.state());
      step(row, channels);
    });
    head.for_each_token(interval, /*reverse=*/true, d.y, [&](int64_t row, const Channel* channels) {
      step_back(head, row, channels, history(row - begin), adjoint, d);
    });
    if (begin == head.rows.begin) break;
    head.copy_state(head.state(), checkpoint(begin - plan.interval));
  }
  head.store_state(d.state, adjoint.dstate);
}

LaunchShape launch_shape(const RecurrentPlan& plan) {
  const auto shared_bytes = static_cast<int>(plan.in_shared_memory ? plan.workspace_floats * sizeof(float) : 0);
  return {static_cast<unsigned>(plan.ctas), static_cast<unsigned>(plan.threads), shared_bytes};
}

}  // namespace

void launch_recurrent_forward(const RecurrentProblem& problem, const Dense& y, const Dense& last_state,
                              const Stream& stream) {
  with_flag(problem.plan.in_shared_memory, [&](auto shared) {
    launch<wkv7_recurrent_forward<shared.value>>(launch_shape(problem.plan), stream, problem, y, last_state);
  });
}

void launch_recurrent_backward(const RecurrentProblem& problem, const RecurrentGradients& gradients,
                               const Stream& stream) {
  with_flag(problem.plan.in_shared_memory, [&](auto shared) {
    launch<wkv7_recurrent_backward<shared.value>>(launch_shape(problem.plan), stream, problem, gradients);
  });
}

}  // namespace fusekit::rwkv7

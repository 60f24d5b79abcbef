// The recurrence on the CPU: the plain loop over tokens, in fp64 whatever the dtype.
//
// The backward needs each step's state. It keeps one state in every sqrt(T), and repeats the steps in between.
#include "rwkv7/cpu.h"

#include <ATen/Parallel.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "common/cu_seqlens.h"
#include "common/record_path.h"
#include "rwkv7/mix_formula.h"

namespace fusekit::rwkv7 {
namespace {

using Values = std::vector<double>;

at::Tensor dense(const at::Tensor& tensor) { return tensor.to(at::kDouble).contiguous(); }
at::Tensor dense_zeros(at::IntArrayRef sizes) { return at::zeros(sizes, at::kDouble); }

/// A state for each sequence and head to work on: a copy of `given`, or zeros.
at::Tensor dense_states(const Arguments& arguments, const at::Tensor& given) {
  const at::Tensor states = dense_zeros(c10::asIntArrayRefUnchecked(arguments.state_shape()));
  return given.defined() ? states.copy_(given) : states;
}

/// One head of one sequence. A token is the offset of its first channel in a dense `[B, T, H, D]`.
struct Head {
  std::array<const double*, kWkv7Inputs> in;
  int64_t size;
  int64_t first_token, token_stride, length;
  int64_t state_offset;

  [[nodiscard]] int64_t token(int64_t time) const { return first_token + time * token_stride; }

  /// `sums = x^T matrix`.
  void weigh_rows(const double* x, const double* matrix, double* sums) const {
    std::fill_n(sums, size, 0.0);
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t j = 0; j < size; ++j) sums[j] += x[i] * matrix[i * size + j];
    }
  }

  /// The state after the token at `at`. `after` may be `before`, and `sa` is room for `a^T before`.
  void step(int64_t at, const double* before, double* after, double* sa) const {
    weigh_rows(in[kA] + at, before, sa);
    const double* v = in[kV] + at;
    for (int64_t i = 0; i < size; ++i) {
      const double decay = std::exp(in[kW][at + i]);
      const double b = in[kB][at + i];
      const double k = in[kK][at + i];
      for (int64_t j = 0; j < size; ++j) after[i * size + j] = decay * before[i * size + j] + b * sa[j] + k * v[j];
    }
  }

  /// Writes the token's gradients, and turns `dstate` from that of `after` into that of `before`.
  void step_back(int64_t at, const double* before, const double* after, const double* sa, const double* dy,
                 const std::array<double*, kWkv7Inputs>& d, double* dstate, double* dsa) const {
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t j = 0; j < size; ++j) dstate[i * size + j] += in[kR][at + i] * dy[at + j];
    }
    weigh_rows(in[kK] + at, dstate, d[kV] + at);
    weigh_rows(in[kB] + at, dstate, dsa);
    for (int64_t i = 0; i < size; ++i) {
      const double decay = std::exp(in[kW][at + i]);
      const double a = in[kA][at + i];
      double dr = 0, ddecay = 0, dk = 0, da = 0, db = 0;
      for (int64_t j = 0, place = i * size; j < size; ++j, ++place) {
        const double grad = dstate[place];
        dr += after[place] * dy[at + j];
        ddecay += grad * before[place];
        dk += grad * in[kV][at + j];
        da += before[place] * dsa[j];
        db += grad * sa[j];
        dstate[place] = decay * grad + a * dsa[j];
      }
      d[kR][at + i] = dr;
      d[kW][at + i] = ddecay * decay;
      d[kK][at + i] = dk;
      d[kA][at + i] = da;
      d[kB][at + i] = db;
    }
  }
};

template <typename Body>
void for_each_head(const Arguments& arguments, const Body& body) {
  std::array<at::Tensor, kWkv7Inputs> inputs;
  std::array<const double*, kWkv7Inputs> in{};
  std::ranges::transform(arguments.inputs, inputs.begin(), dense);
  std::ranges::transform(inputs, in.begin(), [](const at::Tensor& input) { return input.const_data_ptr<double>(); });
  const Sequences sequences = sequences_of(arguments[kR], arguments.cu_seqlens);
  const int64_t heads = arguments[kR].size(2);
  const int64_t size = arguments[kR].size(3);
  at::parallel_for(0, arguments.sequence_count.expect_int() * heads, 1, [&](int64_t first, int64_t last) {
    for (int64_t index = first; index < last; ++index) {
      const auto [begin, end] = sequences.rows_of(index / heads);
      body(Head{in, size, (begin * heads + index % heads) * size, heads * size, end - begin, index * size * size});
    }
  });
}

void forward_cpu(const Arguments& arguments, const Outputs& outputs) {
  record_path("cpu");
  const at::Tensor y = dense_zeros(outputs.y.sizes());
  const at::Tensor states = dense_states(arguments, arguments.state);
  for_each_head(arguments, [out = y.data_ptr<double>(), all = states.data_ptr<double>()](const Head& head) {
    double* const state = all + head.state_offset;
    Values sa(head.size);
    for (int64_t time = 0; time < head.length; ++time) {
      const int64_t at = head.token(time);
      head.step(at, state, state, sa.data());
      head.weigh_rows(head.in[kR] + at, state, out + at);
    }
  });
  outputs.y.copy_(y);
  outputs.state.copy_(states);
}

void differentiate_head(const Head& head, const double* first_state, const double* dy,
                        const std::array<double*, kWkv7Inputs>& d, double* dstate) {
  const auto interval = static_cast<int64_t>(std::sqrt(head.length)) + 1;
  std::vector<Values> checkpoints = {Values(first_state, first_state + head.size * head.size)};
  std::vector<Values> states(interval + 1, checkpoints[0]);
  std::vector<Values> sa(interval, Values(head.size));
  Values dsa(head.size);
  // Fills `states` and `sa` from the last checkpoint, which is the state before token `begin`.
  const auto replay = [&](int64_t begin, int64_t count) {
    states[0] = checkpoints.back();
    for (int64_t i = 0; i < count; ++i)
      head.step(head.token(begin + i), states[i].data(), states[i + 1].data(), sa[i].data());
  };
  int64_t begin = 0;
  for (; begin + interval < head.length; begin += interval) {
    replay(begin, interval);
    checkpoints.push_back(states[interval]);
  }
  for (; begin >= 0; begin -= interval, checkpoints.pop_back()) {
    const int64_t count = std::min(interval, head.length - begin);
    replay(begin, count);
    for (int64_t i = count - 1; i >= 0; --i) {
      head.step_back(head.token(begin + i), states[i].data(), states[i + 1].data(), sa[i].data(), dy, d, dstate,
                     dsa.data());
    }
  }
}

void backward_cpu(const Arguments& arguments, const Upstream& upstream, const Gradients& gradients) {
  record_path("cpu");
  const at::Tensor dy = dense(upstream.dy);
  const at::Tensor states = dense_states(arguments, arguments.state);
  const at::Tensor dstates = dense_states(arguments, upstream.dstate);
  std::array<at::Tensor, kWkv7Inputs> results;
  std::array<double*, kWkv7Inputs> d{};
  for (int i = 0; i < kWkv7Inputs; ++i) d[i] = (results[i] = dense_zeros(dy.sizes())).data_ptr<double>();
  for_each_head(arguments, [&, dstate = dstates.data_ptr<double>()](const Head& head) {
    differentiate_head(head, states.const_data_ptr<double>() + head.state_offset, dy.const_data_ptr<double>(), d,
                       dstate + head.state_offset);
  });
  for (int i = 0; i < kWkv7Inputs; ++i) {
    if (gradients.inputs[i].defined()) gradients.inputs[i].copy_(results[i]);
  }
  if (gradients.state.defined()) gradients.state.copy_(dstates);
}

constexpr Path kCpu{forward_cpu, backward_cpu};

}  // namespace

Path choose_cpu_path(const Arguments& arguments) { return path_around<kCpu>(arguments); }

}  // namespace fusekit::rwkv7

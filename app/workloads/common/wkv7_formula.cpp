#include "workloads/common/wkv7_formula.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_solve_triangular.h>
#include <ATen/ops/stack.h>

#include <algorithm>

#include "rwkv7/inputs.h"

namespace fusekit::app {

using enum rwkv7::Input;

Tensors wkv7_by_tokens(const Tensors& tokens, const at::Tensor& first_state) {
  const auto columns = [](const at::Tensor& x) { return x.unsqueeze(-1).unbind(1); };
  const Tensors r = columns(tokens[kR]), decay = columns(tokens[kW].exp()), k = columns(tokens[kK]);
  const Tensors v = tokens[kV].unsqueeze(-2).unbind(1), a = columns(tokens[kA]), b = columns(tokens[kB]);
  at::Tensor state = first_state;
  Tensors y;
  for (std::size_t t = 0; t < r.size(); ++t) {
    state = state.mul(decay[t]).addcmul(b[t], state.mul(a[t]).sum(-2, /*keepdim=*/true)).addcmul(k[t], v[t]);
    y.push_back(state.mul(r[t]).sum(-2));
  }
  return {at::stack(y, 1), state};
}

Tensors wkv7_by_chunks(const Tensors& tokens, const at::Tensor& first_state) {
  const std::int64_t length = tokens[kR].size(1);
  const std::int64_t size = tokens[kR].size(3);
  const std::int64_t chunk = std::min<std::int64_t>(length, 64);
  const std::int64_t chunks = (length + chunk - 1) / chunk;
  // Each input as [chunks, B, H, chunk, D]. A token of zeros leaves the state as it is.
  const auto cut = [&](rwkv7::Input input) {
    const at::Tensor padded = at::constant_pad_nd(tokens[input], {0, 0, 0, 0, 0, chunks * chunk - length});
    return padded.unflatten(1, {chunks, chunk}).permute({1, 0, 3, 2, 4}).contiguous();
  };
  const at::Tensor w = cut(kW);
  const at::Tensor log_decay = w.cumsum(-2);
  const at::Tensor growth = log_decay.neg().exp();
  const at::Tensor r = cut(kR).mul(log_decay.exp()), a = cut(kA).mul(log_decay.sub(w).exp());
  const at::Tensor k = cut(kK).mul(growth).mT(), b = cut(kB).mul(growth).mT(), v = cut(kV);

  // Row t of `from_state * S + from_values` is a_t^T S_(t-1), where S is the state before the chunk.
  const Tensors solved =
      at::linalg_solve_triangular(a.matmul(b).tril(-1).neg(), at::cat({a, a.matmul(k).tril(-1).matmul(v)}, -1),
                                  /*upper=*/false, /*left=*/true, /*unitriangular=*/true)
          .split_with_sizes({size, size}, -1);
  const at::Tensor& from_state = solved[0];
  const at::Tensor& from_values = solved[1];
  const at::Tensor decay = w.sum(-2).exp().unsqueeze(-1);
  const Tensors transitions = b.matmul(from_state).add(at::eye(size, w.options())).mul(decay).unbind();
  const Tensors additions = b.matmul(from_values).add(k.matmul(v)).mul(decay).unbind();
  Tensors states = {first_state};
  for (std::int64_t i = 0; i < chunks; ++i) states.push_back(transitions[i].matmul(states.back()).add(additions[i]));

  const at::Tensor before = at::stack(at::TensorList(states).slice(0, chunks));
  const at::Tensor sa = from_state.matmul(before).add(from_values);
  const at::Tensor y = r.matmul(before).add(r.matmul(b).tril().matmul(sa)).add(r.matmul(k).tril().matmul(v));
  return {y.permute({1, 0, 3, 2, 4}).flatten(1, 2).narrow(1, 0, length), states.back()};
}

}  // namespace fusekit::app

#include "rwkv7/plain.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>

#include "common/cu_seqlens.h"
#include "common/derivatives.h"
#include "rms_norm/plain.h"

namespace fusekit::rwkv7 {
namespace {

/// wkv7 on one token of `[B, 1, H, D]`. `state` moves on.
at::Tensor plain_step(at::TensorList in, at::Tensor& state) {
  const auto column = [&](Input input) { return in[input].squeeze(1).unsqueeze(-1); };
  const auto read = [&](Input input) { return column(input).mul(state).sum(-2, /*keepdim=*/true); };
  state = column(kW).exp().mul(state).add(column(kB).mul(read(kA))).add(column(kK).mul(column(kV).mT()));
  return read(kR).transpose(1, 2);
}

/// rwkv7_mix on one token. The parameters are `[H, D]`.
at::Tensor plain_mix_step(at::TensorList in, at::Tensor& state, double eps) {
  const auto head_total = [](const at::Tensor& x) { return x.sum(-1, /*keepdim=*/true); };
  const at::Tensor scaled = in[kK].mul(in[kKk]);
  const at::Tensor kk = scaled.div(head_total(scaled.square()).clamp_min(kLeastKeyNorm * kLeastKeyNorm).sqrt());
  const at::Tensor k = in[kK].mul(in[kA].sub(1).mul(in[kKa]).add(1));
  const at::Tensor y = plain_step({in[kR], in[kW], k, in[kV], kk.neg(), kk.mul(in[kA])}, state);
  const at::Tensor norm = plain_norm(y, NormParameters::layer({}, {}), eps).mul(in[kNormWeight]).add(in[kNormBias]);
  return norm.add(head_total(in[kR].mul(k).mul(in[kRk])).mul(in[kV])).mul(in[kG]);
}

}  // namespace

TensorPair plain(const Arguments& arguments) {
  const BelowAutocast guard;
  const at::Tensor& r = arguments[kR];
  const at::TensorOptions wide = r.options().dtype(at::toOpMathType(r.scalar_type()));
  std::vector<at::Tensor> in;
  std::vector<std::vector<at::Tensor>> tokens;
  for (int i = 0; i < std::ssize(arguments.inputs); ++i) {
    const at::Tensor input = arguments.inputs[i].to(wide.dtype());
    in.push_back(i < kWkv7Inputs ? input : input.reshape(r.sizes().slice(2)));
    if (i < kWkv7Inputs) tokens.push_back(input.split(1, 1));
  }
  const at::Tensor first =
      arguments.state.defined() ? arguments.state.to(wide.dtype()) : at::zeros_symint(arguments.state_shape(), wide);
  const std::vector<int64_t> offsets = read_offsets(arguments.checks(), arguments.cu_seqlens, r.size(1));
  const auto uncovered = [&](int64_t length) { return at::zeros({r.size(0), length, r.size(2), r.size(3)}, wide); };

  std::vector<at::Tensor> y = {uncovered(offsets.front())};
  std::vector<at::Tensor> states = {first.narrow(0, 0, 0)};
  for (int64_t sequence = 0; sequence + 1 < std::ssize(offsets); ++sequence) {
    at::Tensor& state = states.emplace_back(first.narrow(0, sequence, r.size(0)));
    for (int64_t t = offsets[sequence]; t < offsets[sequence + 1]; ++t) {
      for (int i = 0; i < kWkv7Inputs; ++i) in[i] = tokens[i][t];
      y.push_back(arguments.is_mix() ? plain_mix_step(in, state, arguments.eps) : plain_step(in, state));
    }
  }
  y.push_back(uncovered(r.size(1) - offsets.back()));
  return {narrowed_like(r, at::cat(y, 1)), at::cat(states).contiguous()};
}

}  // namespace fusekit::rwkv7

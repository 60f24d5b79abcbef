#include "rwkv7/mix_formula.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/linalg_vector_norm.h>

#include <array>

namespace fusekit::rwkv7 {
namespace {

at::Tensor head_sum(const at::Tensor& x) { return x.sum(-1, /*keepdim=*/true); }
at::Tensor head_mean(const at::Tensor& x) { return x.mean(-1, /*keepdim=*/true); }

/// The forward, with all that the backward needs of it.
class Mix {
 public:
  Mix(const Path& recurrence, const Arguments& arguments) : recurrence_(recurrence), arguments_(arguments) {
    const at::Tensor& model = arguments[kR];
    const at::ScalarType wide = at::toOpMathType(model.scalar_type());
    if (const at::Tensor& offsets = arguments.cu_seqlens; offsets.defined()) {
      const at::Tensor times = at::arange(model.size(1), model.options().dtype(at::kLong)).view({-1, 1, 1});
      uncovered_ = times.lt(offsets[0]).logical_or_(times.ge(offsets[-1]));
    }
    for (int i = 0; i < kMixInputs; ++i) {
      const at::Tensor input = arguments.inputs[i].to(wide);
      in_[i] = i < kKk ? input : input.reshape(model.sizes().slice(2));
    }
    const at::Tensor scaled = in_[kK].mul(in_[kKk]);
    key_norm_ = at::linalg_vector_norm(scaled, 2, -1, /*keepdim=*/true);
    kk_ = scaled.div_(key_norm_.clamp_min(kLeastKeyNorm));
    key_ = key_factor().mul_(in_[kK]);
    inner_ = {in_[kR], in_[kW], key_, in_[kV], kk_.neg(), kk_.mul(in_[kA])};

    const Arguments inner = inner_arguments();
    const Outputs outputs(inner, /*for_backward=*/false);
    recurrence.forward(inner, outputs);
    state_ = outputs.state;
    const at::Tensor centred = outputs.y.sub_(head_mean(outputs.y));
    inverse_deviation_ = head_mean(centred.square()).add_(arguments.eps).rsqrt_();
    normalized_ = centred.mul_(inverse_deviation_);
    bonus_ = head_sum(in_[kR].mul(key_).mul_(in_[kRk]));
  }

  void store(const Outputs& outputs) const {
    outputs.y.copy_(masked(before_gate().mul_(in_[kG])));
    outputs.state.copy_(state_);
  }

  void differentiate(const Upstream& upstream, const Gradients& gradients) const {
    // `value` gives the gradient of each token, and is called only if the gradient is wanted.
    const auto store = [&](Input input, const auto& value) {
      const at::Tensor& gradient = gradients[input];
      if (!gradient.defined()) return;
      const at::Tensor terms = masked(value());
      gradient.copy_(input < kKk ? terms : terms.sum(at::IntArrayRef{0, 1}).reshape(gradient.sizes()));
    };
    const at::Tensor dout = widened(upstream.dy);
    const at::Tensor dsum = dout.mul(in_[kG]);
    store(kG, [&] { return before_gate().mul_(dout); });
    store(kNormWeight, [&] { return dsum.mul(normalized_); });
    store(kNormBias, [&]() -> const at::Tensor& { return dsum; });

    const Gradients d = differentiate_recurrence(dsum.mul(in_[kNormWeight]), upstream, gradients.state);
    const at::Tensor dbonus = head_sum(dsum.mul(in_[kV]));
    store(kR, [&] { return d[kR].addcmul_(key_.mul(in_[kRk]), dbonus); });
    store(kW, [&] { return d[kW]; });
    store(kV, [&] { return d[kV].addcmul_(dsum, bonus_); });
    store(kRk, [&] { return in_[kR].mul(key_).mul_(dbonus); });

    const at::Tensor dkey = d[kK].addcmul_(in_[kR].mul(in_[kRk]), dbonus);
    store(kA, [&] { return d[kB].mul(kk_).addcmul_(dkey.mul(in_[kK]), in_[kKa]); });
    store(kKa, [&] { return in_[kA].sub(1).mul_(in_[kK]).mul_(dkey); });

    const at::Tensor dkk = d[kB].mul(in_[kA]).sub_(d[kA]);
    const at::Tensor along = head_sum(dkk.mul(kk_)).masked_fill_(key_norm_.lt(kLeastKeyNorm), 0);
    const at::Tensor dscaled = dkk.addcmul_(kk_, along, -1).div_(key_norm_.clamp_min(kLeastKeyNorm));
    store(kK, [&] { return key_factor().mul_(dkey).addcmul_(dscaled, in_[kKk]); });
    store(kKk, [&] { return dscaled.mul(in_[kK]); });
  }

 private:
  /// `x` with 0 where no sequence covers it.
  [[nodiscard]] at::Tensor masked(const at::Tensor& x) const {
    return uncovered_.defined() ? x.masked_fill(uncovered_, 0) : x;
  }

  [[nodiscard]] at::Tensor key_factor() const { return in_[kA].sub(1).mul_(in_[kKa]).add_(1); }

  [[nodiscard]] at::Tensor before_gate() const {
    return normalized_.mul(in_[kNormWeight]).add_(in_[kNormBias]).addcmul_(bonus_, in_[kV]);
  }

  [[nodiscard]] Arguments inner_arguments() const { return {inner_, arguments_.state, arguments_.cu_seqlens, 0}; }

  /// The gradients of wkv7's inputs. That of its state goes to `dstate`.
  [[nodiscard]] Gradients differentiate_recurrence(const at::Tensor& dnormalized, const Upstream& upstream,
                                                   const at::Tensor& dstate) const {
    const at::Tensor along = head_mean(dnormalized.mul(normalized_));
    const at::Tensor dy = dnormalized.sub(head_mean(dnormalized)).addcmul_(normalized_, along, -1);
    const Arguments inner = inner_arguments();
    Gradients gradients(inner, {kR, kW, kK, kV, kA, kB});
    gradients.state = dstate;
    recurrence_.backward(inner, {dy.mul_(inverse_deviation_), upstream.dstate, {}}, gradients);
    return gradients;
  }

  const Path& recurrence_;
  const Arguments& arguments_;
  at::Tensor uncovered_;
  std::array<at::Tensor, kMixInputs> in_;
  std::array<at::Tensor, kWkv7Inputs> inner_;
  at::Tensor key_norm_, kk_, key_, state_, inverse_deviation_, normalized_, bonus_;
};

}  // namespace

void mix_forward(const Path& recurrence, const Arguments& arguments, const Outputs& outputs) {
  Mix(recurrence, arguments).store(outputs);
}

void mix_backward(const Path& recurrence, const Arguments& arguments, const Upstream& upstream,
                  const Gradients& gradients) {
  Mix(recurrence, arguments).differentiate(upstream, gradients);
}

}  // namespace fusekit::rwkv7

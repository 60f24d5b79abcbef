// The forward keeps x and the pre-activations, and drops h. The backward's first product turns the pre-activations
// into their gradients, in their own memory where it may, and rebuilds h. The down projection's wgrad comes next, so
// that h is freed before the other gradients are allocated.
#include "mlp/block.h"

#include <algorithm>
#include <span>

#include "common/derivatives.h"
#include "common/donation.h"
#include "gemm/gemm_op.h"
#include "mlp/steps.h"

namespace fusekit {
namespace {

/// The block's tensors, in the order of the Function's arguments. steps.h says what z and up are.
enum BlockTensor : std::uint8_t {
  kX,
  kZWeight,
  kUpWeight,
  kZBias,
  kUpBias,
  kDownWeight,
  kDownBias,
  kResidual,
  kTensors
};
using BlockTensors = std::array<at::Tensor, kTensors>;

TensorTriple run_hidden(const BlockTensors& in, Activation activation, std::array<bool, 2> wanted) {
  return mlp_hidden(in[kX], in[kZWeight], if_defined(in[kUpWeight]), if_defined(in[kZBias]), if_defined(in[kUpBias]),
                    to_string(activation), wanted);
}

/// Returns the output, and z and up if `keeps`.
TensorTriple run_block(const BlockTensors& in, Activation activation, bool keeps) {
  const BelowAutograd guard;
  auto [h, z, up] = run_hidden(in, activation, {true, keeps});
  return {gemm_op(h, in[kDownWeight].t(), if_defined(in[kDownBias]), "none", if_defined(in[kResidual]),
                  /*one_launch=*/true),
          z, up};
}

/// Which gradients a backward needs.
struct Wanted : std::array<bool, kTensors> {
  [[nodiscard]] bool first_weights() const { return at(kZWeight) || at(kUpWeight); }
  [[nodiscard]] bool dz() const { return at(kX) || first_weights() || at(kZBias) || at(kUpBias); }
  [[nodiscard]] bool z() const { return dz() || at(kDownWeight); }
};

/// Whether x's gradient and both first weights' take more memory than the h that has just been freed.
bool outgrow_h(const BlockTensors& in, const at::Tensor& dz) {
  return TORCH_GUARD_OR_FALSE((in[kX].sym_numel() + 2 * in[kZWeight].sym_numel()).sym_gt(dz.sym_numel()));
}

/// From the gradients of z and up to those of x and the first projections. Two wgrads run as a pair, unless the
/// pair would raise the peak of memory: then dz, if the backward `owns` it, is freed between them.
void project_back(const BlockTensors& in, const at::Tensor& dz, const at::Tensor& dup, const Wanted& wanted, bool owns,
                  variable_list& out) {
  if (!dup.defined()) {
    std::tie(out[kX], out[kZWeight], out[kZBias]) =
        linear_gradients(dz, in[kX], in[kZWeight], {wanted[kX], wanted[kZWeight], wanted[kZBias]});
    return;
  }
  if (wanted[kX]) out[kX] = mlp_gated_dgrad(dz, dup, in[kZWeight], in[kUpWeight]);
  if (wanted[kZWeight] && wanted[kUpWeight] && wanted[kZBias] == wanted[kUpBias] && !outgrow_h(in, dz)) {
    std::tie(out[kZWeight], out[kUpWeight], out[kZBias], out[kUpBias]) =
        mlp_gated_wgrad(dz, dup, in[kX], wanted[kZBias]);
    return;
  }
  std::tie(std::ignore, out[kZWeight], out[kZBias]) =
      linear_gradients(dz, in[kX], in[kZWeight], {false, wanted[kZWeight], wanted[kZBias]});
  if (owns) free_memory_of(dz);
  std::tie(std::ignore, out[kUpWeight], out[kUpBias]) =
      linear_gradients(dup, in[kX], in[kUpWeight], {false, wanted[kUpWeight], wanted[kUpBias]});
}

/// The backward in differentiable ATen calls. In a second derivative, `grads` has those of z and up too.
variable_list plain_block_backward(const BlockTensors& in, at::Tensor z, at::Tensor up, Activation activation,
                                   const Wanted& wanted, variable_list grads) {
  const BelowAutocast guard;
  variable_list out(kTensors);
  grads.resize(3);
  const at::Tensor& dy = grads[0];
  if (dy.defined() && wanted[kDownBias]) out[kDownBias] = dy.sum(0);
  if (wanted[kResidual]) out[kResidual] = dy;
  if (!wanted.z()) return out;

  if (!z.defined()) {
    const c10::AutoGradMode recording(true);
    z = at::linear(in[kX], in[kZWeight], in[kZBias]);
    if (in[kUpWeight].defined()) up = at::linear(in[kX], in[kUpWeight], in[kUpBias]);
  }
  const Formula rest = [&](const variable_list& values) -> variable_list {
    const at::Tensor h = formula::activate(widened(values[0]), activation);
    return {at::linear(narrowed_like(z, up.defined() ? h.mul(values[1]) : h), values[2])};
  };
  const variable_list found = gradients_through(rest, {z, up, in[kDownWeight]}, {dy});
  out[kDownWeight] = found[2];
  const auto project = [&](const at::Tensor& gradient, BlockTensor weight, BlockTensor bias) {
    if (!gradient.defined()) return;
    if (wanted[kX]) out[kX] = sum_of_gradients(out[kX], gradient.mm(in.at(weight)));
    if (wanted.at(weight)) out[weight] = gradient.t().mm(in[kX]);
    if (wanted.at(bias)) out[bias] = gradient.sum(0);
  };
  project(sum_of_gradients(found[0], grads[1]), kZWeight, kZBias);
  project(sum_of_gradients(found[1], grads[2]), kUpWeight, kUpBias);
  return out;
}

struct MlpBlock : torch::autograd::Function<MlpBlock> {
  /// The pre-activations are outputs too, so that a second derivative can come back through them.
  static variable_list forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& z_weight,
                               const OptionalTensor& up_weight, const OptionalTensor& z_bias,
                               const OptionalTensor& up_bias, const at::Tensor& down_weight,
                               const OptionalTensor& down_bias, const OptionalTensor& residual, Activation activation,
                               bool recompute) {
    const auto tensor = [](const OptionalTensor& optional) { return optional.value_or(at::Tensor()); };
    BlockTensors in{x,           z_weight,          tensor(up_weight), tensor(z_bias), tensor(up_bias),
                    down_weight, tensor(down_bias), tensor(residual)};
    Wanted wanted{};
    std::vector<bool> is_given;
    for (std::size_t i = 0; i < kTensors; ++i) {
      is_given.push_back(in.at(i).defined());
      wanted.at(i) = in.at(i).defined() && in.at(i).requires_grad();
    }
    recompute = recompute && wanted.z();
    const auto [y, z, up] = run_block(in, activation, wanted.z() && !recompute);

    in[kDownBias] = in[kResidual] = at::Tensor();
    if (!recompute) in[kZBias] = in[kUpBias] = at::Tensor();
    if (!recompute && !wanted.first_weights()) in[kX].reset();
    variable_list saved(in.begin(), in.end());
    saved.insert(saved.end(), {z, up});
    context->save_for_backward(std::move(saved));
    context->saved_data["is_given"] = is_given;
    context->saved_data["activation"] = static_cast<int64_t>(activation);
    context->set_materialize_grads(false);
    offer_saved_outputs(context);

    variable_list outputs = {y, z, up};
    std::erase_if(outputs, [](const at::Tensor& output) { return !output.defined(); });
    return outputs;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    constexpr std::size_t kOptions = 2;
    variable_list out(kTensors + kOptions);
    const at::Tensor& dy = grads[0];
    const bool is_second = std::ranges::any_of(std::span(grads).subspan(1), &at::Tensor::defined);
    if (!dy.defined() && !is_second) return out;
    const auto activation = static_cast<Activation>(context->saved_data["activation"].toInt());
    const variable_list saved = context->get_saved_variables();
    const c10::List<bool> is_given = context->saved_data["is_given"].toBoolList();
    BlockTensors in;
    Wanted wanted{};
    for (std::size_t i = 0, edge = 0; i < kTensors; ++i) {
      in.at(i) = saved[i];
      wanted.at(i) = is_given.get(i) && context->needs_input_grad(edge++);
    }

    at::Tensor z = saved[kTensors];
    at::Tensor up = saved[kTensors + 1];
    if (is_second || backward_needs_formula(grads)) {
      std::ranges::move(plain_block_backward(in, z, up, activation, wanted, grads), out.begin());
      return out;
    }
    at::Tensor h;
    bool owns = false;
    if (wanted.z()) {
      const bool kept = z.defined();
      if (!kept) std::tie(std::ignore, z, up) = run_hidden(in, activation, {false, true});
      const auto is_free = [&](const at::Tensor& value) {
        return !value.defined() || (kept ? may_overwrite(context, value) : may_overwrite(value));
      };
      owns = is_free(z) && is_free(up);
      std::tie(z, up, h) = mlp_hidden_backward(dy, in[kDownWeight], z, if_defined(up), to_string(activation),
                                               {wanted.dz(), wanted[kDownWeight]}, owns);
    }
    std::tie(std::ignore, out[kDownWeight], out[kDownBias]) =
        linear_gradients(dy, h, in[kDownWeight], {false, wanted[kDownWeight], wanted[kDownBias]});
    h.reset();
    if (wanted.dz()) project_back(in, z, up, wanted, owns, out);
    if (wanted[kResidual]) out[kResidual] = dy;
    return out;
  }
};

}  // namespace

at::Tensor mlp_block(const at::Tensor& x, const MlpParameters& p, Activation activation, bool recompute) {
  if (needs_formula(x, p.up_weight, p.down_weight, p.gate_weight, p.up_bias, p.gate_bias, p.down_bias, p.residual)) {
    const BelowAutocast guard;
    return formula::mlp(x, p, activation).contiguous();
  }
  const BlockTensors in =
      p.gate_weight.defined()
          ? BlockTensors{x, p.gate_weight, p.up_weight, p.gate_bias, p.up_bias, p.down_weight, p.down_bias, p.residual}
          : BlockTensors{x, p.up_weight, {}, p.up_bias, {}, p.down_weight, p.down_bias, p.residual};
  if (!std::apply([](const auto&... tensors) { return any_needs_gradient(tensors...); }, in)) {
    return std::get<0>(run_block(in, activation, /*keeps=*/false));
  }
  return MlpBlock::apply(x, in[kZWeight], if_defined(in[kUpWeight]), if_defined(in[kZBias]), if_defined(in[kUpBias]),
                         in[kDownWeight], if_defined(in[kDownBias]), if_defined(in[kResidual]), activation,
                         recompute)[0];
}

}  // namespace fusekit

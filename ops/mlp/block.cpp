// The forward keeps x and the pre-activations, and drops h. The backward's first product turns the pre-activations
// into their gradients, in their own memory where it may, and rebuilds h. The down projection's wgrad comes next, so
// that h is freed before the other gradients are allocated.
#include "mlp/block.h"

#include "common/donation.h"
#include "fusekit/ops.h"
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
  return {linear(h, in[kDownWeight], if_defined(in[kDownBias]), Activation::None, if_defined(in[kResidual])), z, up};
}

/// Which gradients a backward needs.
struct Wanted : std::array<bool, kTensors> {
  [[nodiscard]] bool first_weights() const { return at(kZWeight) || at(kUpWeight); }
  [[nodiscard]] bool dz() const { return at(kX) || first_weights() || at(kZBias) || at(kUpBias); }
  [[nodiscard]] bool z() const { return dz() || at(kDownWeight); }
};

/// From the gradients of z and up to those of x and the first projections.
void project_back(const BlockTensors& in, const at::Tensor& dz, const at::Tensor& dup, const Wanted& wanted,
                  variable_list& out) {
  if (!dup.defined()) {
    std::tie(out[kX], out[kZWeight], out[kZBias]) =
        linear_gradients(dz, in[kX], in[kZWeight], {wanted[kX], wanted[kZWeight], wanted[kZBias]});
    return;
  }
  if (wanted[kX]) out[kX] = mlp_gated_dgrad(dz, dup, in[kZWeight], in[kUpWeight]);
  if (wanted[kZWeight] && wanted[kUpWeight] && wanted[kZBias] == wanted[kUpBias]) {
    std::tie(out[kZWeight], out[kUpWeight], out[kZBias], out[kUpBias]) =
        mlp_gated_wgrad(dz, dup, in[kX], wanted[kZBias]);
    return;
  }
  std::tie(std::ignore, out[kZWeight], out[kZBias]) =
      linear_gradients(dz, in[kX], in[kZWeight], {false, wanted[kZWeight], wanted[kZBias]});
  std::tie(std::ignore, out[kUpWeight], out[kUpBias]) =
      linear_gradients(dup, in[kX], in[kUpWeight], {false, wanted[kUpWeight], wanted[kUpBias]});
}

struct MlpBlock : torch::autograd::Function<MlpBlock> {
  /// The pre-activations are outputs too, so that a second derivative through them is an error and not a silent zero.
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
    if (!dy.defined()) return out;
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
    at::Tensor h;
    if (wanted.z()) {
      const bool kept = z.defined();
      if (!kept) std::tie(std::ignore, z, up) = run_hidden(in, activation, {false, true});
      const auto is_free = [&](const at::Tensor& value) {
        return !value.defined() || (kept ? may_overwrite(context, value) : may_overwrite(value));
      };
      std::tie(z, up, h) = mlp_hidden_backward(dy, in[kDownWeight], z, if_defined(up), to_string(activation),
                                               {wanted.dz(), wanted[kDownWeight]}, is_free(z) && is_free(up));
    }
    std::tie(std::ignore, out[kDownWeight], out[kDownBias]) =
        linear_gradients(dy, h, in[kDownWeight], {false, wanted[kDownWeight], wanted[kDownBias]});
    h.reset();
    if (wanted.dz()) project_back(in, z, up, wanted, out);
    if (wanted[kResidual]) out[kResidual] = dy;
    return out;
  }
};

}  // namespace

at::Tensor mlp_block(const at::Tensor& x, const MlpParameters& p, Activation activation, bool recompute) {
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

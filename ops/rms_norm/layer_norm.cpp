// layer_norm and add_layer_norm: schemas, C++ entry points, autograd and autocast. The kernels are rms_norm's.
#include "common/register_op.h"
#include "fusekit/ops.h"
#include "rms_norm/autograd.h"
#include "rms_norm/plain.h"
#include "rms_norm/rms_norm_cpu.h"

namespace fusekit {
namespace {

struct LayerNorm : torch::autograd::Function<LayerNorm> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const OptionalTensor& weight,
                            const OptionalTensor& bias, double eps) {
    return std::get<0>(norm_forward(context, x, std::nullopt, NormParameters::layer(weight, bias), eps));
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    auto [dx, no_residual, dweight, dbias] = norm_backward(context, grads, /*centered=*/true);
    return {dx, dweight, dbias, {}};
  }
};

struct AddLayerNorm : torch::autograd::Function<AddLayerNorm> {
  static variable_list forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& residual,
                               const OptionalTensor& weight, const OptionalTensor& bias, double eps) {
    auto [y, sum] = norm_forward(context, x, residual, NormParameters::layer(weight, bias), eps);
    return {y, sum};
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    auto [dx, dresidual, dweight, dbias] = norm_backward(context, grads, /*centered=*/true);
    return {dx, dresidual, dweight, dbias, {}};
  }
};

TensorPair add_layer_norm_autocast(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight,
                                   const OptionalTensor& bias, double eps) {
  const BelowAutocast guard;
  const auto [cast_x, cast_residual] = autocast_summands(x, residual);
  const autocast::KeepFirst keep(cast_x);
  return add_layer_norm(cast_x, cast_residual, autocast::apply(keep, weight), autocast::apply(keep, bias), eps);
}

}  // namespace

at::Tensor layer_norm(const at::Tensor& x, const OptionalTensor& weight, const OptionalTensor& bias, double eps) {
  static const auto op = find_op<decltype(layer_norm)>("fusekit::layer_norm");
  return op.call(x, weight, bias, eps);
}

TensorPair add_layer_norm(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight,
                          const OptionalTensor& bias, double eps) {
  static const auto op = find_op<decltype(add_layer_norm)>("fusekit::add_layer_norm");
  return op.call(x, residual, weight, bias, eps);
}

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  const std::string shared = ", Tensor? weight, Tensor? bias, float eps=1e-5) -> ";
  register_op<layer_norm>(library, "layer_norm(Tensor x" + shared + "Tensor")
      .host<norm_host::layer_forward>()
      .autograd<LayerNorm, norm_plain::layer_forward>()
      .autocast<autocast::KeepFirst>();
  register_op<add_layer_norm>(library, "add_layer_norm(Tensor x, Tensor residual" + shared + "(Tensor, Tensor)")
      .host<norm_host::add_layer_forward>()
      .autograd<AddLayerNorm, norm_plain::add_layer_forward>()
      .autocast_kernel<add_layer_norm_autocast>();
}

}  // namespace fusekit

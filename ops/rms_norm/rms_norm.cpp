// rms_norm and its other forms: schemas, C++ entry points, autograd and autocast.
#include "common/register_op.h"
#include "fusekit/ops.h"
#include "rms_norm/autograd.h"
#include "rms_norm/plain.h"
#include "rms_norm/rms_norm_cpu.h"

namespace fusekit {
namespace {

struct RmsNorm : torch::autograd::Function<RmsNorm> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const OptionalTensor& weight, double eps,
                            double offset) {
    return std::get<0>(norm_forward(context, x, std::nullopt, NormParameters::rms(weight, offset), eps));
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    auto [dx, no_residual, dweight, no_bias] = norm_backward(context, grads, /*centered=*/false);
    return {dx, dweight, {}, {}};
  }
};

struct AddRmsNorm : torch::autograd::Function<AddRmsNorm> {
  static variable_list forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& residual,
                               const OptionalTensor& weight, double eps, double offset) {
    auto [y, sum] = norm_forward(context, x, residual, NormParameters::rms(weight, offset), eps);
    return {y, sum};
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    auto [dx, dresidual, dweight, no_bias] = norm_backward(context, grads, /*centered=*/false);
    return {dx, dresidual, dweight, {}, {}};
  }
};

TensorPair add_rms_norm_autocast(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight,
                                 double eps, double offset) {
  const BelowAutocast guard;
  const auto [cast_x, cast_residual] = autocast_summands(x, residual);
  return add_rms_norm(cast_x, cast_residual, autocast::apply(autocast::KeepFirst(cast_x), weight), eps, offset);
}

}  // namespace

at::Tensor rms_norm(const at::Tensor& x, const OptionalTensor& weight, double eps, double weight_offset) {
  static const auto op = find_op<decltype(rms_norm)>("fusekit::rms_norm");
  return op.call(x, weight, eps, weight_offset);
}

void rms_norm_out(const at::Tensor& out, const at::Tensor& x, const OptionalTensor& weight, double eps,
                  double weight_offset) {
  static const auto op = find_op<decltype(rms_norm_out)>("fusekit::rms_norm_out");
  op.call(out, x, weight, eps, weight_offset);
}

TensorPair add_rms_norm(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps,
                        double weight_offset) {
  static const auto op = find_op<decltype(add_rms_norm)>("fusekit::add_rms_norm");
  return op.call(x, residual, weight, eps, weight_offset);
}

void add_rms_norm_(const at::Tensor& x, const at::Tensor& residual, const OptionalTensor& weight, double eps,
                   double weight_offset) {
  static const auto op = find_op<decltype(add_rms_norm_)>("fusekit::add_rms_norm_");
  op.call(x, residual, weight, eps, weight_offset);
}

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  const std::string shared = ", Tensor? weight, float eps=1e-6, *, float weight_offset=0.0) -> ";
  register_op<rms_norm>(library, "rms_norm(Tensor x" + shared + "Tensor")
      .host<norm_host::forward>()
      .autograd<RmsNorm, norm_plain::forward>()
      .autocast<autocast::KeepFirst>();
  register_op<add_rms_norm>(library, "add_rms_norm(Tensor x, Tensor residual" + shared + "(Tensor, Tensor)")
      .host<norm_host::add_forward>()
      .autograd<AddRmsNorm, norm_plain::add_forward>()
      .autocast_kernel<add_rms_norm_autocast>();
  // in_place.cpp has the other kernels of the two ops that write in place.
  register_op<rms_norm_out>(library, "rms_norm_out(Tensor(a!) out, Tensor x" + shared + "()")
      .host<norm_host::forward_out>();
  register_op<add_rms_norm_>(library, "add_rms_norm_(Tensor(a!) x, Tensor(b!) residual" + shared + "()")
      .host<norm_host::add_forward_in_place>();
}

}  // namespace fusekit

#include "rwkv7/padding.h"

#include <ATen/ops/constant_pad_nd.h>

#include "common/record_path.h"

namespace fusekit::rwkv7 {
namespace {

/// Copies of the arguments with larger heads.
class Padded {
 public:
  Padded(const Arguments& given, int64_t size)
      : heads_(given[kR].size(2)), given_size_(given[kR].size(3)), padding_(size - given_size_) {
    record_path("padded_heads");
    for (const at::Tensor& input : given.inputs) inputs_.push_back(vectors(by_heads(input)));
  }

  /// The result refers to the copies.
  [[nodiscard]] Arguments arguments(const Arguments& given) const {
    Arguments padded(inputs_, states(given.state), given.cu_seqlens, given.eps);
    padded.padding = padding_;
    return padded;
  }

  [[nodiscard]] at::Tensor vectors(const at::Tensor& tensor) const {
    return at::constant_pad_nd(tensor, {0, padding_}).contiguous();
  }

  [[nodiscard]] at::Tensor states(const at::Tensor& tensor) const {
    return tensor.defined() ? at::constant_pad_nd(tensor, {0, padding_, 0, padding_}) : tensor;
  }

  /// Copies all but the padding of `result` into `target`, unless `target` is undefined.
  void cut(const at::Tensor& result, const at::Tensor& target) const {
    if (!target.defined()) return;
    const at::Tensor shaped = by_heads(target);
    shaped.copy_(result.as_strided(shaped.sizes(), result.strides()));
  }

 private:
  /// A parameter may be flat.
  [[nodiscard]] at::Tensor by_heads(const at::Tensor& tensor) const {
    return tensor.dim() == 1 ? tensor.unflatten(0, {heads_, given_size_}) : tensor;
  }

  int64_t heads_, given_size_, padding_;
  std::vector<at::Tensor> inputs_;
};

}  // namespace

void padded_forward(const Path& path, int64_t size, const Arguments& arguments, const Outputs& outputs) {
  const Padded padded(arguments, size);
  const Arguments inner = padded.arguments(arguments);
  Outputs results(inner, /*for_backward=*/false);
  results.saved = outputs.saved;
  path.forward(inner, results);
  padded.cut(results.y, outputs.y);
  padded.cut(results.state, outputs.state);
}

void padded_backward(const Path& path, int64_t size, const Arguments& arguments, const Upstream& upstream,
                     const Gradients& gradients) {
  const Padded padded(arguments, size);
  const Arguments inner = padded.arguments(arguments);
  Gradients results(inner, {});
  for (std::size_t i = 0; i < results.inputs.size(); ++i) {
    if (gradients.inputs[i].defined()) results.inputs[i] = contiguous_empty_like(inner.inputs[i]);
  }
  if (gradients.state.defined()) results.state = contiguous_empty_like(inner.state);
  path.backward(inner, {padded.vectors(upstream.dy), padded.states(upstream.dstate), upstream.saved}, results);
  for (std::size_t i = 0; i < results.inputs.size(); ++i) padded.cut(results.inputs[i], gradients.inputs[i]);
  padded.cut(results.state, gradients.state);
}

}  // namespace fusekit::rwkv7

// A small residual sequence model, written once over a kit of layers: fusekit's, or plain LibTorch's.
#pragma once

#include <fusekit.h>
#include <torch/nn/modules/linear.h>

#include <cmath>
#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

namespace example {

using fusekit::Activation;
using torch::Tensor;

struct FusedKit {
  using Linear = fusekit::LinearImpl;
  using RMSNorm = fusekit::RMSNormImpl;

  static Tensor k_update(const Tensor& k, const Tensor& a, const Tensor& ka) { return fusekit::k_update(k, a, ka); }
  static Tensor running_sum(const Tensor& x, double scale) { return fusekit::cumsum(x, 1, {.scale = scale}); }
  static Tensor matmul_add(const Tensor& a, const Tensor& b, const Tensor& c) { return fusekit::matmul(a, b, c); }
};

/// The best that LibTorch's own ops offer for each step.
struct PlainKit {
  class Linear : public torch::nn::LinearImpl {
   public:
    Linear(std::int64_t in, std::int64_t out, Activation activation = Activation::None)
        : LinearImpl(in, out), gelu_(activation == Activation::Gelu) {}
    // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): LibTorch's forward methods are not virtual
    Tensor forward(const Tensor& x) { return gelu_ ? torch::gelu(LinearImpl::forward(x)) : LinearImpl::forward(x); }

   private:
    bool gelu_;
  };

  class RMSNorm : public torch::nn::Module {
   public:
    explicit RMSNorm(std::int64_t width) : weight_(register_parameter("weight", torch::ones({width}))) {}
    Tensor forward(const Tensor& x) { return torch::rms_norm(x, weight_.sizes(), weight_, fusekit::kDefaultEps); }
    std::tuple<Tensor, Tensor> forward_with_residual(const Tensor& x, const Tensor& residual) {
      const Tensor sum = x + residual;
      return {forward(sum), sum};
    }

   private:
    Tensor weight_;
  };

  static Tensor k_update(const Tensor& k, const Tensor& a, const Tensor& ka) { return k.addcmul(k * (a - 1), ka); }
  // In half precision, ATen's running sum would also accumulate in half precision.
  static Tensor running_sum(const Tensor& x, double scale) { return x.cumsum(1, torch::kFloat).to(x.dtype()) * scale; }
  static Tensor matmul_add(const Tensor& a, const Tensor& b, const Tensor& c) { return torch::addmm(c, a, b); }
};

/// A module that makes and registers its children in one step.
class Parent : public torch::nn::Module {
 protected:
  template <typename Child, typename... Arguments>
  std::shared_ptr<Child> child(const std::string& name, Arguments... arguments) {
    return register_module(name, std::make_shared<Child>(arguments...));
  }
};

/// Mixes positions by a gated running sum, then channels by a two-layer perceptron.
template <typename Kit>
class Block : public Parent {
 public:
  explicit Block(std::int64_t width)
      : mix_norm_(child<RMSNorm>("mix_norm", width)),
        key_(child<Linear>("key", width, width)),
        gate_(child<Linear>("gate", width, width)),
        gate_weight_(register_parameter("gate_weight", torch::full({width}, 0.5))),
        projection_(register_parameter("projection", torch::randn({width, width}) / std::sqrt(width))),
        mlp_norm_(child<RMSNorm>("mlp_norm", width)),
        up_(child<Linear>("up", width, 4 * width, Activation::Gelu)),
        down_(child<Linear>("down", 4 * width, width)) {}

  /// The stream is `update + residual`, both `[batch, time, width]`. The next norm does the addition.
  std::tuple<Tensor, Tensor> forward(const Tensor& update, const Tensor& residual) {
    const auto [x, stream] = mix_norm_->forward_with_residual(update, residual);
    const Tensor keys = Kit::k_update(key_->forward(x), gate_->forward(x).sigmoid(), gate_weight_);
    const Tensor history = Kit::running_sum(keys, 1.0 / static_cast<double>(x.size(1)));
    const Tensor mixed = Kit::matmul_add(history.flatten(0, 1), projection_, stream.flatten(0, 1)).view_as(x);
    return {down_->forward(up_->forward(mlp_norm_->forward(mixed))), mixed};
  }

 private:
  using Linear = typename Kit::Linear;
  using RMSNorm = typename Kit::RMSNorm;

  std::shared_ptr<RMSNorm> mix_norm_;
  std::shared_ptr<Linear> key_;
  std::shared_ptr<Linear> gate_;
  Tensor gate_weight_;
  Tensor projection_;
  std::shared_ptr<RMSNorm> mlp_norm_;
  std::shared_ptr<Linear> up_;
  std::shared_ptr<Linear> down_;
};

/// Maps `[batch, time, features]` to the same shape.
template <typename Kit>
class Model : public Parent {
 public:
  Model(std::int64_t features, std::int64_t width, int depth)
      : embed_(child<typename Kit::Linear>("embed", features, width)),
        norm_(child<typename Kit::RMSNorm>("norm", width)),
        head_(child<typename Kit::Linear>("head", width, features)) {
    for (int i = 0; i < depth; ++i) blocks_.push_back(child<Block<Kit>>("block" + std::to_string(i), width));
  }

  Tensor forward(const Tensor& x) {
    Tensor update = embed_->forward(x);
    Tensor residual = torch::zeros_like(update);
    for (const auto& block : blocks_) std::tie(update, residual) = block->forward(update, residual);
    return head_->forward(std::get<0>(norm_->forward_with_residual(update, residual)));
  }

 private:
  std::shared_ptr<typename Kit::Linear> embed_;
  std::shared_ptr<typename Kit::RMSNorm> norm_;
  std::shared_ptr<typename Kit::Linear> head_;
  std::vector<std::shared_ptr<Block<Kit>>> blocks_;
};

}  // namespace example

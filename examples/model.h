// A Llama-style language model over bytes, written once over a kit of layers (kits.h).
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "kits.h"

namespace example {

inline constexpr std::int64_t kVocabulary = 256;

struct ModelSize {
  std::int64_t width, hidden, heads;
  int depth;

  [[nodiscard]] std::int64_t head_size() const { return width / heads; }
};

/// A module that makes and registers its children in one step.
class Parent : public torch::nn::Module {
 protected:
  template <typename Child, typename... Arguments>
  std::shared_ptr<Child> child(const std::string& name, Arguments... arguments) {
    return register_module(name, std::make_shared<Child>(arguments...));
  }

  static torch::nn::LinearOptions without_bias(std::int64_t in, std::int64_t out) {
    return torch::nn::LinearOptions(in, out).bias(false);
  }
};

template <typename Kit>
class Block : public Parent {
 public:
  explicit Block(const ModelSize& size)
      : size_(size),
        attention_norm_(child<RMSNorm>("attention_norm", size.width)),
        q_(child<Linear>("q_proj", without_bias(size.width, size.width))),
        k_(child<Linear>("k_proj", without_bias(size.width, size.width))),
        v_(child<Linear>("v_proj", without_bias(size.width, size.width))),
        out_(child<Linear>("o_proj", without_bias(size.width, size.width))),
        mlp_norm_(child<RMSNorm>("mlp_norm", size.width)),
        mlp_(child<typename Kit::SwiGLU>("mlp", size.width, size.hidden)) {}

  /// The residual stream is `update + residual`, both `[batch, time, width]`. The next norm does the addition.
  std::tuple<Tensor, Tensor> forward(const Tensor& update, const Tensor& residual, const Tensor& cos,
                                     const Tensor& sin) {
    const auto [x, stream] = attention_norm_->forward_with_residual(update, residual);
    const auto [y, next_stream] = mlp_norm_->forward_with_residual(attend(x, cos, sin), stream);
    return {mlp_->forward(y), next_stream};
  }

 private:
  using Linear = typename Kit::Linear;
  using RMSNorm = typename Kit::RMSNorm;

  Tensor attend(const Tensor& x, const Tensor& cos, const Tensor& sin) {
    const auto heads = [&](Linear& projection) { return projection.forward(x).unflatten(-1, {size_.heads, -1}); };
    const auto [q, k] = Kit::rope(heads(*q_), heads(*k_), cos, sin);
    const Tensor mixed = torch::scaled_dot_product_attention(q.transpose(1, 2), k.transpose(1, 2),
                                                             heads(*v_).transpose(1, 2), {}, 0.0, /*is_causal=*/true);
    return out_->forward(mixed.transpose(1, 2).flatten(2));
  }

  ModelSize size_;
  std::shared_ptr<RMSNorm> attention_norm_;
  std::shared_ptr<Linear> q_, k_, v_, out_;
  std::shared_ptr<RMSNorm> mlp_norm_;
  std::shared_ptr<typename Kit::SwiGLU> mlp_;
};

template <typename Kit>
class Model : public Parent {
 public:
  /// `context` is the length of the sequences.
  Model(const ModelSize& size, std::int64_t context)
      : embedding_(register_parameter("embedding", torch::randn({kVocabulary, size.width}))),
        head_(register_parameter("head", torch::randn({kVocabulary, size.width}) / size.width)),
        norm_(child<typename Kit::RMSNorm>("norm", size.width)) {
    for (int i = 0; i < size.depth; ++i) blocks_.push_back(child<Block<Kit>>("block" + std::to_string(i), size));
    constexpr double kRopeBase = 10000;
    const Tensor frequencies = torch::pow(kRopeBase, -torch::arange(0, size.head_size(), 2) / size.head_size());
    const Tensor angles = torch::outer(torch::arange(context), frequencies);
    cos_ = register_buffer("cos", angles.cos());
    sin_ = register_buffer("sin", angles.sin());
  }

  /// The mean loss of predicting `next` from `bytes`, both `[batch, context]`. The residual stream is fp32, and what
  /// the layers add to it has `dtype`.
  Tensor loss(const Tensor& bytes, const Tensor& next, torch::Dtype dtype) {
    Tensor residual = torch::embedding(embedding_, bytes);
    Tensor update = torch::zeros_like(residual, dtype);
    for (const auto& block : blocks_) std::tie(update, residual) = block->forward(update, residual, cos_, sin_);
    return Kit::loss(std::get<0>(norm_->forward_with_residual(update, residual)), head_, next);
  }

 private:
  Tensor embedding_, head_, cos_, sin_;
  std::shared_ptr<typename Kit::RMSNorm> norm_;
  std::vector<std::shared_ptr<Block<Kit>>> blocks_;
};

}  // namespace example

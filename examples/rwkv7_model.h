// An RWKV-7 language model over bytes, written once over a kit of layers (rwkv7_kits.h).
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "model.h"
#include "rwkv7_kits.h"

namespace example {

template <typename Kit>
class Rwkv7Block : public Parent {
 public:
  Rwkv7Block(const ModelSize& size, int layer)
      : time_norm_(child<LayerNorm>("ln1", size.width)),
        channel_norm_(child<LayerNorm>("ln2", size.width)),
        time_mix_(child<typename Layers::TimeMix>(
            "att", fusekit::Rwkv7TimeMixOptions(size.width, layer, size.depth).head_size(size.head_size()))),
        mix_(register_parameter("ffn_mix", torch::linspace(1, 0, size.width))),
        up_(register_parameter("ffn_key", (torch::rand({size.hidden, size.width}) - 0.5) / std::sqrt(size.width))),
        down_(register_parameter("ffn_value", torch::zeros({size.width, size.hidden}))) {}

  /// The residual stream is `update + residual`, as in the Llama block. Layer 0 sets `first_value` for the others.
  std::tuple<Tensor, Tensor> forward(const Tensor& update, const Tensor& residual, Tensor& first_value) {
    const auto [x, stream] = time_norm_->forward_with_residual(update, residual);
    Tensor mixed;
    std::tie(mixed, first_value) = time_mix_->forward(x, first_value);
    const auto [y, next_stream] = channel_norm_->forward_with_residual(mixed, stream);
    return {Layers::channel_mix(y, mix_, up_, down_), next_stream};
  }

 private:
  using Layers = Rwkv7Layers<Kit>;
  using LayerNorm = typename Layers::LayerNorm;

  std::shared_ptr<LayerNorm> time_norm_, channel_norm_;
  std::shared_ptr<typename Layers::TimeMix> time_mix_;
  Tensor mix_, up_, down_;
};

template <typename Kit>
class Rwkv7Model : public Parent {
 public:
  Rwkv7Model(const ModelSize& size, std::int64_t /*context*/)
      : embedding_(register_parameter("embedding", torch::randn({kVocabulary, size.width}))),
        head_(register_parameter("head", torch::randn({kVocabulary, size.width}) / size.width)),
        norm_(child<typename Rwkv7Layers<Kit>::LayerNorm>("ln_out", size.width)) {
    for (int i = 0; i < size.depth; ++i)
      blocks_.push_back(child<Rwkv7Block<Kit>>("block" + std::to_string(i), size, i));
  }

  /// As `Model::loss`.
  Tensor loss(const Tensor& bytes, const Tensor& next, torch::Dtype dtype) {
    Tensor residual = torch::embedding(embedding_, bytes);
    Tensor update = torch::zeros_like(residual, dtype);
    Tensor first_value;
    for (const auto& block : blocks_) std::tie(update, residual) = block->forward(update, residual, first_value);
    return Kit::loss(std::get<0>(norm_->forward_with_residual(update, residual)), head_, next);
  }

 private:
  Tensor embedding_, head_;
  std::shared_ptr<typename Rwkv7Layers<Kit>::LayerNorm> norm_;
  std::vector<std::shared_ptr<Rwkv7Block<Kit>>> blocks_;
};

}  // namespace example

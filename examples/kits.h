// The layers that the model is written over: fusekit's, or plain LibTorch's with the same parameters.
#pragma once

#include <fusekit.h>
#include <torch/nn/modules/linear.h>

#include <cstdint>
#include <tuple>

namespace example {

using torch::Tensor;

struct FusedKit {
  static constexpr const char* kName = "fusekit";
  using Linear = fusekit::LinearImpl;
  using RMSNorm = fusekit::RMSNormImpl;

  struct SwiGLU : fusekit::MLPImpl {
    SwiGLU(std::int64_t width, std::int64_t hidden)
        : MLPImpl(fusekit::MLPOptions(width, hidden, fusekit::Activation::Silu).gated(true)) {}
  };

  static std::tuple<Tensor, Tensor> rope(const Tensor& q, const Tensor& k, const Tensor& cos, const Tensor& sin) {
    return fusekit::rope(q, k, cos, sin);
  }

  static Tensor loss(const Tensor& x, const Tensor& weight, const Tensor& target) {
    return fusekit::linear_cross_entropy(x, weight, target);
  }
};

struct PlainKit {
  static constexpr const char* kName = "LibTorch";
  using Linear = torch::nn::LinearImpl;

  class RMSNorm : public torch::nn::Module {
   public:
    explicit RMSNorm(std::int64_t width) : weight_(register_parameter("weight", torch::ones({width}))) {}

    std::tuple<Tensor, Tensor> forward_with_residual(const Tensor& x, const Tensor& residual) {
      const Tensor sum = x + residual;
      return {torch::rms_norm(sum, weight_.sizes(), weight_, fusekit::kDefaultEps).to(x.dtype()), sum};
    }

   private:
    Tensor weight_;
  };

  class SwiGLU : public torch::nn::Module {
   public:
    SwiGLU(std::int64_t width, std::int64_t hidden)
        : gate_(projection("gate_proj", width, hidden)),
          up_(projection("up_proj", width, hidden)),
          down_(projection("down_proj", hidden, width)) {}

    Tensor forward(const Tensor& x) { return down_(torch::silu(gate_(x)) * up_(x)); }

   private:
    torch::nn::Linear projection(const char* name, std::int64_t in, std::int64_t out) {
      return register_module(name, torch::nn::Linear(torch::nn::LinearOptions(in, out).bias(false)));
    }

    torch::nn::Linear gate_, up_, down_;
  };

  static std::tuple<Tensor, Tensor> rope(const Tensor& q, const Tensor& k, const Tensor& cos, const Tensor& sin) {
    const auto turn = [c = cos.unsqueeze(1).to(q.dtype()), s = sin.unsqueeze(1).to(q.dtype())](const Tensor& heads) {
      const auto halves = heads.chunk(2, -1);
      return torch::cat({halves[0] * c - halves[1] * s, halves[1] * c + halves[0] * s}, -1);
    };
    return {turn(q), turn(k)};
  }

  static Tensor loss(const Tensor& x, const Tensor& weight, const Tensor& target) {
    return torch::cross_entropy_loss(torch::linear(x, weight).flatten(0, 1).to(torch::kFloat), target.flatten());
  }
};

}  // namespace example

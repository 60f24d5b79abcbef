// A transformer block as most people train one: fp32 parameters and residual stream, under bf16 autocast.
#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>
#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>

#include <atomic>

#include "fusekit/ops.h"
#include "harness/engine_cuda.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

constexpr std::int64_t kTokens = 1024;
constexpr std::int64_t kWidth = 128;
constexpr std::int64_t kHidden = 256;
constexpr std::int64_t kHeadSize = 64;

/// Counts ATen's casts and copies of activations, which here are larger than any parameter.
class ActivationCopies {
 public:
  ActivationCopies() : handle_(at::addThreadLocalCallback(at::RecordFunctionCallback(observe).needsInputs(true))) {
    count = 0;
  }
  ActivationCopies(const ActivationCopies&) = delete;
  ActivationCopies& operator=(const ActivationCopies&) = delete;
  ~ActivationCopies() { at::removeCallback(handle_); }

  static inline std::atomic<int> count = 0;

 private:
  static std::unique_ptr<at::ObserverContext> observe(const at::RecordFunction& call) {
    const bool copies = std::string_view(call.name()) == "aten::copy_";
    if (copies && call.inputs()[0].toTensor().numel() >= kTokens * kWidth) ++count;
    return nullptr;
  }

  at::CallbackHandle handle_;
};

class MixedPrecision : public DeviceTest {
 protected:
  at::Tensor leaf(at::IntArrayRef shape, at::ScalarType dtype = at::kFloat) {
    return leaves_.emplace_back(at::randn(shape, on_device(dtype)).div_(8).requires_grad_());
  }

  /// A product of q and k stands in for attention, which is LibTorch's.
  at::Tensor loss_of_a_block(bool centered) {
    const auto norm = [&](const at::Tensor& x, const at::Tensor& stream) {
      return centered ? add_layer_norm(x, stream, leaf({kWidth}), leaf({kWidth}))
                      : add_rms_norm(x, stream, leaf({kWidth}));
    };
    const auto project = [&](const at::Tensor& x) {
      return fusekit::linear(x, leaf({kWidth, kWidth}), leaf({kWidth}));
    };
    const auto heads = [&](const at::Tensor& x) { return project(x).unflatten(-1, {-1, kHeadSize}); };
    const at::Tensor angles = at::rand({kTokens, kHeadSize / 2}, on_device(at::kFloat));

    const auto [x, stream] = norm(leaf({1, kTokens, kWidth}, at::kBFloat16), leaf({1, kTokens, kWidth}));
    const auto [q, k] =
        rope(heads(x), heads(x), angles.cos(), angles.sin(), false, leaf({kHeadSize}), leaf({kHeadSize}));
    const auto [y, next_stream] = norm(project((q * k).flatten(2)), stream);
    EXPECT_EQ(y.scalar_type(), at::kBFloat16);
    EXPECT_EQ(next_stream.scalar_type(), at::kFloat);
    const std::optional<at::Tensor> gate = centered ? std::nullopt : std::optional(leaf({kHidden, kWidth}));
    const at::Tensor update = mlp(y, leaf({kHidden, kWidth}), leaf({kWidth, kHidden}), Activation::Silu, gate);
    return linear_cross_entropy(std::get<0>(norm(update, next_stream)), leaf({kHidden, kWidth}),
                                at::randint(kHidden, {1, kTokens}, on_device(at::kLong)));
  }

  std::vector<at::Tensor> leaves_;
};

TEST_P(MixedPrecision, ABlockCastsNoActivation) {
  if (!engine_expected()) GTEST_SKIP() << "this GPU or build has only the fallback";
  for (const bool centered : {false, true}) {
    leaves_.clear();
    const ActivationCopies copies;
    at::Tensor loss;
    {
      const auto restore = c10::make_scope_exit([dtype = at::autocast::get_autocast_dtype(at::kCUDA)] {
        at::autocast::set_autocast_enabled(at::kCUDA, false);
        at::autocast::set_autocast_dtype(at::kCUDA, dtype);
        at::autocast::clear_cache();
      });
      at::autocast::set_autocast_dtype(at::kCUDA, at::kBFloat16);
      at::autocast::set_autocast_enabled(at::kCUDA, true);
      loss = loss_of_a_block(centered);
    }
    const std::vector<at::Tensor> gradients = torch::autograd::grad({loss}, leaves_);
    EXPECT_EQ(ActivationCopies::count, 0) << centered;
    for (const at::Tensor& gradient : gradients) EXPECT_TRUE(gradient.isfinite().all().item<bool>());

    // The count does see a cast, also on the backward's thread.
    const at::Tensor activation = leaf({kTokens, kWidth});
    const at::Tensor cast = activation.to(at::kBFloat16);
    torch::autograd::grad({cast}, {activation}, {at::ones_like(cast)});
    EXPECT_EQ(ActivationCopies::count, 2);
  }
}

FUSEKIT_TEST_DEVICES(MixedPrecision, "cuda");

}  // namespace
}  // namespace fusekit::test

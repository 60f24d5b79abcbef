// linear and matmul on inputs with known answers, on every path that can run them.
#include <ATen/ATen.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <cmath>

#include "fusekit/kernel_paths.h"
#include "fusekit/ops.h"
#include "harness/check.h"
#include "harness/compare.h"
#include "harness/op.h"
#include "specs/products.h"

namespace fusekit::test {
namespace {

class Products : public DeviceTest {
 protected:
  /// Runs `test` with widths that TMA can and cannot address, on the engine and on the fallback.
  static void on_every_path(const std::function<void(std::int64_t width)>& test) {
    for (const char* kernel : {"auto", "fallback"}) {
      const ForceGemmKernel forced(kernel);
      for (const std::int64_t width : {16, 19}) {
        SCOPED_TRACE(c10::str(kernel, ", width ", width));
        test(width);
      }
    }
  }

  /// The activation of `z`, which enters as a bias so that the product cannot change it.
  static at::Tensor through_linear(const at::Tensor& z, Activation activation) {
    const std::int64_t width = z.size(0);
    return linear(z.new_zeros({1, width}), z.new_ones({width, width}), z, activation)[0];
  }
};

TEST_P(Products, NanPassesThroughRelu) {
  on_every_path([](std::int64_t width) {
    const at::Tensor ones = at::ones({width, width}, on_device(at::kHalf));
    const at::Tensor a = ones.clone();
    a[0][0].fill_(NAN);
    const at::Tensor y = matmul(a, ones, std::nullopt, Activation::Relu);
    EXPECT_TRUE(near(y[0], NAN));
    EXPECT_TRUE(near(y.slice(0, 1), static_cast<double>(width)));
  });
}

TEST_P(Products, TheTwoGelusAreToldApart) {
  on_every_path([](std::int64_t width) {
    for (const at::ScalarType dtype : dtypes_on(device())) {
      const at::Tensor z = at::full({width}, -3, on_device(dtype));
      const double tolerance = 1e-6 + 0.004 * unit_roundoff(dtype);
      EXPECT_TRUE(near(through_linear(z, Activation::Gelu), -0.004050, tolerance)) << dtype;
      EXPECT_TRUE(near(through_linear(z, Activation::GeluTanh), -0.003637, tolerance)) << dtype;
    }
  });
}

TEST_P(Products, KinksAndFarTailsHavePyTorchsValuesAndGradients) {
  on_every_path([](std::int64_t width) {
    const at::Tensor points = at::tensor({0.0, -0.0, 2.0, -2.0, 0x1p-7, -0x1p-7, 12.0, -12.0, 100.0, -100.0}).repeat(2);
    for (std::size_t turn = 0; turn < kActivationNames.size(); ++turn) {
      const Activation activation = nth_activation(turn);
      const at::Tensor exact = points.slice(0, 0, width).clone().requires_grad_();
      const at::Tensor z = exact.detach().to(on_device(at::kHalf)).requires_grad_();
      const at::Tensor want = activate(exact, activation);
      const at::Tensor got = through_linear(z, activation);
      want.sum().backward();
      got.sum().backward();
      const at::Tensor slack = (exact.detach().abs() + 1) * arithmetic_error(at::kHalf, 1);
      EXPECT_TRUE(within(got, want.detach(), {.absolute = slack})) << to_string(activation);
      EXPECT_TRUE(within(z.grad(), exact.grad(), {.absolute = slack + exact.grad().abs() * unit_roundoff(at::kHalf)}))
          << "the gradient of " << to_string(activation);
    }
  });
}

TEST_P(Products, EveryActivationKeepsNan) {
  on_every_path([](std::int64_t width) {
    for (std::size_t turn = 0; turn < kActivationNames.size(); ++turn) {
      const at::Tensor z = at::full({width}, NAN, on_device(at::kBFloat16));
      EXPECT_TRUE(near(through_linear(z, nth_activation(turn)), NAN)) << to_string(nth_activation(turn));
    }
  });
}

TEST_P(Products, SumIsRoundedOnlyAfterTheAddend) {
  on_every_path([](std::int64_t width) {
    // The product alone overflows fp16.
    const at::Tensor a = at::full({width, width}, 64, on_device(at::kHalf));
    const at::Tensor y = matmul(a, a, at::full({width}, -32768, a.options()));
    EXPECT_TRUE(near(y, static_cast<double>(4096 * width - 32768)));
  });
}

TEST_P(Products, Fp32IsExactWithTheTf32SwitchOff) {
  on_every_path([](std::int64_t width) {
    const at::Tensor a = at::full({width, width}, 1 + 0x1p-12, on_device(at::kFloat));
    EXPECT_TRUE(near(matmul(a, at::ones_like(a), std::nullopt), static_cast<double>(width) * (1 + 0x1p-12)));
  });
}

TEST_P(Products, LinearTakesInputsOfAnyRank) {
  Cases cases;
  for (const Shape& leading : {Shape{}, Shape{2, 3, 5}, Shape{2, 1, 3, 1, 2}}) {
    Case c = linear_case({c10::multiply_integers(leading), 40, 24, Shape{24}, Activation::Silu}, at::kHalf);
    for (Operand* operand : {&c.inputs.front(), &c.outputs.front()}) {
      operand->sizes.erase(operand->sizes.begin());
      operand->sizes.insert(operand->sizes.begin(), leading.begin(), leading.end());
    }
    cases.push_back(c);
  }
  check_all(cases, device());
}

TEST_P(Products, UnknownActivationIsRefused) {
  const at::Tensor a = at::ones({8, 8}, on_device(at::kHalf));
  for (const std::string name : {"linear", "matmul"}) {
    const auto op = c10::Dispatcher::singleton().findSchemaOrThrow(("fusekit::" + name).c_str(), "");
    std::vector<c10::IValue> arguments = {a, a, std::nullopt, "swish"};
    EXPECT_TRUE(refuses([&] { op.callBoxed(arguments); }, {name, "activation", "swish", "silu"}));
  }
}

FUSEKIT_TEST_DEVICES(Products, "cpu", "cuda");

}  // namespace
}  // namespace fusekit::test

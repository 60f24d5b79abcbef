// linear and matmul on inputs with known answers, on every path that can run them.
#include <ATen/ATen.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <cmath>

#include "activation/formula.h"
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

// Rounding z alone moves the normal distribution's tail by z^2 ulps, so the bound grows with z^2.
TEST_P(Products, GeluInFp32KeepsTheDigitsOfItsTail) {
  if (!device().is_cuda()) GTEST_SKIP() << "the CPU path has ATen's GELU";
  const at::Tensor z = at::linspace(-6, 6, 100'000, on_device(at::kFloat));
  const at::Tensor wide = z.to(at::kDouble);
  const at::Tensor want = wide * (wide * -std::sqrt(0.5)).erfc() / 2;
  const at::Tensor got = linear(z.new_zeros({1, 8}), z.new_ones({z.size(0), 8}), z, Activation::Gelu)[0];
  EXPECT_LT(((got / want - 1).abs() / (1 + wide.square())).max().item<double>(), 8 * unit_roundoff(at::kFloat));

  const at::Tensor far = at::logspace(1.2, 38, 1000, 10, on_device(at::kFloat));
  EXPECT_TRUE(through_linear(far, Activation::Gelu).equal(far));
  EXPECT_TRUE(near(through_linear(-far, Activation::Gelu), 0));
}

// The CPU path and the reference share one formula, so only known values can show a fault in that formula.
TEST_P(Products, EveryActivationHasItsKnownValues) {
  // At -1 and 3, in the order of the enum.
  constexpr std::array<std::array<double, 2>, kActivationNames.size()> kKnown = {{{-1, 3},
                                                                                  {0, 3},
                                                                                  {-0.01, 3},
                                                                                  {-0.1586553, 2.9959503},
                                                                                  {-0.1588080, 2.9963626},
                                                                                  {0, 9},
                                                                                  {-0.4472, 7.6024},
                                                                                  {0.125, 3},
                                                                                  {-0.2689414, 2.8577224}}};
  const at::Tensor z = at::tensor({-1.0, 3.0}).repeat(8).to(on_device(at::kFloat));
  for (std::size_t turn = 0; turn < kKnown.size(); ++turn) {
    const at::Tensor want = at::tensor({kKnown[turn][0], kKnown[turn][1]}).repeat(8);
    EXPECT_TRUE(near(through_linear(z, nth_activation(turn)), want, 1e-5)) << to_string(nth_activation(turn));
  }
}

TEST_P(Products, KinksAndFarTailsHavePyTorchsValuesAndGradients) {
  on_every_path([](std::int64_t width) {
    const at::Tensor points = at::tensor({0.0, -0.0, 2.0, -2.0, 0x1p-7, -0x1p-7, 12.0, -12.0, 100.0, -100.0}).repeat(2);
    for (std::size_t turn = 0; turn < kActivationNames.size(); ++turn) {
      const Activation activation = nth_activation(turn);
      const at::Tensor exact = points.slice(0, 0, width).clone().requires_grad_();
      const at::Tensor z = exact.detach().to(on_device(at::kHalf)).requires_grad_();
      const at::Tensor want = formula::activate(exact, activation);
      const at::Tensor got = through_linear(z, activation);
      want.sum().backward();
      got.sum().backward();
      const at::Tensor slack = (exact.detach().abs() + 1) * arithmetic_error(at::kHalf, 1);
      EXPECT_TRUE(within(got, want.detach(), slack)) << to_string(activation);
      EXPECT_TRUE(within(z.grad(), exact.grad(), slack + exact.grad().abs() * unit_roundoff(at::kHalf)))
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

TEST_P(Products, AResidualIsAddedBeforeTheOneRounding) {
  on_every_path([](std::int64_t width) {
    // The product with its bias overflows fp16.
    const at::Tensor x = at::full({width, width}, 64, on_device(at::kHalf));
    const at::Tensor bias = at::full({width}, 1024, x.options());
    const at::Tensor residual = at::full_like(x, -32768).requires_grad_();
    const at::Tensor y = linear(x, x, bias, Activation::None, residual);
    EXPECT_TRUE(near(y, static_cast<double>(4096 * width + 1024 - 32768)));
    y.backward(x);
    EXPECT_TRUE(same_bits(residual.grad(), x));
  });
}

TEST_P(Products, AResidualComesAfterTheActivation) {
  const at::Tensor x = at::ones({3, 8, 8}, on_device(at::kHalf));
  EXPECT_TRUE(near(linear(x, -x[0], std::nullopt, Activation::Relu, -x), -1));
}

TEST_P(Products, AnFp32ResidualStreamIsNotNarrowed) {
  const at::Tensor x = at::full({8, 8}, 0x1p-7, on_device(at::kBFloat16));
  const at::Tensor y = linear(x, x, std::nullopt, Activation::None, at::ones({8, 8}, on_device(at::kFloat)));
  EXPECT_EQ(y.scalar_type(), at::kFloat);
  EXPECT_TRUE(near(y, 1 + 0x1p-11));
}

TEST_P(Products, AWrongShapeNamesOnlyWhatMustMatch) {
  const at::Tensor x = at::ones({4, 64}, on_device(at::kHalf));
  const at::Tensor weight = at::ones({192, 64}, x.options());
  EXPECT_TRUE(refuses([&] { fusekit::linear(x, weight.t()); }, {"weight's last dimension", "64", "[64, 192]"}));
  EXPECT_TRUE(
      refuses([&] { linear(x, weight, std::nullopt, Activation::None, x); }, {"residual", "[4, 192]", "[4, 64]"}));
}

TEST_P(Products, SumsStayInFp32WhenLibTorchAllowsFp16Sums) {
  at::globalContext().setAllowFP16AccumulationCuBLAS(true);
  const auto restore = c10::make_scope_exit([] { at::globalContext().setAllowFP16AccumulationCuBLAS(false); });
  on_every_path([](std::int64_t width) {
    const at::Tensor ones = at::ones({width, 4096}, on_device(at::kHalf));
    EXPECT_TRUE(near(fusekit::linear(ones, ones), 4096));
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
      operand->shape.erase(operand->shape.begin());
      operand->shape.insert(operand->shape.begin(), leading.begin(), leading.end());
    }
    cases.push_back(c);
  }
  check_all(cases, device());
}

// Eager mode frees the incoming gradient and the saved activation before the operands' gradients exist. Keeping either
// tensor would raise our peak memory above eager mode's.
TEST_P(Products, ActivationsTensorsAreFreedBeforeTheOperandsGradients) {
  static std::vector<c10::weak_intrusive_ptr<c10::StorageImpl>> watched;
  static std::optional<bool> freed;
  const auto on_op = [](const at::RecordFunction& op) -> std::unique_ptr<at::ObserverContext> {
    if (std::string_view(op.name()) == "fusekit::_activation_backward") {
      for (const c10::IValue& argument : op.inputs().slice(0, 2)) {
        watched.push_back(argument.toTensor().storage().getWeakStorageImpl());
      }
    } else if (std::string_view(op.name()) == "fusekit::_gemm_backward") {
      freed = std::ranges::all_of(watched, [](const auto& storage) { return storage.expired(); });
    }
    return nullptr;
  };
  const auto callback = at::addThreadLocalCallback(at::RecordFunctionCallback(on_op).needsInputs(true));
  for (const Activation activation : {Activation::Relu, Activation::Gelu}) {
    watched.clear();
    freed.reset();
    const at::Tensor x = at::ones({16, 16}, on_device(at::kHalf)).requires_grad_();
    const at::Tensor loss = (2 * linear(x, x, std::nullopt, activation)).sum();
    loss.backward();
    EXPECT_EQ(watched.size(), 2U);
    EXPECT_EQ(freed, true) << to_string(activation);
  }
  at::removeCallback(callback);
}

TEST_P(Products, SecondDerivativeThroughAnActivationAlone) {
  for (std::size_t asked = 0; asked < 3; ++asked) {
    Tensors in = {at::ones({8, 8}), at::ones({8, 8}) / 8, at::zeros({8})};
    for (at::Tensor& input : in) input = input.to(device());
    in[asked].requires_grad_();
    const auto second = [&](const at::Tensor& y) {
      const at::Tensor first = torch::autograd::grad({y.sum()}, {in[asked]}, {}, true, /*create_graph=*/true)[0];
      return torch::autograd::grad({first.sum()}, {in[asked]})[0];
    };
    const at::Tensor want = second(at::gelu(at::linear(in[0], in[1], in[2])));
    EXPECT_TRUE(second(linear(in[0], in[1], in[2], Activation::Gelu)).allclose(want, 1e-4)) << asked;
  }
}

TEST_P(Products, UnknownActivationIsRefused) {
  const at::Tensor a = at::ones({8, 8}, on_device(at::kHalf));
  for (const std::string name : {"linear", "matmul"}) {
    const auto op = c10::Dispatcher::singleton().findSchemaOrThrow(("fusekit::" + name).c_str(), "");
    std::vector<c10::IValue> arguments = {a, a, std::nullopt, "swish"};
    arguments.resize(op.schema().arguments().size());
    EXPECT_TRUE(refuses([&] { op.callBoxed(arguments); }, {name, "activation", "swish", "silu"}));
  }
}

FUSEKIT_TEST_DEVICES(Products, "cpu", "cuda");

}  // namespace
}  // namespace fusekit::test

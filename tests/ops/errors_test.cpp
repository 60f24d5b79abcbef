// A wrong argument throws c10::Error, and the message names the op, the argument and what came.
#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/grad_mode.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "harness/check.h"
#include "harness/compare.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

class Errors : public OpTest {
 protected:
  static Case small(at::ScalarType dtype = at::kHalf) { return op().example(4, 8, dtype); }

  static bool is_optional(const Operand& input) {
    const auto handle = c10::Dispatcher::singleton().findSchemaOrThrow(("fusekit::" + op().name).c_str(), "");
    const c10::FunctionSchema& schema = handle.schema();
    const std::string name = input.name.substr(0, input.name.find('['));  // a list's tensors are NAME[0] and so on
    const c10::Argument& argument = schema.arguments().at(schema.argumentIndexWithName(name).value());
    return argument.type()->kind() == c10::TypeKind::OptionalType;
  }

  /// Whether the op refuses good inputs with `inputs[index]` replaced.
  static testing::AssertionResult refuses_with(std::size_t index, const std::function<at::Tensor(at::Tensor)>& spoil,
                                               const std::string& what_came) {
    const Case c = small();
    Tensors inputs = draw(c, device()).inputs;
    inputs.at(index) = spoil(inputs.at(index));
    return refuses([&] { c.run(inputs); }, {op().name, c.inputs[index].name, what_came});
  }
};

TEST_P(Errors, WrongShape) {
  const auto inputs = small().inputs;
  for (const auto& [name, sizes] : op().wrong_shapes) {
    const auto index = std::ranges::find(inputs, name, &Operand::name) - inputs.begin();
    const auto reshaped = [&sizes = sizes](const at::Tensor& input) { return input.new_ones(sizes); };
    EXPECT_TRUE(refuses_with(index, reshaped, c10::str(at::IntArrayRef(sizes)))) << name;
  }
}

TEST_P(Errors, IntegerData) {
  const Case c = small();
  Tensors inputs = draw(c, device()).inputs;
  for (at::Tensor& input : inputs) input = input.to(at::kInt);
  EXPECT_TRUE(refuses([&] { c.run(inputs); }, {op().name, "int32"}));
}

TEST_P(Errors, UndefinedTensor) {
  EXPECT_TRUE(refuses_with(
      0, [](const at::Tensor&) { return at::Tensor(); }, "undefined"));
}

TEST_P(Errors, UndefinedOrIntegerInputWithGradientsOrAutocast) {
  const auto refuses_at = [](std::size_t index, bool undefined) {
    const Case c = small(at::kFloat);
    Tensors inputs = leaves(c, draw(c, device()).inputs);
    inputs[index] = undefined ? at::Tensor() : inputs[index].to(at::kInt);
    return refuses([&] { c.run(inputs); }, {op().name, c.inputs[index].name, undefined ? "undefined" : "int32"});
  };
  const auto inputs = small().inputs;
  const auto restore = c10::make_scope_exit([] { at::autocast::set_autocast_enabled(device().type(), false); });
  for (const bool autocast : {false, true}) {
    at::autocast::set_autocast_enabled(device().type(), autocast);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      EXPECT_TRUE(!c10::isFloatingType(inputs[i].dtype) || refuses_at(i, false))
          << inputs[i].name << ", autocast " << autocast;
      EXPECT_TRUE(is_optional(inputs[i]) || refuses_at(i, true)) << inputs[i].name << ", autocast " << autocast;
    }
  }
}

TEST_P(Errors, InputWhoseStorageWasFreed) {
  const auto freed = [](const at::Tensor& input) {
    input.storage().set_data_ptr_noswap(c10::DataPtr(nullptr, input.device()));
    input.storage().set_nbytes(0);
    return input;
  };
  for (std::size_t i = 0; i < small().inputs.size(); ++i) EXPECT_TRUE(refuses_with(i, freed, "storage")) << i;
}

TEST_P(Errors, MixedDtypes) {
  for (std::size_t i = 1; i < small().inputs.size(); ++i) {
    EXPECT_TRUE(refuses_with(
        i, [](const at::Tensor& input) { return input.to(at::kBFloat16); }, "bf16"))
        << i;
  }
}

FUSEKIT_TEST_OPS(Errors, {at::kCPU, at::kCUDA}, is_real);

using DeviceErrors = Errors;

TEST_P(DeviceErrors, InputLeftOnTheCpu) {
  for (std::size_t i = 1; i < small().inputs.size(); ++i) {
    EXPECT_TRUE(refuses_with(
        i, [](const at::Tensor& input) { return input.cpu(); }, "cpu"))
        << i;
  }
}

TEST_P(DeviceErrors, Fp64OnTheGpu) {
  const Case c = small(at::kDouble);
  EXPECT_TRUE(refuses([&] { c.run(draw(c, device()).inputs); }, {op().name, "fp64"}));
}

FUSEKIT_TEST_OPS(DeviceErrors, {at::kCUDA});

class InPlace : public Errors {
 protected:
  static std::vector<std::size_t> written() {
    std::vector<std::size_t> indices;
    for (std::size_t i = 0; i < small().inputs.size(); ++i) {
      if (small().inputs[i].written) indices.push_back(i);
    }
    return indices;
  }
};

TEST_P(InPlace, RefusesTensorsThatNeedAGradient) {
  for (std::size_t i = 0; i < small().inputs.size(); ++i) {
    EXPECT_TRUE(refuses_with(
        i, [](const at::Tensor& input) { return input.requires_grad_(); }, "grad"))
        << i;
  }
}

TEST_P(InPlace, TakesAParameterAsWeightWhenGradientsAreOff) {
  const Case c = small();
  const Sample sample = draw(c, device());
  const Tensors inputs = sample.to(device()).inputs;
  inputs.back().requires_grad_();
  const at::NoGradGuard no_grad;
  EXPECT_TRUE(matches_reference(c, sample, {c.run(inputs), {}}));
}

TEST_P(InPlace, RefusesPartialOverlap) {
  const Case c = small();
  Tensors inputs = draw(c, device()).inputs;
  const at::Tensor memory = inputs[0].new_ones({5, 8});
  inputs[0] = memory.narrow(0, 0, 4);
  inputs[1] = memory.narrow(0, 1, 4);
  EXPECT_TRUE(refuses([&] { c.run(inputs); }, {op().name, "overlap"}));
}

TEST_P(InPlace, RefusesAWeightInsideATensorThatItWrites) {
  const Case c = small();
  for (const std::size_t i : written()) {
    Tensors inputs = draw(c, device()).inputs;
    inputs.back() = inputs[i][1];
    EXPECT_TRUE(refuses([&] { c.run(inputs); }, {op().name, "overlap"})) << i;
  }
}

TEST_P(InPlace, RefusesToWriteOneElementTwice) {
  for (const std::size_t i : written()) {
    EXPECT_TRUE(refuses_with(
        i, [](const at::Tensor& input) { return lay_out(input, Layout::Expanded); }, ""))
        << i;
  }
}

TEST_P(InPlace, IsNoticedByAGraphThatSavedTheTensor) {
  const Case c = small();
  for (const std::size_t i : written()) {
    const Tensors inputs = draw(c, device()).inputs;
    const at::Tensor loss = (at::ones_like(inputs[i]).requires_grad_() * inputs[i]).sum();
    c.run(inputs);
    EXPECT_TRUE(refuses([&] { loss.backward(); }, {"modified by an inplace operation"})) << i;
  }
}

TEST_P(InPlace, LeavesTheVersionAloneWhenItRefuses) {
  const Case c = small();
  Tensors inputs = draw(c, device()).inputs;
  inputs.back() = inputs.back().narrow(0, 0, 3);
  const std::int64_t version = inputs[0]._version();
  EXPECT_TRUE(refuses([&] { c.run(inputs); }, {op().name, "shape"}));
  EXPECT_EQ(inputs[0]._version(), version);
}

FUSEKIT_TEST_OPS(InPlace, {at::kCPU, at::kCUDA}, [](const OpSpec& op) {
  return std::ranges::any_of(op.example(4, 8, at::kHalf).inputs, &Operand::written);
});

}  // namespace
}  // namespace fusekit::test

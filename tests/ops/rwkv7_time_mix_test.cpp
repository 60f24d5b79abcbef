// fusekit::Rwkv7TimeMix: its parameters, and its state. The example compares its values with plain LibTorch's.
#include "fusekit/rwkv7_time_mix.h"

#include <map>

#include "harness/compare.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

class Rwkv7Module : public DeviceTest {
 protected:
  /// A later layer, with none of its parameters at zero.
  static Rwkv7TimeMix trained_block() {
    at::manual_seed(0);
    Rwkv7TimeMix block(Rwkv7TimeMixOptions(32, 1, 2).head_size(16));
    for (const at::Tensor& parameter : block->parameters()) parameter.detach().add_(at::randn_like(parameter), 0.1);
    block->to(device());
    return block;
  }

  static at::Tensor input(std::int64_t batch, std::int64_t length) {
    return at::randn({batch, length, 32}, on_device(at::kFloat));
  }
};

TEST_P(Rwkv7Module, DecodingContinuesAPrefill) {
  Rwkv7TimeMix block = trained_block();
  const at::Tensor x = input(2, 9), first_value = input(2, 9);
  Rwkv7State state;
  Tensors parts;
  for (const auto& [begin, end] : {std::pair(0, 6), {6, 7}, {7, 7}, {7, 8}, {8, 9}}) {
    parts.push_back(
        std::get<0>(block->forward_with_state(x.slice(1, begin, end), first_value.slice(1, begin, end), state)));
  }
  EXPECT_TRUE(near(at::cat(parts, 1), std::get<0>(block(x, first_value)), 1e-5));
}

TEST_P(Rwkv7Module, PackedSequencesKeepTheirOwnStates) {
  Rwkv7TimeMix block = trained_block();
  const at::Tensor x = input(1, 9), first_value = input(1, 9);
  const Shape offsets = {0, 4, 4, 9};
  const Rwkv7State before{input(1, 3)[0], at::randn({3, 2, 16, 16}, x.options())};
  Rwkv7State packed = before;
  const at::Tensor y = std::get<0>(block->forward_with_state(x, first_value, packed, at::tensor(offsets).to(device())));
  for (int i = 0; i < 3; ++i) {
    const auto own = [&](const at::Tensor& tokens) { return tokens.slice(1, offsets[i], offsets[i + 1]); };
    Rwkv7State alone{before.previous.narrow(0, i, 1), before.wkv.narrow(0, i, 1)};
    EXPECT_TRUE(near(own(y), std::get<0>(block->forward_with_state(own(x), own(first_value), alone)), 1e-5));
    EXPECT_TRUE(same_bits(packed.previous[i], alone.previous[0]));
    EXPECT_TRUE(near(packed.wkv[i], alone.wkv[0], 1e-5));
  }
}

TEST_P(Rwkv7Module, EveryParameterLearnsAndACloneAgrees) {
  Rwkv7TimeMix block = trained_block();
  block->to(at::kBFloat16);
  const at::Tensor x = input(2, 5).to(at::kBFloat16);
  const at::Tensor y = std::get<0>(block(x, x));
  EXPECT_TRUE(same_bits(std::get<0>(block->clone()->as<Rwkv7TimeMix>()->forward(x, x)), y));
  y.sum().backward();
  for (const auto& parameter : block->named_parameters()) {
    EXPECT_GT(parameter->grad().abs().max().item<double>(), 0) << parameter.key();
  }
  EXPECT_TRUE(refuses([&] { block(x); }, {"Rwkv7TimeMix", "first_value"}));
}

FUSEKIT_TEST_DEVICES(Rwkv7Module, "cpu", "cuda");

TEST(Rwkv7Checkpoint, HasTheOfficialNamesShapesAndInitialValues) {
  const Rwkv7TimeMix block(768, 3, 12);
  std::map<std::string, Shape> want = {{"r_k", {12, 64}}, {"ln_x.weight", {768}}, {"ln_x.bias", {768}}};
  for (const char* name : {"x_r", "x_w", "x_k", "x_v", "x_a", "x_g", "w0", "a0", "v0", "k_k", "k_a"}) {
    want[name] = {1, 1, 768};
  }
  for (const std::string name : {"receptance", "key", "value", "output"}) want[name + ".weight"] = {768, 768};
  for (const auto& [name, rank] : std::map<std::string, std::int64_t>{{"w", 64}, {"a", 64}, {"v", 32}, {"g", 128}}) {
    want[name + "1"] = {768, rank};
    want[name + "2"] = {rank, 768};
  }
  std::map<std::string, Shape> got;
  for (const auto& parameter : block->named_parameters()) got[parameter.key()] = parameter->sizes().vec();
  EXPECT_EQ(got, want);

  const auto ends = [](const at::Tensor& vector) { return vector.flatten().slice(0, 0, 768, 767); };
  EXPECT_TRUE(near(ends(block->w0), at::tensor({-8.0, 3.0}), 1e-6));
  EXPECT_TRUE(near(ends(block->a0), at::tensor({-0.69, 0.31}), 1e-6));
  EXPECT_TRUE(near(block->x_r[0][0][384], 1 - std::pow(0.5, 0.2 * 0.75), 1e-6));
  EXPECT_TRUE(near(block->w2.mm(block->w2.t()), 0.01 * at::eye(64), 1e-6));
  EXPECT_TRUE(refuses([] { Rwkv7TimeMix(100, 0, 1); }, {"Rwkv7TimeMix", "head_size", "100"}));
}

}  // namespace
}  // namespace fusekit::test

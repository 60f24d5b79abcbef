// The matrix-vector kernel: each of its epilogues, dtypes and row counts.
#include <ATen/ATen.h>

#include <array>

#include "fusekit/kernel_paths.h"
#include "gemm/gemm_op.h"
#include "gemm/gemv_plan.h"
#include "harness/device_cuda.h"
#include "harness/engine_cuda.h"
#include "harness/framed_cuda.h"
#include "harness/op.h"
#include "mlp/steps.h"

namespace fusekit::test {
namespace {

using Paths = std::vector<std::string>;

class Gemv : public DeviceTest {
 protected:
  struct Operands {
    at::Tensor x, weight, bias;

    [[nodiscard]] at::Tensor exact() const {
      return at::linear(x.to(at::kDouble), weight.to(at::kDouble), bias.to(at::kDouble));
    }
  };

  /// Calls `body` for every number of rows. K takes part of a warp, part of a CTA, and several turns.
  template <typename Body>
  static void for_each_size(at::ScalarType dtype, Body body) {
    for (const auto& [k, n] : {std::array<std::int64_t, 2>{3, 2}, {301, 517}, {9001, 264}}) {
      for (std::int64_t m = 1; m <= kMostGemvRows; ++m) {
        SCOPED_TRACE(testing::Message() << dtype << ' ' << m << " x " << k << " x " << n);
        const PathRecorder recorder;
        body(Operands{framed(m, k, m % 3, true, dtype), framed(n, k, m % 2 * 2 + 1, true, dtype),
                      framed(1, n, m % 2, true, dtype)[0]});
        EXPECT_EQ(recorder.paths(), Paths{"gemv"});
      }
    }
  }

  static bool is_rounded(const at::Tensor& got, const at::Tensor& exact) { return got.equal(exact.to(got.dtype())); }

  static constexpr std::array kDtypes = {at::kHalf, at::kBFloat16, at::kFloat};
};

TEST_P(Gemv, AddsABiasAndActivates) {
  for (const at::ScalarType dtype : kDtypes) {
    for_each_size(dtype, [](const Operands& o) {
      const auto [h, z, up] = mlp_hidden(o.x, o.weight, {}, o.bias, {}, "relu", {true, true});
      EXPECT_TRUE(is_rounded(z, o.exact()));
      EXPECT_TRUE(is_rounded(h, o.exact().relu()));
    });
  }
}

TEST_P(Gemv, AddsAResidual) {
  for (const at::ScalarType dtype : kDtypes) {
    for_each_size(dtype, [&](const Operands& o) {
      const at::Tensor residual = framed(o.x.size(0), o.weight.size(0), 1, true, dtype);
      const at::Tensor y = gemm_op(o.x, o.weight.t(), o.bias, "none", residual, /*one_launch=*/false);
      EXPECT_TRUE(is_rounded(y, o.exact() + residual));
    });
  }
}

TEST_P(Gemv, Gates) {
  if (!engine_expected()) FUSEKIT_SKIP_WITHOUT_ENGINE();
  for (const at::ScalarType dtype : {at::kHalf, at::kBFloat16}) {
    for_each_size(dtype, [&](const Operands& gate) {
      const Operands up{gate.x, framed(gate.weight.size(0), gate.weight.size(1), 2, true, dtype), gate.bias.flip(0)};
      const auto [h, gates, ups] = mlp_hidden(gate.x, gate.weight, up.weight, gate.bias, up.bias, "relu", {true, true});
      EXPECT_TRUE(is_rounded(gates, gate.exact()));
      EXPECT_TRUE(is_rounded(ups, up.exact()));
      EXPECT_TRUE(is_rounded(h, gate.exact().relu() * up.exact()));
    });
  }
}

FUSEKIT_TEST_DEVICES(Gemv, "cuda");

}  // namespace
}  // namespace fusekit::test

// Every portable epilogue family, known only by its declaration: each Hopper kernel and the fallback against the CPU
// path's code. The other families are tested through their ops' `forced` cases.
#include <ATen/ATen.h>
#include <c10/util/ScopeExit.h>

#include "common/gpu_call.h"
#include "fusekit/kernel_paths.h"
#include "gemm/families.h"
#include "gemm/run.h"
#include "harness/engine_cuda.h"
#include "harness/op.h"

namespace fusekit::test {
namespace {

struct Sizes {
  std::int64_t m, k, n;
};

class Epilogues : public DeviceTest {
 protected:
  /// Small integers, so that a product is exact in any order and in TF32.
  static at::Tensor integers(at::IntArrayRef sizes, at::ScalarType dtype) {
    return at::randint(-1, 2, sizes, on_device(dtype));
  }

  static GemmArguments draw(const EpilogueTraits& family, Sizes sizes, at::ScalarType dtype) {
    const auto [m, k, n] = sizes;
    GemmArguments arguments{.a = integers({m, k}, dtype), .b = integers({n, k}, dtype).t(), .epilogue = &family};
    for (int i = 0; i < kMaxEpilogueInputs; ++i) {
      if (family.inputs.at(i) == InputShape::Absent) continue;
      arguments.inputs.at(i) = family.is_matrix(i) ? integers({m, n}, dtype) : integers({n}, dtype);
    }
    if (family.outputs > 1) arguments.activation = Activation::Relu;
    return arguments;
  }

  static std::array<at::Tensor, kMaxEpilogueOutputs> unwritten(const GemmArguments& arguments, at::ScalarType dtype) {
    std::array<at::Tensor, kMaxEpilogueOutputs> outputs;
    for (int i = 0; i < arguments.epilogue->outputs; ++i) {
      outputs.at(i) = at::full({arguments.a.size(0), arguments.b.size(1)}, NAN, on_device(dtype));
    }
    return outputs;
  }

  static std::array<at::Tensor, kMaxEpilogueOutputs> reference(GemmArguments arguments) {
    arguments.a = arguments.a.to(at::kDouble);
    arguments.b = arguments.b.to(at::kDouble);
    arguments.outputs = unwritten(arguments, at::kDouble);
    run_gemm_with_aten(arguments);
    return arguments.outputs;
  }

  /// Runs `kernel`, or the automatic choice where `kernel` cannot compute the GEMM. Returns the path that ran.
  static std::string check(GemmArguments arguments, const std::array<at::Tensor, kMaxEpilogueOutputs>& want,
                           const std::string& kernel, bool in_place) {
    const at::ScalarType dtype = arguments.a.scalar_type();
    arguments.outputs = unwritten(arguments, dtype);
    for (at::Tensor& input : arguments.inputs) {
      if (in_place && input.defined() && input.dim() == 2) input = arguments.out().copy_(input);
    }
    const ForceGemmKernel forced(kernel);
    const PathRecorder recorder;
    GpuCall call(arguments.a);
    run_gemm(call, arguments);
    const double rounding = dtype == at::kBFloat16 ? 0x1p-8 : 0x1p-11;
    for (int i = 0; i < arguments.epilogue->outputs; ++i) {
      EXPECT_TRUE(arguments.outputs.at(i).to(at::kDouble).allclose(want.at(i), rounding, 1e-5))
          << arguments.epilogue->name << ", " << dtype << ", " << kernel << ", output " << i;
    }
    return recorder.paths().front();
  }

  /// Checks the fallback and every kernel of `family` that can compute a GEMM of `sizes`.
  static void check_every_kernel(const EpilogueTraits& family, Sizes sizes, bool in_place) {
    at::globalContext().setAllowTF32CuBLAS(true);
    const auto restore = c10::make_scope_exit([] { at::globalContext().setAllowTF32CuBLAS(false); });
    for (const at::ScalarType dtype : {at::kHalf, at::kBFloat16, at::kFloat}) {
      const GemmArguments arguments = draw(family, sizes, dtype);
      const auto want = reference(arguments);
      EXPECT_EQ(check(arguments, want, "fallback", in_place), "fallback_cublas");
      int forced = 0;
      for (const GemmChoice& choice : all_gemm_choices()) {
        if (!engine_expected() || !family.tiles.has(choice.tile_index)) continue;
        forced += check(arguments, want, choice.name(), in_place) == choice.name() ? 1 : 0;
      }
      EXPECT_EQ(forced > 0, engine_expected()) << family.name << ", " << dtype;
    }
  }
};

TEST_P(Epilogues, EveryKernelOfEveryFamily) {
  for_each_family([](auto family) {
    if (family.kTraits.hopper_only) return;
    // Few enough tiles for split-K; more tiles than SMs; rows that TMA cannot address.
    for (const Sizes sizes : {Sizes{141, 1096, 136}, {1801, 72, 2504}, {77, 104, 45}}) {
      check_every_kernel(family.kTraits, sizes, /*in_place=*/false);
    }
  });
}

TEST_P(Epilogues, TheMatrixVectorKernelOfEveryFamily) {
  for_each_family([](auto family) {
    if (family.kTraits.hopper_only) return;
    for (const at::ScalarType dtype : {at::kHalf, at::kBFloat16, at::kFloat}) {
      const GemmArguments arguments = draw(family.kTraits, {3, 1095, 137}, dtype);
      for (const bool in_place : {false, true}) {
        EXPECT_EQ(check(arguments, reference(arguments), "auto", in_place), "gemv");
      }
    }
  });
}

// An element with two owners would get its product twice, if the second owner loads after the first has stored.
TEST_P(Epilogues, AnOutputMayOverwriteAnInput) {
  for_each_family([](auto family) {
    if (family.kTraits.hopper_only) return;
    for (const Sizes sizes : {Sizes{141, 1096, 136}, {2309, 72, 2504}}) {
      check_every_kernel(family.kTraits, sizes, /*in_place=*/true);
    }
  });
}

FUSEKIT_TEST_DEVICES(Epilogues, "cuda");

}  // namespace
}  // namespace fusekit::test

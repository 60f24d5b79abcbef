// The public way to list and force the Hopper kernels.
#include <ATen/core/Tensor.h>

#include "fusekit/kernel_paths.h"
#include "gemm/choice.h"
#include "gemm/gemm_op.h"
#include "gemm/run.h"

namespace fusekit {
namespace {

int find_choice(std::string_view name) {
  if (name == "auto") return kAutomaticChoice;
  if (name == "fallback") return kFallbackChoice;
  const std::vector<GemmChoice>& choices = all_gemm_choices();
  const auto found = std::ranges::find(choices, name, &GemmChoice::name);
  Checks("ForceGemmKernel")
      .that(found != choices.end(), R"(name must be "auto", "fallback" or a kernel such as ")", choices.front().name(),
            "\", got \"", name, "\"");
  return static_cast<int>(found - choices.begin());
}

}  // namespace

ForceGemmKernel::ForceGemmKernel(std::string_view name) : previous_(force_gemm_choice(find_choice(name))) {}

ForceGemmKernel::~ForceGemmKernel() { force_gemm_choice(previous_); }

std::vector<std::string> gemm_kernels(const at::Tensor& a, const at::Tensor& b) {
  check_gemm(Checks("gemm_kernels"), a, b, std::nullopt, "none");
#ifdef FUSEKIT_WITH_HOPPER
  if (a.is_cuda()) return hopper_kernels(a, b);
#endif
  return {};
}

}  // namespace fusekit

// A plug-in with one of everything. The environment variable SAMPLE_FAULT makes it register something wrong too.
#include <fusekit/driver.h>
#include <fusekit/ops.h>
#include <torch/library.h>

#include <cstdlib>

namespace {

using namespace fusekit::app;
using fusekit::config::Case;

Tensors doubled(const Tensors& in) { return {in[0].mul(2)}; }

Problem describe(const Case& item, c10::Device /*device*/) {
  const Operand vector{.shape = {item.params.integer("size")}, .dtype = parse_dtype(item.dtype)};
  return {.inputs = {vector.as("x")},
          .outputs = {vector.as("y")},
          .providers = {{"mine", doubled}, baseline("torch", doubled)},
          .reference = doubled};
}

const RegisterWorkload kTwice(
    {{.name = "twice", .axes = {"size"}, .options = {{"factor", fusekit::config::OptionType::Float, 2.0}}}, describe});

const RegisterProvider kNorm("rms_norm", [](const Case& item, c10::Device /*device*/) -> std::optional<Provider> {
  if (item.params.integer("hidden") % 8 != 0) return std::nullopt;
  return Provider{"guest", [eps = item.params.number("eps")](const Tensors& in) -> Tensors {
                    return {fusekit::rms_norm(in[0], in[1], eps)};
                  }};
});

TORCH_LIBRARY(sample, library) {
  library.def("times", [](const at::Tensor& x, double factor) { return x.mul(factor); });

  const char* given = std::getenv("SAMPLE_FAULT");
  const std::string fault = given == nullptr ? "" : given;
  if (fault == "workload") const RegisterWorkload again({{.name = "rms_norm"}, describe});
  if (fault == "provider") const RegisterProvider again("twice", {"mine", doubled});
  if (fault == "host") const RegisterProvider astray("thrice", {"mine", doubled});
  if (fault == "op") library.def("times(Tensor x) -> Tensor");
}

}  // namespace

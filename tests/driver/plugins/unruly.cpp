// A workload whose candidate does at size 3 what the option `deed` says.
#include <ATen/ops/full.h>
#include <fusekit/driver.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>

namespace {

using namespace fusekit::app;

Tensors negated(const Tensors& in) { return {in[0].neg()}; }

void misbehave(const std::string& deed, const at::Tensor& x, int calls) {
  constexpr int kPastTheCheck = 10;
  if (deed == "crash" || (deed == "crash_when_timed" && calls > kPastTheCheck)) std::raise(SIGSEGV);
  if (deed == "exit") std::_Exit(0);
  if (deed == "interrupt" && calls == 1) ::kill(0, SIGINT);  // as Ctrl-C does, to the whole process group
  if (deed == "fault") x.index_select(0, at::full({1}, 1 << 30, x.options().dtype(at::kLong)));  // ruins a CUDA context
  if (deed != "hang") return;
  std::ofstream("hung") << ::getpid() << '\n';
  while (true) ::pause();
}

Problem describe(const fusekit::config::Case& item, c10::Device /*device*/) {
  const std::int64_t size = item.params.integer("size");
  const std::string deed = size == 3 ? item.params.text("deed") : "";
  if (deed == "crash_in_workload") std::abort();
  const Operand vector{.shape = {size}};
  const Function mine = [deed, calls = 0](const Tensors& in) mutable {
    misbehave(deed, in[0], ++calls);
    return negated(in);
  };
  const Function reference = [deed](const Tensors& in) {
    if (deed == "crash_in_reference") std::abort();
    return negated(in);
  };
  return {.inputs = {vector.as("x")},
          .outputs = {vector.as("y")},
          .providers = {{"sound", negated}, {"mine", mine}, baseline("torch", negated)},
          .reference = reference};
}

const RegisterWorkload kUnruly({{.name = "unruly",
                                 .axes = {"size"},
                                 .options = {{"deed", fusekit::config::OptionType::String, "none"}},
                                 .dtypes = {"fp32"}},
                                describe});

}  // namespace

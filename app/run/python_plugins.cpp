#include "run/python_plugins.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>

#include "config/error.h"
#include "run/checker/guard_bands.h"
#include "run/dispatcher_provider.h"
#include "run/outcome.h"
#include "run/workload.h"

// Null unless Python runs this process.
extern "C" {
[[gnu::weak]] int PyGILState_Ensure();       // NOLINT(readability-identifier-naming)
[[gnu::weak]] void PyGILState_Release(int);  // NOLINT(readability-identifier-naming,readability-named-parameter)
[[gnu::weak]] void PyErr_Clear();            // NOLINT(readability-identifier-naming)
}

namespace fusekit::app {
namespace {

c10::IValue call_host(const char* op, std::vector<c10::IValue> stack) {
  c10::Dispatcher::singleton().findSchemaOrThrow(op, "").callBoxed(stack);
  return stack.front();
}

/// The case as plain values, in the order in which _host.py takes them apart.
c10::IValue describe_to_python(const config::Case& item, c10::Device device) {
  const Workload& workload = find_workload(item.op);
  const Problem problem = workload.problem(item, c10::kCPU);
  std::vector<c10::IValue> params;
  for (const auto& [name, value] : item.params) {
    params.emplace_back(std::tuple(name, std::visit([](const auto& plain) { return c10::IValue(plain); }, value)));
  }
  std::vector<c10::IValue> inputs;
  for (const Operand& input : problem.inputs) {
    const at::Tensor model = at::empty(input.shape, at::device(at::kMeta).dtype(input.dtype));
    inputs.emplace_back(std::tuple(model, input.differentiable(), input.written));
  }
  std::vector<c10::IValue> arguments;
  for (const Binding& binding : bind_arguments(workload.spec, item, problem)) {
    const std::vector<std::int64_t> indices(binding.inputs.begin(), binding.inputs.end());
    arguments.emplace_back(std::tuple(binding.name, indices, binding.is_list, binding.constant, binding.at_default));
  }
  using c10::ivalue::Tuple;
  return Tuple::create(
      {item.op, item.dtype, device, Tuple::create(params), Tuple::create(inputs), Tuple::create(arguments)});
}

std::optional<Provider> python_provider(std::int64_t number, const config::Case& item, c10::Device device) {
  const c10::IValue description = describe_to_python(item, device);
  c10::IValue reply;
  const Outcome outcome = attempt([&] { reply = call_host("fusekit_host::offer", {number, description}); });
  if (!outcome.ok()) throw config::ConfigError(outcome.reason);
  if (reply.isNone()) return std::nullopt;

  const c10::ArrayRef<c10::IValue> offer = reply.toTupleRef().elements();
  const Role role = offer[3].toBool() ? Role::kBaseline : Role::kCandidate;
  const auto call = [binding = offer[0].toInt(), role](const Tensors& in) {
    // torch.compile would take the bands for another setting, and compile each peer twice.
    const c10::impl::ExcludeDispatchKeyGuard bands(role == Role::kBaseline ? c10::DispatchKeySet(GuardBands::kKey)
                                                                           : c10::DispatchKeySet());
    return call_host("fusekit_host::call", {binding, in}).toTensorVector();
  };
  return Provider{.name = offer[1].toStringRef(),
                  .call = call,
                  .path = offer[2].toStringRef(),
                  .forward_only = offer[4].toBool(),
                  .role = role,
                  .repeatable = offer[5].toBool()};
}

}  // namespace

void load_python_plugin(const std::filesystem::path& file) {
  if (!is_dispatcher_op("fusekit_host::load")) {
    throw std::invalid_argument("a plug-in in Python needs the Python package's driver, `python -m fusekit`");
  }
  static std::int64_t declared = 0;
  const c10::IValue ops = call_host("fusekit_host::load", {file.string()});
  for (const c10::IValue& op : ops.toListRef()) {
    const RegisterProvider added(op.toStringRef(), ProviderMaker(std::bind_front(python_provider, declared++)));
  }
}

void clear_python_exception() {
  if (PyErr_Clear == nullptr || !is_dispatcher_op("fusekit_host::load")) return;
  const int state = PyGILState_Ensure();
  PyErr_Clear();
  PyGILState_Release(state);
}

}  // namespace fusekit::app

#include "run/dispatcher_provider.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <variant>

#include "config/error.h"

namespace fusekit::app {
namespace {

std::optional<c10::OperatorHandle> find_op(const std::string& name) {
  const std::size_t dot = name.find('.');
  return c10::Dispatcher::singleton().findSchema({name.substr(0, dot), dot == name.npos ? "" : name.substr(dot + 1)});
}

Binding bind_option(const config::OptionSpec& option, const config::Case& item) {
  const results::Value* given = item.params.find(option.name);
  const results::Value& value = given != nullptr ? *given : option.default_value;
  return {.name = option.name,
          .constant = std::visit([](const auto& plain) { return c10::IValue(plain); }, value),
          .at_default = value == option.default_value};
}

Binding bind_by_name(const c10::Argument& argument, const config::OpSpec& spec, const config::Case& item,
                     const Problem& problem) {
  Binding binding{.name = argument.name()};
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    const bool in_list = problem.inputs[i].name.starts_with(binding.name + '[');
    if (in_list || problem.inputs[i].name == binding.name) binding.inputs.push_back(i);
    binding.is_list |= in_list;
  }
  if (!binding.inputs.empty()) return binding;

  const auto option = std::ranges::find(spec.options, binding.name, &config::OptionSpec::name);
  if (const auto given = problem.arguments.find(binding.name); given != problem.arguments.end()) {
    binding.constant = given->second;
  } else if (option != spec.options.end() && bind_option(*option, item).type()->isSubtypeOf(*argument.type())) {
    binding.constant = bind_option(*option, item).constant;  // an option of another type only describes an input
  } else {
    binding.constant = argument.default_value().value_or(c10::IValue());
  }
  binding.at_default = argument.default_value() && binding.constant == *argument.default_value();
  return binding;
}

/// Cuts or extends `bindings` to the arguments of `schema`.
void fit_to(const c10::FunctionSchema& schema, std::vector<Binding>& bindings) {
  const std::vector<c10::Argument>& arguments = schema.arguments();
  const auto refuse = [&](const std::string& cause) { throw config::ConfigError(c10::str(schema, ' ', cause)); };
  for (; bindings.size() > arguments.size(); bindings.pop_back()) {
    if (!bindings.back().at_default) refuse("has no argument for this case's '" + bindings.back().name + "'");
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const c10::Argument& argument = arguments[i];
    if (i == bindings.size()) {
      if (!argument.default_value()) refuse("needs '" + argument.name() + "', which the benchmark's op lacks");
      bindings.push_back({argument.name(), *argument.default_value()});
    } else if (!bindings[i].type()->isSubtypeOf(*argument.type())) {
      refuse(c10::str("cannot take '", bindings[i].name, "', a ", bindings[i].type()->str(), ", as argument ", i + 1));
    }
  }
}

bool has_derivative(const c10::OperatorHandle& op) {
  using enum c10::DispatchKey;
  return std::ranges::any_of(std::array{Autograd, CompositeImplicitAutograd, AutogradCPU, AutogradCUDA},
                             [&](c10::DispatchKey key) { return op.hasKernelForDispatchKey(key); });
}

Tensors tensors_among(const std::vector<c10::IValue>& returned) {
  Tensors tensors;
  for (const c10::IValue& value : returned) {
    if (value.isTensor()) tensors.push_back(value.toTensor());
    if (value.isTensorList()) std::ranges::move(value.toTensorVector(), std::back_inserter(tensors));
  }
  return tensors;
}

}  // namespace

c10::IValue Binding::value(const Tensors& in) const {
  if (inputs.empty()) return constant;
  if (!is_list) return in[inputs.front()];
  c10::List<at::Tensor> list;
  for (const std::size_t index : inputs) list.push_back(in[index]);
  return list;
}

c10::TypePtr Binding::type() const {
  if (inputs.empty()) return constant.type();
  return is_list ? c10::TypePtr(c10::ListType::ofTensors()) : c10::TypePtr(c10::TensorType::get());
}

std::vector<Binding> bind_arguments(const config::OpSpec& spec, const config::Case& item, const Problem& problem) {
  std::vector<Binding> bindings;
  const auto own = find_op("fusekit::" + spec.name);
  if (!own) {
    for (std::size_t i = 0; i < problem.inputs.size(); ++i) bindings.push_back({problem.inputs[i].name, {}, {i}});
    for (const config::OptionSpec& option : spec.options) bindings.push_back(bind_option(option, item));
    return bindings;
  }
  std::size_t bound = 0;
  for (const c10::Argument& argument : own->schema().arguments()) {
    bound += bindings.emplace_back(bind_by_name(argument, spec, item, problem)).inputs.size();
  }
  if (bound < problem.inputs.size()) throw config::ConfigError("this case's inputs are not the op's arguments");
  return bindings;
}

Provider dispatcher_provider(const config::NamedOp& named, const config::OpSpec& spec, const config::Case& item,
                             const Problem& problem) {
  const auto op = find_op(named.op);
  if (!op) throw config::ConfigError("there is no dispatcher op " + named.op + "; load its library with --plugin");
  std::vector<Binding> bindings = bind_arguments(spec, item, problem);
  fit_to(op->schema(), bindings);

  std::vector<std::size_t> results_in_inputs;
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    if (problem.inputs[i].written && op->schema().returns().empty()) results_in_inputs.push_back(i);
  }
  const auto call = [op = *op, bindings, results_in_inputs](const Tensors& in) {
    std::vector<c10::IValue> stack;
    stack.reserve(bindings.size());
    for (const Binding& binding : bindings) stack.push_back(binding.value(in));
    op.callBoxed(stack);
    Tensors outputs = tensors_among(stack);
    for (const std::size_t index : results_in_inputs) outputs.push_back(in[index]);
    return outputs;
  };
  return {.name = named.name,
          .call = call,
          .path = named.op,
          .forward_only = !has_derivative(*op),
          .role = named.role,
          .repeatable = named.repeatable};
}

bool is_dispatcher_op(const std::string& name) { return find_op(name).has_value(); }

bool is_fusekit_op(const std::string& op) { return is_dispatcher_op("fusekit::" + op); }

}  // namespace fusekit::app

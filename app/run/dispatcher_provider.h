// A provider that calls a dispatcher op which a config names.
#pragma once

#include "config/op_spec.h"
#include "run/problem.h"

namespace fusekit::app {

/// Where one argument of a call comes from.
struct Binding {
  std::string name;
  c10::IValue constant = {};
  std::vector<std::size_t> inputs = {};  ///< if there are any, the argument is that input, or the list of those
  bool is_list = false;
  bool at_default = false;

  [[nodiscard]] c10::IValue value(const Tensors& in) const;
  [[nodiscard]] c10::TypePtr type() const;
};

/// The arguments of `fusekit::OP` in their order, or for a plug-in's workload the inputs and then the options.
std::vector<Binding> bind_arguments(const config::OpSpec& spec, const config::Case& item, const Problem& problem);

/// The op gets those arguments, and may leave out those at the end that have their default values. An op that returns
/// nothing has its results in the inputs that it writes.
///
/// Throws config::ConfigError if there is no such op, or if the op cannot take the arguments.
Provider dispatcher_provider(const config::NamedOp& named, const config::OpSpec& spec, const config::Case& item,
                             const Problem& problem);

bool is_dispatcher_op(const std::string& name);

/// Whether `op` is one of fusekit's own.
bool is_fusekit_op(const std::string& op);

}  // namespace fusekit::app

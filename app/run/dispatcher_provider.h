// A provider that calls a dispatcher op which a config names.
#pragma once

#include "config/op_spec.h"
#include "run/problem.h"

namespace fusekit::app {

/// The op gets the arguments of `fusekit::OP` in their order, and may leave out those at the end that have their
/// default values. For a plug-in's workload, the arguments are the inputs and then the options. An op that returns
/// nothing has its results in the inputs that it writes.
///
/// Throws config::ConfigError if there is no such op, or if the op cannot take the arguments.
Provider dispatcher_provider(const config::NamedOp& named, const config::OpSpec& spec, const config::Case& item,
                             const Problem& problem);

bool is_dispatcher_op(const std::string& name);

/// Whether `op` is one of fusekit's own.
bool is_fusekit_op(const std::string& op);

}  // namespace fusekit::app

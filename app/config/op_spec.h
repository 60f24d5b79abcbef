// What a config may say about an op. Each workload supplies one description, so the config code knows no op.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "results/params.h"
#include "results/role.h"

namespace fusekit::config {

/// An entry of a benchmark's `providers`.
struct NamedOp {
  std::string name;  ///< the provider's
  std::string op;    ///< the dispatcher's: "my_ops::rms_norm", or with an overload, "aten::add.Tensor"
  results::Role role = results::Role::kCandidate;
  bool repeatable = true;

  bool operator==(const NamedOp&) const = default;
};

/// One point of a sweep.
struct Case {
  std::string op;
  results::Params params;  ///< every axis, then every option with its default filled in, in the OpSpec's order
  std::string dtype;       ///< in the OpSpec's spelling
  std::string pass;        ///< in the OpSpec's spelling
  std::string label;       ///< the label of the case's entry in `shapes`, or empty
  std::vector<NamedOp> providers = {};

  bool operator==(const Case&) const = default;
};

enum class OptionType : std::uint8_t {
  Bool,
  Int,     ///< a whole number, zero or more
  Float,   ///< a finite number
  Enum,    ///< one of `allowed`
  String,  ///< a name in lower case, which only the op can judge
};

struct OptionSpec {
  std::string name;
  OptionType type = OptionType::Bool;
  results::Value default_value = false;  ///< bool, int64_t, double or string, as `type` says
  std::vector<std::string> allowed = {};

  /// A case lacks this option unless the value differs from the default. Adding such an option to an op leaves the
  /// op's stored rows comparable.
  bool omitted_at_default = false;
};

struct OpSpec {
  std::string name;
  std::vector<std::string> axes = {};  ///< sizes, zero or more; a config must give them all
  std::vector<OptionSpec> options = {};
  std::vector<std::string> dtypes = {"bf16", "fp16", "fp32"};   ///< the first is the default
  std::vector<std::string> passes = {"fwd", "bwd", "fwd+bwd"};  ///< the first is the default

  /// Checks rules that span several values. Returns why a case is invalid, or "" for a valid case. May be unset.
  std::function<std::string(const Case&)> objection = {};
};

}  // namespace fusekit::config

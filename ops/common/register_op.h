// Registers an op with LibTorch's dispatcher, inside a TORCH_LIBRARY_FRAGMENT:
//
//   register_op<k_update>(library, "k_update(Tensor k, Tensor a, Tensor ka) -> Tensor")
//       .host<forward>()
//       .autograd<KUpdate, forward_plain>()
//       .autocast<autocast::Promote>();
//
// The CUDA kernel registers itself in the op's *_cuda.cpp, which only a CUDA build has.
#pragma once

#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "common/autocast.h"
#include "common/derivatives.h"
#include "common/dispatch.h"

namespace fusekit {

/// "k_update" from "k_update(Tensor k, ...".
inline std::string name_in_schema(std::string_view schema) { return std::string(schema.substr(0, schema.find('('))); }

/// Registers `kKernel` for the CPU and for Meta tensors. On Meta tensors, the kernel checks, allocates and returns.
template <auto kKernel>
void register_host_kernel(torch::Library& library, const std::string& name) {
  for (const c10::DispatchKey key : {c10::DispatchKey::CPU, c10::DispatchKey::Meta}) {
    library.impl(name.c_str(), key, TORCH_FN(kKernel));
  }
}

template <auto kEntry, typename Signature = std::remove_pointer_t<decltype(kEntry)>>
class OpRegistration;

/// `kEntry` has the schema's signature, and either calls the op through the dispatcher or is the op's composite kernel.
template <auto kEntry, typename Result, typename... Arguments>
class OpRegistration<kEntry, Result(Arguments...)> {
 public:
  OpRegistration(torch::Library& library, const std::string& schema)
      : library_(library), name_(name_in_schema(schema)) {
    library.def(schema.c_str(), {at::Tag::pt2_compliant_tag});
  }

  /// The kernel for the CPU and for Meta tensors.
  template <auto kKernel>
  OpRegistration& host() {
    register_host_kernel<kKernel>(library_, name_);
    return *this;
  }

  /// `kEntry` is made of other dispatcher ops, and gets its devices and gradients from those ops.
  OpRegistration& composite() { return differentiable<kEntry>(c10::DispatchKey::CompositeImplicitAutograd); }

  /// `Function` is a torch::autograd::Function with the schema's arguments, and runs only when a gradient is needed.
  /// `kPlain` is the op in differentiable ATen calls, with its checks; common/derivatives.h says when it runs.
  template <typename Function, auto kPlain>
  OpRegistration& autograd() {
    return differentiable<&with_autograd<Function, kPlain>>();
  }

  /// For an autograd kernel of the op's own, which must ask `needs_formula`.
  template <auto kKernel>
  OpRegistration& differentiable(c10::DispatchKey key = c10::DispatchKey::Autograd) {
    bypass_transforms(library_, name_);
    return on<kKernel>(key);
  }

  /// `Policy` is from common/autocast.h. An op without a policy takes its tensors as they come.
  template <typename Policy>
  OpRegistration& autocast() {
    return autocast_kernel<&with_autocast<Policy>>();
  }

  /// For an op whose casts fit no policy.
  template <auto kKernel>
  OpRegistration& autocast_kernel() {
    on<kKernel>(c10::DispatchKey::AutocastCPU);
    return on<kKernel>(c10::DispatchKey::AutocastCUDA);
  }

  /// A kernel for any other dispatch key.
  template <auto kKernel>
  OpRegistration& on(c10::DispatchKey key) {
    library_.impl(name_.c_str(), key, TORCH_FN(kKernel));
    return *this;
  }

 private:
  static bool is_undefined(const at::Tensor& tensor) { return !tensor.defined(); }
  static bool is_undefined(const auto& /*optional_or_no_tensor*/) { return false; }

  /// A Function returns several outputs as a list, and a schema as a tuple.
  template <typename Outputs>
  static Result as_result(Outputs outputs) {
    if constexpr (std::is_same_v<Outputs, Result>) {
      return outputs;
    } else {
      Result result;
      auto next = outputs.begin();
      std::apply([&](auto&... tensors) { ((tensors = std::move(*next++)), ...); }, result);
      return result;
    }
  }

  /// An undefined tensor goes straight to the op's checks, which name the argument where autograd would not.
  template <typename Function, auto kPlain>
  static Result with_autograd(Arguments... arguments) {
    if (needs_formula(arguments...)) {
      const BelowAutocast guard;
      return kPlain(arguments...);
    }
    if (any_needs_gradient(arguments...) && !(is_undefined(arguments) || ...)) {
      return as_result(Function::apply(arguments...));
    }
    const BelowAutograd guard;
    return kEntry(arguments...);
  }

  template <typename Policy>
  static Result with_autocast(Arguments... arguments) {
    const BelowAutocast guard;
    const Policy policy(arguments...);
    return kEntry(autocast::apply(policy, arguments)...);
  }

  torch::Library& library_;
  std::string name_;
};

/// Defines a public op. The result's methods add the op's kernels.
template <auto kEntry>
OpRegistration<kEntry> register_op(torch::Library& library, const std::string& schema) {
  return {library, schema};
}

/// Defines an op that only an autograd Function calls, such as a backward, with its kernel for the CPU and for Meta
/// tensors. Being a dispatcher op lets torch.compile trace the call. The op has no derivative of its own.
template <auto kHostKernel>
void register_internal_op(torch::Library& library, const std::string& schema) {
  const std::string name = name_in_schema(schema);
  library.def(schema.c_str());
  register_host_kernel<kHostKernel>(library, name);
  library.impl(name.c_str(), c10::DispatchKey::Autograd, no_second_derivative());
}

}  // namespace fusekit

// Argument checks whose messages name the op, the argument, what was expected and what came.
// The checks use symbolic sizes, so that Meta kernels can share them.
#pragma once

#include <ATen/core/Tensor.h>

namespace fusekit {

/// A tensor and its name in the op's schema.
struct Argument {
  const char* name;
  const at::Tensor& tensor;
};

class Checks {
 public:
  explicit constexpr Checks(const char* op) : op_(op) {}

  /// Throws "fusekit::OP: MESSAGE" unless `holds`.
  template <typename... Message>
  void that(bool holds, const Message&... message) const {
    TORCH_CHECK(holds, "fusekit::", op_, ": ", message...);
  }

  /// The dtype is bf16, fp16 or fp32, or fp64 off the GPU.
  void floating(Argument argument) const;
  void min_rank(Argument argument, int64_t rank) const;
  void rank(Argument argument, int64_t rank) const;
  void shape(Argument argument, c10::SymIntArrayRef expected) const;
  void same_device(Argument argument, Argument model) const;
  void same_dtype(Argument argument, Argument model) const;
  void same_dtype_or_fp32(Argument argument, Argument model) const;
  /// `stream` has x's device, and x's dtype or, as mixed-precision training keeps it, fp32 beside a 16-bit x.
  void residual_stream(Argument stream, Argument x) const;
  /// `weight` is `[N, K]` for an x of `[..., K]`, `bias` is `[N]` or undefined, and both have x's device and dtype.
  void projection(Argument weight, Argument bias, Argument x) const;
  /// `argument` has the device, dtype and shape of `model`.
  void alike(Argument argument, Argument model) const;
  /// Each element has an address of its own. A lazily cloned tensor gets memory of its own here.
  void writable(Argument argument) const;

 private:
  /// The tensor is defined and has its memory. `floating` and `same_device` include this check.
  void present(Argument argument) const;

  const char* op_;
};

/// "bf16", "fp32", "int64" and so on.
std::string_view dtype_name(at::ScalarType dtype);

}  // namespace fusekit

// Running sums with autograd. The dispatcher op is `torch.ops.fusekit.cumsum`.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <string>

namespace fusekit {

/// The options combine freely: `cumsum(g, 1, {.reverse = true, .chunk_size = 64})`.
struct CumsumOptions {
  /// Sum from the far end of each sequence or chunk. The places where the sum restarts do not move.
  bool reverse = false;
  /// Leave each position's own value out of its sum.
  bool exclusive = false;
  /// Restart every so many positions, counted from a sequence's start.
  std::optional<std::int64_t> chunk_size = std::nullopt;
  /// Ascending offsets along `dim`: 1-D, int32 or int64, on x's device. Sequence i is
  /// `[cu_seqlens[i], cu_seqlens[i + 1])`. The sum restarts with each, and positions that none covers are 0.
  std::optional<at::Tensor> cu_seqlens = std::nullopt;
  /// Multiplies each sum before it is rounded.
  std::optional<double> scale = std::nullopt;
  /// The result's dtype, by default x's.
  std::optional<at::ScalarType> out_dtype = std::nullopt;
  /// "auto", "scan", or "matmul", which multiplies tiles by a triangle of ones on the tensor cores.
  std::string algorithm = "auto";
};

/// The running sum of `x` along `dim`, accumulated in fp32 and rounded once. It has the same bits on every run, and
/// no value outside a sum's own terms changes it. A wrong argument throws c10::Error.
at::Tensor cumsum(const at::Tensor& x, std::int64_t dim, const CumsumOptions& options = {});

}  // namespace fusekit

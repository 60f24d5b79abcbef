// What cumsum's Meta, CPU and CUDA sides share.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "cumsum/plan.h"

namespace fusekit::scan {

/// The op's arguments, checked and with their defaults filled in.
struct Arguments {
  Arguments(const at::Tensor& input, int64_t axis, bool reversed, bool excludes_own, std::optional<int64_t> chunk,
            const std::optional<at::Tensor>& offsets, std::optional<double> factor,
            std::optional<at::ScalarType> result_dtype, std::string_view algorithm_name);

  const at::Tensor& x;
  int64_t dim;  ///< not negative
  bool reverse;
  bool exclusive;
  std::optional<int64_t> chunk_size;
  at::Tensor cu_seqlens;  ///< may be undefined
  double scale;
  at::ScalarType out_dtype;
  Algorithm algorithm;
};

/// Gives `kKernel` the signature of the schema.
template <at::Tensor (*kKernel)(const Arguments&)>
at::Tensor with_checked_arguments(const at::Tensor& x, int64_t dim, bool reverse, bool exclusive,
                                  std::optional<int64_t> chunk_size, const std::optional<at::Tensor>& cu_seqlens,
                                  std::optional<double> scale, std::optional<at::ScalarType> out_dtype,
                                  std::string_view algorithm) {
  return kKernel({x, dim, reverse, exclusive, chunk_size, cu_seqlens, scale, out_dtype, algorithm});
}

}  // namespace fusekit::scan

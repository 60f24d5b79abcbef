// cumsum: schema, checks, autograd, and the Meta and CPU kernels.
#include "fusekit/cumsum.h"

#include <ATen/ops/zeros_like.h>

#include <algorithm>

#include "common/checks.h"
#include "common/cu_seqlens.h"
#include "common/record_path.h"
#include "common/register_op.h"
#include "cumsum/arguments.h"

namespace fusekit {
namespace scan {
namespace {

constexpr Checks kChecks("cumsum");

Algorithm parse_algorithm(std::string_view name) {
  if (name == "scan") return Algorithm::Scan;
  if (name == "matmul") return Algorithm::Matmul;
  kChecks.that(name == "auto", "algorithm must be auto, scan or matmul, got '", name, "'");
  return Algorithm::Auto;
}

}  // namespace

Arguments::Arguments(const at::Tensor& input, int64_t axis, bool reversed, bool excludes_own,
                     std::optional<int64_t> chunk, const OptionalTensor& offsets, std::optional<double> factor,
                     std::optional<at::ScalarType> result_dtype, std::string_view algorithm_name)
    : x(input),
      dim(axis),
      reverse(reversed),
      exclusive(excludes_own),
      chunk_size(chunk),
      cu_seqlens(offsets.value_or(at::Tensor())),
      scale(factor.value_or(1.0)),
      out_dtype(result_dtype.value_or(input.scalar_type())),
      algorithm(parse_algorithm(algorithm_name)) {
  kChecks.floating({"x", x});
  const int64_t rank = std::max<int64_t>(x.dim(), 1);  // as in ATen, a scalar counts as a sequence of one
  kChecks.that(dim >= -rank && dim < rank, "dim must be in [", -rank, ", ", rank - 1, "] for x of shape ",
               x.sym_sizes(), ", got ", dim);
  if (dim < 0) dim += rank;
  kChecks.that(chunk_size.value_or(1) >= 1, "chunk_size must be at least 1, got ", chunk_size.value_or(1));
  kChecks.that(out_dtype == at::kBFloat16 || out_dtype == at::kHalf || out_dtype == at::kFloat ||
                   (out_dtype == at::kDouble && !x.is_cuda()),
               "out_dtype must be ", x.is_cuda() ? "bf16, fp16 or fp32 on a GPU" : "bf16, fp16, fp32 or fp64", ", got ",
               dtype_name(out_dtype));
  if (cu_seqlens.defined()) check_cu_seqlens(kChecks, cu_seqlens, {"x", x});
}

namespace {

/// Sums along the last dimension, without restarts.
at::Tensor running_sum(const at::Tensor& x, const Arguments& arguments) {
  at::Tensor terms = arguments.reverse ? x.flip(-1) : x;
  if (arguments.exclusive) {
    terms = terms.roll(1, -1);
    terms.select(-1, 0).zero_();
  }
  const at::Tensor sums = terms.cumsum(-1).mul(arguments.scale);
  return arguments.reverse ? sums.flip(-1) : sums;
}

/// Sums one sequence, which runs along the last dimension: first its whole chunks, then the rest.
void sum_sequence(const at::Tensor& y, const at::Tensor& x, const Arguments& arguments) {
  const int64_t length = x.size(-1);
  if (length == 0) return;
  const int64_t chunk = std::min(arguments.chunk_size.value_or(length), length);
  const int64_t whole = length - length % chunk;
  const at::Tensor chunks = x.slice(-1, 0, whole).unflatten(-1, {whole / chunk, chunk});
  y.slice(-1, 0, whole).copy_(running_sum(chunks, arguments).flatten(-2));
  if (whole < length) y.slice(-1, whole).copy_(running_sum(x.slice(-1, whole), arguments));
}

/// The op in differentiable ATen calls.
at::Tensor forward_plain(const Arguments& arguments) {
  const BelowAutocast guard;
  at::Tensor result =
      at::zeros_like(arguments.x, arguments.x.options().dtype(arguments.out_dtype), at::MemoryFormat::Contiguous);
  const auto dim_last = [&](const at::Tensor& tensor) { return tensor.unsqueeze(-1).transpose(arguments.dim, -1); };
  const at::Tensor x =
      dim_last(arguments.out_dtype == at::kDouble ? arguments.x.to(at::kDouble) : widened(arguments.x));
  const at::Tensor y = dim_last(result);
  const std::vector<int64_t> offsets = read_offsets(kChecks, arguments.cu_seqlens, x.size(-1));
  for (size_t i = 1; i < offsets.size(); ++i) {
    sum_sequence(y.slice(-1, offsets[i - 1], offsets[i]), x.slice(-1, offsets[i - 1], offsets[i]), arguments);
  }
  return result;
}

at::Tensor forward_host(const Arguments& arguments) {
  const at::Tensor& x = arguments.x;
  if (x.is_meta()) return at::empty_symint(x.sym_sizes(), x.options().dtype(arguments.out_dtype));
  record_path("cpu");
  return forward_plain(arguments);
}

/// The backward is the same op run the other way, and so has derivatives of every order.
struct Cumsum : torch::autograd::Function<Cumsum> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, int64_t dim, const CumsumOptions& options) {
    const BelowAutograd guard;
    context->save_for_backward({options.cu_seqlens.value_or(at::Tensor())});
    context->saved_data = {{"dim", dim},
                           {"reverse", options.reverse},
                           {"exclusive", options.exclusive},
                           {"chunk_size", options.chunk_size},
                           {"scale", options.scale},
                           {"dtype", x.scalar_type()},
                           {"algorithm", options.algorithm}};
    return cumsum(x, dim, options);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    auto& saved = context->saved_data;
    const CumsumOptions options{.reverse = !saved["reverse"].toBool(),
                                .exclusive = saved["exclusive"].toBool(),
                                .chunk_size = saved["chunk_size"].toOptional<int64_t>(),
                                .cu_seqlens = if_defined(context->get_saved_variables()[0]),
                                .scale = saved["scale"].toOptional<double>(),
                                .out_dtype = saved["dtype"].toScalarType(),
                                .algorithm = saved["algorithm"].toStringRef()};
    return {cumsum(grads[0], saved["dim"].toInt(), options), at::Tensor(), at::Tensor()};
  }
};

/// The Function takes the options as one struct, so the op has an autograd kernel of its own.
at::Tensor forward_autograd(const at::Tensor& x, int64_t dim, bool reverse, bool exclusive,
                            std::optional<int64_t> chunk_size, const OptionalTensor& cu_seqlens,
                            std::optional<double> scale, std::optional<at::ScalarType> out_dtype,
                            std::string_view algorithm) {
  if (needs_formula(x)) {
    return forward_plain({x, dim, reverse, exclusive, chunk_size, cu_seqlens, scale, out_dtype, algorithm});
  }
  const CumsumOptions options{reverse, exclusive, chunk_size, cu_seqlens, scale, out_dtype, std::string(algorithm)};
  if (any_needs_gradient(x)) return Cumsum::apply(x, dim, options);
  const BelowAutograd guard;
  return cumsum(x, dim, options);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(fusekit, library) {
  register_op<forward_autograd>(
      library,
      "cumsum(Tensor x, int dim, *, bool reverse=False, bool exclusive=False, int? chunk_size=None, "
      "Tensor? cu_seqlens=None, float? scale=None, ScalarType? out_dtype=None, str algorithm=\"auto\") -> Tensor")
      .host<with_checked_arguments<forward_host>>()
      .differentiable<forward_autograd>();
}

}  // namespace scan

at::Tensor cumsum(const at::Tensor& x, int64_t dim, const CumsumOptions& options) {
  static const auto op = find_op<decltype(scan::forward_autograd)>("fusekit::cumsum");
  scan::kChecks.that(x.defined(), "x must be a tensor, got an undefined one");
  return op.call(x, dim, options.reverse, options.exclusive, options.chunk_size, options.cu_seqlens, options.scale,
                 options.out_dtype, options.algorithm);
}

}  // namespace fusekit

// cumsum on a GPU: from tensors to launches.
#include <torch/library.h>

#include "common/cu_seqlens.h"
#include "common/gpu_call.h"
#include "common/record_path.h"
#include "cumsum/arguments.h"
#include "cumsum/kernels.h"

namespace fusekit::scan {
namespace {

std::optional<Layout> layout_of(const at::Tensor& x, int64_t dim) {
  return make_layout(x.sizes().data(), x.strides().data(), x.dim(), dim);
}

at::Tensor forward(const Arguments& arguments) {
  at::Tensor x = arguments.x;
  GpuCall call(x);
  at::Tensor y = call.empty(x.sizes(), arguments.out_dtype);
  if (y.numel() == 0) return y;

  std::optional<Layout> layout = layout_of(x, arguments.dim);
  if (!layout) {
    x = x.contiguous();
    layout = layout_of(x, arguments.dim);
  }
  const Problem problem{.layout = layout.value(),
                        .dtype = dtype_of(x),
                        .out_dtype = dtype_of(y),
                        .aligned = reinterpret_cast<uintptr_t>(x.const_data_ptr()) % kVectorBytes == 0,
                        .chunk_size = arguments.chunk_size,
                        .has_offsets = arguments.cu_seqlens.defined(),
                        .algorithm = arguments.algorithm};
  const bool bare = !arguments.exclusive && arguments.scale == 1;
  if (bare && problem.layout.rows.size == 1 && !problem.has_offsets) {  // a decoding step has nothing to add
    record_path("fallback_copy");
    return y.copy_(x);
  }
  const bool plain = bare && !arguments.reverse;
  if (const std::optional<LinePlan> lines = plain ? make_line_plan(problem) : std::nullopt) {
    void* totals = lines->tiles > 1 ? call.scratch(lines->scratch_floats() * size_of(DType::Float)) : nullptr;
    record_path("cumsum_scan_lines");
    launch_line_scan({x.const_data_ptr(), y.data_ptr(), static_cast<float*>(totals), problem.dtype, *lines},
                     call.stream());
    return y;
  }

  const Plan plan = make_plan(problem, call.device().sm_count);
  void* scratch = plan.chained ? call.scratch(plan.scratch_words() * int64_t{sizeof(uint32_t)}) : nullptr;
  if (recording_paths()) record_path(path_name(plan));
  launch_cumsum({.x = x.const_data_ptr(),
                 .y = y.data_ptr(),
                 .scratch = static_cast<uint32_t*>(scratch),
                 .x_dtype = dtype_of(x),
                 .y_dtype = dtype_of(y),
                 .scale = static_cast<float>(arguments.scale),
                 .exclusive = arguments.exclusive,
                 .segments = {plan.layout.rows.size, plan.period, plan.chunk, offsets_of(arguments.cu_seqlens),
                              arguments.reverse},
                 .plan = plan},
                call.stream());
  return y;
}

}  // namespace

TORCH_LIBRARY_IMPL(fusekit, CUDA, library) { library.impl("cumsum", TORCH_FN(with_checked_arguments<forward>)); }

}  // namespace fusekit::scan

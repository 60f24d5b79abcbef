// The chunked path of wkv7 and rwkv7_mix: from tensors to launches.
#include "rwkv7/chunked/path.h"

#include <limits>

#include "common/cu_seqlens.h"
#include "common/gpu_call.h"
#include "common/record_path.h"
#include "rwkv7/chunked/kernels.h"
#include "rwkv7/padding.h"

namespace fusekit::rwkv7::chunked {
namespace {

constexpr int64_t kLargestIndex = std::numeric_limits<int>::max();

/// `tensor` as the kernels can address it, if they can.
std::optional<Tokens> as_tokens(const at::Tensor& tensor) {
  if (tensor.stride(3) != 1 || (tensor.size(2) > 1 && tensor.stride(2) != tensor.size(3))) return std::nullopt;
  const std::optional<Rows> rows = as_rows(tensor.select(2, 0));
  if (!rows || !rows->vectorized || rows->inner_size != 0) return std::nullopt;
  const int64_t stride = rows->inner_stride * tensor.element_size();
  if (stride > kLargestIndex) return std::nullopt;
  return Tokens{rows->data, static_cast<uint32_t>(stride)};
}

/// For a contiguous tensor of `[B, T, H, D]`, which may be undefined.
Tokens dense_tokens(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {address_of(tensor), static_cast<uint32_t>(tensor.size(2) * tensor.size(3) * tensor.element_size())};
}

/// What both directions hand to their launchers. Keeps the copies of inputs that the kernels cannot read in place.
class Launch {
 public:
  Launch(const Arguments& arguments, Direction direction) : call(arguments[kR]), arguments_(arguments) {
    const at::Tensor& r = arguments[kR];
    inputs = {.dtype = dtype_of(r),
              .wide_w = arguments[kW].scalar_type() == at::kFloat,
              .mix = arguments.is_mix(),
              .heads = static_cast<int>(r.size(2)),
              .dim = static_cast<int>(r.size(3)),
              .tokens = {tokens(r), tokens(arguments[kW]), tokens(arguments[kK]), tokens(arguments[kV]),
                         tokens(arguments[kA]), tokens(arguments[kB])},
              .parameters = {},
              .norm = {static_cast<float>(arguments.eps), static_cast<float>(arguments.padding),
                       1 / static_cast<float>(r.size(3) - arguments.padding)}};
    for (int input = kKk; input < std::ssize(arguments.inputs); ++input) {
      inputs.parameters.at(input - kKk) = {dense(arguments.inputs[input]), dtype_of(arguments.inputs[input])};
    }
    plan = make_plan(sequences_of(r, arguments.cu_seqlens), inputs.heads, inputs.dim, direction, call.device());
  }

  Tokens tokens(const at::Tensor& tensor) {
    if (is_dense_and_aligned(tensor)) return dense_tokens(tensor);
    const std::optional<Tokens> in_place = as_tokens(tensor);
    return in_place ? *in_place : dense_tokens(copy_of(tensor));
  }

  States states(const at::Tensor& entering, const at::Tensor& leaving) {
    const int64_t cut_floats = plan.cut_slots() * inputs.heads * 2 * inputs.dim * inputs.dim;
    return {static_cast<const float*>(dense(entering)), leaving.defined() ? leaving.data_ptr<float>() : nullptr,
            plan.cuts() ? static_cast<float*>(call.scratch(cut_floats * size_of(DType::Float))) : nullptr};
  }

  Saved saved(const at::Tensor& bytes) {
    if (!bytes.defined()) return {};
    char* checkpoints = static_cast<char*>(dense(bytes));
    if (!inputs.mix) return {checkpoints, {}};
    return {checkpoints,
            {checkpoints + checkpoint_bytes(arguments_).expect_int(),
             static_cast<uint32_t>(inputs.heads * inputs.dim * size_of(DType::BFloat16))}};
  }

  void record(const char* suffix) const {
    if (!recording_paths()) return;
    record_path(c10::str(inputs.mix ? "rwkv7_mix" : "wkv7", "_chunked", plan.cuts() ? "_cut" : "", suffix));
  }

  GpuCall call;
  Inputs inputs;
  Plan plan;

 private:
  const at::Tensor& copy_of(const at::Tensor& tensor) {
    return copies_.emplace_back(tensor.clone(at::MemoryFormat::Contiguous));
  }

  void* dense(const at::Tensor& tensor) {
    if (!tensor.defined()) return nullptr;
    return address_of(is_dense_and_aligned(tensor) ? tensor : copy_of(tensor));
  }

  const Arguments& arguments_;
  std::vector<at::Tensor> copies_;
};

void forward(const Arguments& arguments, const Outputs& outputs) {
  Launch launch(arguments, Direction::Forward);
  launch.record("");
  launch_forward(launch.inputs, launch.states(arguments.state, outputs.state), dense_tokens(outputs.y),
                 launch.saved(outputs.saved), launch.plan, launch.call.stream());
}

void backward(const Arguments& arguments, const Upstream& upstream, const rwkv7::Gradients& wanted) {
  Launch launch(arguments, Direction::Backward);
  Gradients gradients{launch.tokens(upstream.dy),
                      {dense_tokens(wanted[kR]), dense_tokens(wanted[kW]), dense_tokens(wanted[kK]),
                       dense_tokens(wanted[kV]), dense_tokens(wanted[kA]), dense_tokens(wanted[kB])},
                      {}};
  for (int input = kKk; input < std::ssize(wanted.inputs); ++input) {
    gradients.parameters.at(input - kKk) =
        launch.call.column_sums(wanted.inputs[input], static_cast<int>(launch.plan.segment_slots()));
  }
  launch.record("_backward");
  launch_backward(launch.inputs, launch.states(upstream.dstate, wanted.state), gradients, launch.saved(upstream.saved),
                  launch.plan, launch.call.stream());
}

constexpr Path kWhole{forward, backward};
constexpr Path kPadded{
    [](const Arguments& given, const auto&... rest) { padded_forward(kWhole, padded_size(given), given, rest...); },
    [](const Arguments& given, const auto&... rest) { padded_backward(kWhole, padded_size(given), given, rest...); }};

/// The kernels count tokens, CTAs and the bytes of a token in 32 bits. No grid has more CTAs than this estimate.
bool fits_indices(const Arguments& arguments) {
  const at::Tensor& r = arguments[kR];
  const int64_t tokens = r.size(0) * r.size(1);
  const int64_t size = padded_size(arguments);
  const int64_t ctas = (tokens / kChunk + arguments.sequence_count.expect_int() * size / kChunk) * r.size(2);
  return std::max({tokens + kChunk, ctas, r.size(2) * size * size_of(DType::Float)}) <= kLargestIndex;
}

}  // namespace

Path cuda_path(const Arguments& arguments, Path otherwise) {
  if (!suits(arguments) || !fits_indices(arguments)) return otherwise;
  const int dim = static_cast<int>(padded_size(arguments));
  const GpuCall call(arguments[kR]);
  const Path& path = dim == arguments[kR].size(3) ? kWhole : kPadded;
  return {forward_runs(dim, call.device()) ? path.forward : otherwise.forward,
          backward_runs(dim, call.device()) ? path.backward : otherwise.backward};
}

}  // namespace fusekit::rwkv7::chunked

// linear_cross_entropy on a GPU: the launches for each chunk of tokens.
#include <ATen/ops/zeros_like.h>
#include <torch/library.h>

#include <numbers>

#include "common/checks.h"
#include "common/dispatch.h"
#include "common/record_path.h"
#include "gemm/epilogues/fp32_product.h"
#include "gemm/operand_copies.h"
#include "gemm/run.h"
#include "loss/chunks.h"
#include "loss/loss.h"
#include "loss/products.h"

namespace fusekit {
namespace {

template <typename T>
T* pointer_to(const at::Tensor& tensor) {
  return tensor.defined() ? static_cast<T*>(address_of(tensor)) : nullptr;
}

LogitTransform logit_transform(const LossOptions& options) {
  return {static_cast<float>(options.logit_scale / options.softcap.value_or(1)),
          static_cast<float>(options.softcap.value_or(options.logit_scale) * std::numbers::log2e),
          options.softcap.has_value()};
}

class ChunkLoop {
 public:
  ChunkLoop(const LossInputs& inputs, const LossWork& work)
      : call_(inputs.x),
        inputs_(inputs),
        work_(work),
        pending_(work.pending),
        tokens_(static_cast<int>(inputs.x.size(0))),
        chunk_rows_(static_cast<int>(work.chunk_rows.expect_int())),
        weight_(inputs.weight),
        token_weights_(inputs.token_weights.defined() ? inputs.token_weights.contiguous() : at::Tensor()) {}

  /// Returns the number of tokens that count.
  at::Tensor run() {
    at::Tensor count = call_.empty({}, at::kFloat);
    allocate();
    record_path("loss_chunks");
    launch_compaction({chunk_.targets, inputs_.options.ignore_index, tokens_, chunk_rows_,
                       static_cast<float>(inputs_.options.logit_scale / gradient_headroom(chunk_.job.narrow_range)),
                       inputs_.reduction == LossReduction::Mean, order_, live_, pointer_to<int>(pending_.last_live),
                       pointer_to<float>(count), pointer_to<float>(pending_.unit), chunk_.token_losses,
                       pointer_to<float>(pending_.dx_scales)},
                      call_.stream());
    for (int chunk = 0; chunk < ceil_div(tokens_, chunk_rows_); ++chunk) run_chunk(chunk);
    if (dbias_.defined()) pending_.dbias.copy_(dbias_.select(1, 0));
    return count;
  }

 private:
  template <typename T>
  T* scratch(int64_t count) {
    return static_cast<T*>(call_.scratch(count * int64_t{sizeof(T)}));
  }

  /// Allocates the scratch memory, and describes what all chunks have in common.
  void allocate() {
    const at::Tensor& x = inputs_.x;
    const LossOptions& options = inputs_.options;
    const int64_t vocabulary = weight_.size(0);
    const int64_t segments = ceil_div(vocabulary, kLeastSegmentColumns) * chunk_rows_;
    const bool on_hopper = logits_run_on_hopper(call_, pending_.last_x, weight_);
    at::Tensor none;
    if (on_hopper) pad_for_tma(call_, weight_, none);
    order_ = scratch<int>(tokens_);
    live_ = scratch<int>(ceil_div(tokens_, chunk_rows_));
    auto* const tokens = scratch<TokenRow>(chunk_rows_);
    chunk_ = {
        .dtype = dtype_of(x),
        .width = static_cast<int>(x.size(1)),
        .job = {.logits = logit_transform(options),
                .narrow_range = x.scalar_type() == at::kHalf,
                .vocabulary = static_cast<int>(vocabulary),
                .tokens = tokens,
                .segments = scratch<Segment>(segments),
                .logit_sums = options.label_smoothing > 0 ? scratch<float>(segments) : nullptr},
        .dead_row_multiple = on_hopper ? kTileKBytes / size_of(dtype_of(x)) : chunk_rows_,
        .x = call_.rows(x),
        .weight = call_.rows(weight_),
        .bias = call_.rows(inputs_.bias),
        .targets = {address_of(inputs_.target), inputs_.target.stride(0), inputs_.target.scalar_type() == at::kLong},
        .token_weights = pointer_to<float>(token_weights_),
        .label_smoothing = static_cast<float>(options.label_smoothing),
        .z_loss = static_cast<float>(options.z_loss),
        .tokens = tokens,
        .token_losses = pointer_to<float>(work_.token_losses),
        .chunk_x = call_.rows(pending_.last_x)};
    if (!pending_.last_dlogits.defined()) return;

    if (work_.stores_tanh) tanh_ = empty_padded(chunk_rows_, vocabulary, kLogitsMultiple, x.options());
    if (pending_.dx.defined()) dx_ = empty_padded(chunk_rows_, x.size(1), kWidthMultiple, pending_.unit.options());
    if (pending_.dbias.defined()) {
      bias_operand_ = call_.empty({chunk_rows_, kBiasColumns}, x.scalar_type());
      dbias_ = call_.empty({vocabulary, kBiasColumns}, at::kFloat);
    }
    chunk_.dlogits = as_matrix(pending_.last_dlogits);
    chunk_.tanh = as_matrix(tanh_);
    chunk_.updates = scratch<RowUpdate>(chunk_rows_);
    chunk_.row_scales = scratch<float>(chunk_rows_);
    chunk_.bias_operand = pointer_to<void>(bias_operand_);
  }

  void run_chunk(int number) {
    const int first = number * chunk_rows_;
    const int rows = std::min(chunk_rows_, tokens_ - first);
    const auto part = [&](const at::Tensor& all) {
      return all.defined() && rows < chunk_rows_ ? all.narrow(0, 0, rows) : all;
    };
    const at::Tensor x = part(pending_.last_x);
    const at::Tensor dlogits = part(pending_.last_dlogits);
    chunk_.job.rows = rows;
    chunk_.order = order_ + first;
    chunk_.live = live_ + number;

    launch_gather(chunk_, call_.stream());
    run_logits_product(call_, {x, weight_, inputs_.bias, dlogits, part(tanh_)}, chunk_);
    launch_softmax(chunk_, call_.stream());
    if (!dlogits.defined()) return;

    const EpilogueTraits* const family = &Fp32Product::kTraits;
    const auto sum_over_tokens = [&](const at::Tensor& operand, const at::Tensor& sum) -> GemmArguments {
      return {.a = dlogits.t(),
              .b = operand,
              .outputs = {sum},
              .epilogue = family,
              .accumulates = number > 0,
              .live_k = chunk_.live};
    };
    std::vector<GemmArguments> products;
    if (dx_.defined()) {
      products.push_back(
          {.a = dlogits, .b = weight_, .outputs = {part(dx_)}, .epilogue = family, .live_m = chunk_.live});
    }
    if (pending_.dweight.defined() && first + rows < tokens_) products.push_back(sum_over_tokens(x, pending_.dweight));
    if (dbias_.defined()) products.push_back(sum_over_tokens(part(bias_operand_), dbias_));
    run_fp32_products(call_, products);
    if (dx_.defined()) {
      const Rows dx = call_.rows(pending_.dx);
      Rows sums = call_.rows(dx_);
      sums.vectorized = dx.vectorized;  // a thread's vector of 16-bit elements is two vectors of sums
      launch_scatter(chunk_, sums, pointer_to<float>(pending_.unit), dx, pointer_to<float>(pending_.dx_scales),
                     call_.stream());
    }
  }

  GpuCall call_;
  const LossInputs& inputs_;
  const LossWork& work_;
  const PendingGradients& pending_;
  int tokens_;
  int chunk_rows_;
  at::Tensor weight_;
  at::Tensor token_weights_;
  at::Tensor tanh_, dx_, bias_operand_, dbias_;
  int* order_ = nullptr;
  int* live_ = nullptr;
  LossChunk chunk_{};
};

at::Tensor run_loss_on_gpu(const LossInputs& inputs, const LossWork& work) {
  const BelowAutocast guard;
  constexpr int64_t kMostExtent = kMaxTmaExtent / 2;
  Checks("linear_cross_entropy")
      .that(std::max({inputs.x.size(0), inputs.x.size(1), inputs.weight.size(0)}) <= kMostExtent,
            "the tokens, the width and the vocabulary must each be under 2^30, got x of shape ", inputs.x.sizes(),
            " and weight of shape ", inputs.weight.sizes());
  if (inputs.x.size(0) > 0) return ChunkLoop(inputs, work).run();
  if (work.pending.dbias.defined()) work.pending.dbias.zero_();
  return work.pending.unit.zero_();
}

void finish_loss_on_gpu(const at::Tensor& grad, const PendingGradients& pending, const at::Tensor& dx,
                        const at::Tensor& dweight) {
  const BelowAutocast guard;
  GpuCall call(grad);
  if (dx.defined() && dx.numel() > 0) {
    record_path("loss_backward");
    const at::Tensor scales = pending.dx_scales.contiguous();
    launch_row_scaling({dtype_of(dx), dx.size(0), dx.size(1), call.rows(pending.dx), call.rows(dx),
                        pointer_to<float>(scales), pointer_to<float>(grad)},
                       plan_column_tiles(dx.size(0), dx.size(1), dtype_of(dx), /*sums_columns=*/false, call.device()),
                       call.stream());
  }
  if (dweight.defined() && dweight.numel() > 0) {
    run_scaled_total(call, pending.last_dlogits.t(), pending.last_x, pending.last_live, pending.dweight,
                     grad.mul(pending.unit), dweight);
  }
}

}  // namespace

TORCH_LIBRARY_IMPL(fusekit, CUDA, library) {
  library.impl("_linear_cross_entropy", TORCH_FN(loss_kernel<run_loss_on_gpu>));
  library.impl("_linear_cross_entropy_backward", TORCH_FN(loss_backward_kernel<finish_loss_on_gpu>));
}

}  // namespace fusekit

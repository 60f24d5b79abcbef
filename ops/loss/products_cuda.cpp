#include "loss/products.h"

#include <ATen/ops/mul.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros_like.h>

#include "common/record_path.h"
#include "common/tensors.h"
#include "gemm/epilogues/exponentials.h"
#include "gemm/epilogues/scaled_total.h"
#include "gemm/fallback.h"
#include "gemm/operand_copies.h"
#include "gemm/run.h"
#include "gemm/tma_store.h"
#include "loss/chunks.h"

namespace fusekit {
namespace {

/// The fallback goes through the vocabulary in even blocks, which bound its fp32 scratch memory.
/// A small block may leave cuBLAS a poor last wave, so blocks are larger where no logits are stored.
int64_t vocabulary_block(int64_t other_side, int64_t vocabulary, bool beside_logits = true) {
  const int64_t elements = int64_t{beside_logits ? 16 : 64} << 20;
  constexpr int64_t kMostSegments = 1024;
  const int64_t segments = ceil_div(vocabulary, kFallbackSegmentColumns);
  const int64_t most =
      std::clamp<int64_t>(elements / std::max<int64_t>(other_side, 1) / kFallbackSegmentColumns, 1, kMostSegments);
  return ceil_div(segments, ceil_div(segments, most)) * kFallbackSegmentColumns;
}

}  // namespace

bool loss_runs_on_hopper(const GpuCall& call, const at::Tensor& x) {
  return x.element_size() == 2 && x.numel() > 0 && hopper_gemm_allowed(dtype_of(x), call.device());
}

bool logits_run_on_hopper(const GpuCall& call, const at::Tensor& x, const at::Tensor& weight) {
  return loss_runs_on_hopper(call, x) && (by_rows(weight) || by_columns(weight) || should_pad(call, x, weight.t()));
}

void run_logits_product(GpuCall& call, const LogitsProduct& product, LossChunk& chunk) {
  if (logits_run_on_hopper(call, product.x, product.weight)) {
    const GemmArguments arguments{.a = product.x,
                                  .b = product.weight.t(),
                                  .outputs = {product.dlogits, product.tanh},
                                  .epilogue = &Exponentials::kTraits,
                                  .inputs = {product.bias},
                                  .live_m = chunk.live,
                                  .family_arguments = FamilyArguments(chunk.job)};
    chunk.segment_columns = gemm_tile_width(call, arguments);
    run_gemm(call, arguments);
    return;
  }
  record_path("fallback_cublas");
  chunk.segment_columns = kFallbackSegmentColumns;
  const int64_t vocabulary = product.weight.size(0);
  // fp32 logits that are stored need no scratch memory, and so no blocks but for the grid's limit.
  const bool in_place = product.dlogits.defined() && product.dlogits.scalar_type() == at::kFloat;
  const int64_t block = vocabulary_block(in_place ? 0 : product.x.size(0), vocabulary, product.dlogits.defined());
  const at::Tensor scratch = in_place ? product.dlogits : call.empty({product.x.size(0), block}, at::kFloat);
  for (int64_t first = 0; first < vocabulary; first += block) {
    const at::Tensor weight = product.weight.slice(0, first, first + block);
    const at::Tensor products = scratch.narrow(1, in_place ? first : 0, weight.size(0));
    multiply_into_fp32(products, product.x, weight.t());
    launch_exponentials(chunk, as_matrix(products), static_cast<int>(first), call.stream());
  }
}

void run_fp32_products(GpuCall& call, c10::ArrayRef<GemmArguments> products) {
  for (std::size_t i = 0; i < products.size(); ++i) {
    const GemmArguments& product = products[i];
    if (product.out().numel() == 0) continue;
    if (!runs_on_hopper(call, product)) {
      multiply_into_fp32(product.out(), product.a, product.b, product.accumulates);
    } else if (i + 1 < products.size() && runs_on_hopper(call, products[i + 1])) {
      run_gemm_pair(call, product, products[++i]);
    } else {
      run_gemm(call, product);
    }
  }
}

void run_scaled_total(GpuCall& call, const at::Tensor& a, const at::Tensor& b, const at::Tensor& live_k,
                      const at::Tensor& subtotal, const at::Tensor& factor, const at::Tensor& out) {
  if (loss_runs_on_hopper(call, b)) {
    const at::Tensor padded = takes_tma_stores(as_matrix(out), dtype_of(out))
                                  ? out
                                  : empty_padded(out.size(0), out.size(1), kWidthMultiple, out.options());
    // The forward padded these, but a saved-tensor hook may hand them back in any layout.
    const auto tma_rows = [&](const at::Tensor& saved) {
      return !saved.defined() || by_rows(saved) ? saved : copy_by_rows(call, saved);
    };
    run_gemm(call, {.a = tma_rows(a.t()).t(),
                    .b = tma_rows(b),
                    .outputs = {padded},
                    .epilogue = &ScaledTotal::kTraits,
                    .inputs = {tma_rows(subtotal)},
                    .live_k = live_k.const_data_ptr<int>(),
                    .family_arguments = FamilyArguments(ScaledTotal::Arguments{factor.const_data_ptr<float>()})});
    if (!padded.is_same(out)) out.copy_(padded);
    return;
  }
  record_path("fallback_cublas");
  if (!subtotal.defined() || subtotal.scalar_type() == out.scalar_type()) {
    const at::Tensor factors = at::stack({factor, subtotal.defined() ? factor : at::zeros_like(factor)});
    const GemmProblem problem = describe({.a = a, .b = b, .outputs = {out}, .inputs = {subtotal}});
    if (run_on_cublaslt(call, problem, BiasAs::MatrixC, factors.const_data_ptr<float>())) return;
  }
  const int64_t block = vocabulary_block(out.size(1), out.size(0));
  const at::Tensor scratch = call.empty({std::min(block, out.size(0)), out.size(1)}, at::kFloat);
  for (int64_t first = 0; first < out.size(0); first += block) {
    const auto part = [&](const at::Tensor& all) { return all.slice(0, first, first + block); };
    const at::Tensor total = scratch.narrow(0, 0, part(out).size(0));
    multiply_into_fp32(total, part(a), b);
    if (subtotal.defined()) total.add_(part(subtotal));
    at::Tensor target = part(out);
    at::mul_out(target, total, factor);
  }
}

}  // namespace fusekit

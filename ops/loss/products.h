// The products of linear_cross_entropy on a GPU: on the Hopper kernels in 16 bits, and otherwise through cuBLAS.
#pragma once

#include "common/gpu_call.h"
#include "gemm/arguments.h"
#include "loss/kernels.h"

namespace fusekit {

/// Whether the products of tensors like `x` run on the Hopper kernels, which skip a chunk's dead rows.
bool loss_runs_on_hopper(const GpuCall& call, const at::Tensor& x);

/// Whether the products with `weight` run there too. With few tokens, a padded copy of the weight would not pay.
bool logits_run_on_hopper(const GpuCall& call, const at::Tensor& x, const at::Tensor& weight);

/// The tensors that `chunk` points to. `dlogits` and `tanh` may be undefined.
struct LogitsProduct {
  at::Tensor x, weight, bias;
  at::Tensor dlogits, tanh;
};

/// Leaves the exponentials and their segments, and sets `chunk.segment_columns`.
void run_logits_product(GpuCall& call, const LogitsProduct& product, LossChunk& chunk);

/// Runs products of the Fp32Product family, of which neither touches another's output.
void run_fp32_products(GpuCall& call, c10::ArrayRef<GemmArguments> products);

/// out = (a @ b + subtotal) * factor. `subtotal` may be undefined, and `live_k` counts a's columns.
void run_scaled_total(GpuCall& call, const at::Tensor& a, const at::Tensor& b, const at::Tensor& live_k,
                      const at::Tensor& subtotal, const at::Tensor& factor, const at::Tensor& out);

}  // namespace fusekit

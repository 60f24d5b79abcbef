#include "common/cu_seqlens.h"

namespace fusekit {

void check_cu_seqlens(const Checks& checks, const at::Tensor& cu_seqlens, Argument x) {
  const at::ScalarType dtype = cu_seqlens.scalar_type();
  checks.that(dtype == at::kInt || dtype == at::kLong, "cu_seqlens must have dtype int32 or int64, got ",
              dtype_name(dtype));
  checks.rank({"cu_seqlens", cu_seqlens}, 1);
  checks.that(TORCH_GUARD_OR_TRUE(cu_seqlens.sym_size(0).sym_gt(0)),
              "cu_seqlens must hold at least one offset, got none");
  checks.same_device({"cu_seqlens", cu_seqlens}, x);
}

c10::SymInt checked_sequence_count(const Checks& checks, const at::Tensor& cu_seqlens, Argument x) {
  if (!cu_seqlens.defined()) return x.tensor.sym_size(0);
  check_cu_seqlens(checks, cu_seqlens, x);
  checks.that(x.tensor.sym_size(0) == 1, x.name, " must have a batch of 1 beside cu_seqlens, got shape ",
              x.tensor.sym_sizes());
  return cu_seqlens.sym_size(0) - 1;
}

std::vector<int64_t> read_offsets(const Checks& checks, const at::Tensor& cu_seqlens, int64_t length) {
  if (!cu_seqlens.defined()) return {0, length};
  // Under torch.func, a tensor is a wrapper that has no memory of its own.
  std::vector<int64_t> offsets;
  for (const at::Tensor& offset : cu_seqlens.cpu().unbind()) offsets.push_back(offset.item<int64_t>());
  int64_t least = 0;
  for (size_t i = 0; i < offsets.size(); least = offsets[i++]) {
    checks.that(offsets[i] >= least && offsets[i] <= length, "cu_seqlens must ascend within [0, ", length, "], got ",
                offsets[i], " at index ", i);
  }
  return offsets;
}

Offsets offsets_of(const at::Tensor& cu_seqlens) {
  if (!cu_seqlens.defined()) return {};
  return {cu_seqlens.const_data_ptr(), cu_seqlens.numel(), cu_seqlens.stride(0), cu_seqlens.scalar_type() == at::kLong};
}

Sequences sequences_of(const at::Tensor& x, const at::Tensor& cu_seqlens) {
  return {x.size(0) * x.size(1), x.size(1), offsets_of(cu_seqlens)};
}

}  // namespace fusekit

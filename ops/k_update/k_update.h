// What k_update's CPU and CUDA sides share.
#pragma once

#include <ATen/core/Tensor.h>

namespace fusekit {

void check_k_update(const at::Tensor& k, const at::Tensor& a, const at::Tensor& ka);

void check_k_update_backward(const at::Tensor& grad, const at::Tensor& k, const at::Tensor& a, const at::Tensor& ka);

}  // namespace fusekit

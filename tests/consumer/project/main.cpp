// Calls one op and its backward through the public header alone.
#include <ATen/ops/full.h>
#include <fusekit.h>

#include <iostream>

int main() {
  const at::Tensor k = at::full({3, 8}, 2.0F);
  const at::Tensor a = at::full({3, 8}, 3.0F);
  const at::Tensor ka = at::full({8}, 0.5F).requires_grad_();
  const at::Tensor out = fusekit::k_update(k, a, ka);
  out.sum().backward();
  std::cout << "out " << out.mean().item<float>() << ", dka " << ka.grad().mean().item<float>() << '\n';
}

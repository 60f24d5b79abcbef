#pragma once

#include "gemm/epilogues/exponentials.h"
#include "loss/segments.cuh"

namespace fusekit {

template <typename Values>
FUSEKIT_EPILOGUE void Exponentials::apply(Values& values) {
  const Exponentiation& job = values.arguments();
  values.combine(Input<0>{}, [](float value, float bias) { return value + bias; });
  if (job.logits.has_cap) {
    values.map([&](float value) { return squash<Accuracy::Fast>(job.logits, value); });
    values.keep(Output<1>{});
  }
  // The branch keeps the products in their registers; see `exponentiate`.
  if (job.logits.to_base2 != 1) values.map([&](float value) { return value * job.logits.to_base2; });
  exponentiate<Accuracy::Fast>(values.rows(), job);
}

}  // namespace fusekit

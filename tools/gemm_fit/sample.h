// The data that the GEMM's cost model is fitted to: GEMMs, and the time that each of several kernels took on them.
#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "gemm/plan.h"

namespace fusekit::fit {

/// A GEMM with dense operands, in the terms that the cost model sees.
struct Product {
  DType dtype = DType::BFloat16;  ///< BFloat16, or Float for TF32
  int64_t m = 0;
  int64_t k = 0;
  int64_t n = 0;
  bool a_k_major = true;
  bool b_k_major = true;
  bool bias = false;
  bool residual = false;
  Activation activation = Activation::None;
  bool preactivation = false;
  bool row_sums = false;

  bool operator==(const Product&) const = default;

  /// The inputs lie one after another from `inputs`, and the outputs from `outputs`. Both then point past them.
  GemmProblem place(std::byte*& inputs, std::byte*& outputs) const;
  /// For planning only: the addresses are not real.
  [[nodiscard]] GemmProblem problem() const;
};

struct Timing {
  GemmChoice choice;
  double us = 0;
};

struct Sample {
  Product product;
  std::vector<Timing> timings;
};

/// One file: the device that was timed, then a line for each sample.
struct Samples {
  GemmDevice device;
  std::vector<Sample> samples;
};

void write_header(std::ostream& out, const GemmDevice& device);
void write_sample(std::ostream& out, const Sample& sample);

/// Passes over kernels that the Hopper GEMM no longer has. Throws for a line that it cannot read.
Samples read_samples(std::istream& in);

}  // namespace fusekit::fit

#include "sample.h"

#include <algorithm>
#include <iomanip>
#include <map>
#include <sstream>
#include <stdexcept>

#include "common/arithmetic.h"

namespace fusekit::fit {

GemmProblem Product::place(std::byte*& inputs, std::byte*& outputs) const {
  const auto take = [&](std::byte*& memory, int64_t rows, int64_t columns) {
    constexpr int kAllocatorAlignment = 512;
    const Matrix matrix{memory, rows, columns, round_up(columns, vector_length(dtype)), 1};
    memory += round_up(rows * matrix.row_stride * size_of(dtype), kAllocatorAlignment);
    return matrix;
  };
  GemmProblem problem;
  problem.dtype = dtype;
  problem.a = a_k_major ? take(inputs, m, k) : take(inputs, k, m).transposed();
  problem.b = b_k_major ? take(inputs, n, k).transposed() : take(inputs, k, n);
  problem.outputs[0] = take(outputs, m, n);
  if (bias) problem.inputs[0] = {take(inputs, 1, n).data, m, n, 0, 1};
  if (residual) problem.inputs[1] = take(inputs, m, n);
  if (preactivation) problem.outputs[1] = take(outputs, m, n);
  if (row_sums) problem.a_row_sums = take(outputs, 1, m).data;
  problem.activation = activation;
  return problem;
}

GemmProblem Product::problem() const {
  constexpr uintptr_t kAnyAlignedAddress = 4096;
  auto* memory = reinterpret_cast<std::byte*>(kAnyAlignedAddress);  // NOLINT(performance-no-int-to-ptr)
  return place(memory, memory);
}

void write_header(std::ostream& out, const GemmDevice& device) {
  out << "resident_clusters";
  for (int size = 1; size <= kMaxCluster; ++size) out << ' ' << device.resident_clusters.at(size);
  out << "\ndtype m k n a_k_major b_k_major bias residual activation preactivation row_sums kernel us kernel us ...\n";
}

void write_sample(std::ostream& out, const Sample& sample) {
  const Product& p = sample.product;
  out << (p.dtype == DType::Float ? "tf32" : "bf16") << ' ' << p.m << ' ' << p.k << ' ' << p.n << ' ' << p.a_k_major
      << ' ' << p.b_k_major << ' ' << p.bias << ' ' << p.residual << ' ' << to_string(p.activation) << ' '
      << p.preactivation << ' ' << p.row_sums << std::setprecision(4);
  for (const Timing& timing : sample.timings) out << ' ' << timing.choice.name() << ' ' << timing.us;
  out << '\n' << std::flush;
}

Samples read_samples(std::istream& in) {
  std::map<std::string, GemmChoice> choices;
  for (const GemmChoice& choice : all_gemm_choices()) choices[choice.name()] = choice;

  Samples file;
  std::string line;
  in >> line;
  for (int size = 1; size <= kMaxCluster; ++size) in >> file.device.resident_clusters.at(size);
  if (!std::getline(in >> std::ws, line)) throw std::runtime_error("the samples have no header");
  while (std::getline(in, line)) {
    std::istringstream fields(line);
    Product p;
    std::string dtype;
    std::string activation;
    fields >> dtype >> p.m >> p.k >> p.n >> p.a_k_major >> p.b_k_major >> p.bias >> p.residual >> activation >>
        p.preactivation >> p.row_sums;
    const auto* const named = std::ranges::find(kActivationNames, activation);
    if (!fields || named == kActivationNames.end()) throw std::runtime_error("cannot read the sample: " + line);
    p.dtype = dtype == "tf32" ? DType::Float : DType::BFloat16;
    p.activation = static_cast<Activation>(named - kActivationNames.begin());

    Sample& sample = file.samples.emplace_back(Sample{p, {}});
    std::string kernel;
    for (double us = 0; fields >> kernel >> us;) {
      if (choices.contains(kernel)) sample.timings.push_back({choices[kernel], us});
    }
  }
  return file;
}

}  // namespace fusekit::fit

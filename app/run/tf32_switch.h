#pragma once

#include <ATen/Context.h>

namespace fusekit::app {

/// Sets LibTorch's TF32 switch for matrix products while it lives.
class Tf32Switch {
 public:
  explicit Tf32Switch(bool on) { at::globalContext().setAllowTF32CuBLAS(on); }
  ~Tf32Switch() { at::globalContext().setAllowTF32CuBLAS(before_); }
  Tf32Switch(const Tf32Switch&) = delete;
  Tf32Switch& operator=(const Tf32Switch&) = delete;

 private:
  bool before_ = at::globalContext().allowTF32CuBLAS();
};

}  // namespace fusekit::app

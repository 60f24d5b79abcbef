// Which of the GEMMs that the Hopper kernels could take are left to cuBLAS. Pure functions of the problem and its plan.
//
// With a long K and at most one input to add, the mainloop is all of the time, and the tile that best fits the output
// wins. cuBLAS has more tiles.
#pragma once

#include "gemm/search.h"

namespace fusekit {

/// Whether a GEMM that runs by itself is better left to cuBLAS than to the Hopper kernels' best `plan`.
bool suits_cublas(const GemmProblem& problem, const GemmPlan& plan);

/// The same for the `second` GEMM of `pair`, which on cuBLAS can no longer overlap with the first.
bool second_suits_cublas(const GemmProblem& second, const PairPlan& pair, const GemmDevice& device);

}  // namespace fusekit

// The launchers of the recurrent kernels. They do not write the tokens that no sequence covers.
#pragma once

#include "rwkv7/kernels.h"
#include "rwkv7/recurrent/plan.h"

namespace fusekit::rwkv7::recurrent {

/// The `plan.heads` heads from `first_head` on.
struct Problem {
  std::array<Strided, kWkv7Inputs> inputs;
  Strided state;
  int64_t all_heads;
  int64_t first_head;
  Plan plan;
  float* scratch;

  /// Where a vector of the group's `head` starts in a contiguous tensor of tokens.
  [[nodiscard]] constexpr int64_t token_offset(int64_t row, int64_t head) const {
    return (row * all_heads + first_head + head) * plan.size;
  }
};

struct Gradients {
  Strided last_state;
  std::array<Dense, kWkv7Inputs> inputs;
  Dense state;
};

void launch_records(const Problem& problem, const Strided& dy, const Stream& stream);

void launch_forward(const Problem& problem, const Dense& y, const Dense& last_state, const Stream& stream);

/// Gives the gradients of v and of the state, and all that `launch_rows` needs.
void launch_both_ways(const Problem& problem, const Gradients& gradients, const Stream& stream);

/// Gives the other gradients.
void launch_rows(const Problem& problem, const Gradients& gradients, const Stream& stream);

}  // namespace fusekit::rwkv7::recurrent

// The fp64 check of the driver and of the tests: judges results against a problem's reference.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "run/checker/evaluate.h"
#include "run/checker/slice.h"

namespace fusekit::app {

/// The bounds that a result is held to. A problem without a magnitude gets the statistical bounds in any case.
struct Standard {
  bool statistical = true;
  bool componentwise = true;
  double slack = 1;                ///< multiplies the statistical bounds
  bool allows_non_finite = false;  ///< where the reference is not finite either
};

/// For fusekit's ops on the data that their workloads describe: every bound.
inline constexpr Standard kEveryBound{};

/// A baseline rounds after every step, and so fails only when it is plainly wrong.
inline constexpr Standard kBaselineBounds{.componentwise = false, .slack = 8};

/// For data that a test has skewed on purpose with uneven rows, repeated rows or NaN, where no statistics hold.
inline constexpr Standard kSkewedDataBounds{.statistical = false, .allows_non_finite = true};

/// A result that has passed `require_shapes`.
struct Submission {
  const Result* result;
  const Standard* standard;
};

struct Judgement {
  std::vector<std::string> objections;  ///< one for each tensor that is wrong, starting with the tensor's name
  std::optional<double> error;          ///< the largest relative error of a tensor, if every error is finite
};

/// One judgement for each submission. The reference runs once for all submissions, on the device of `data`, in slices
/// of about `slice_elements`.
std::vector<Judgement> judge(const Problem& problem, const CallData& data, std::span<const Submission> submissions,
                             std::int64_t slice_elements = kWholeCase);

/// Within rounding of a kink, either derivative is right. This zeroes the incoming gradient there, so that both
/// derivatives give the same result and no bound has to widen.
void mute_kinks(const Problem& problem, const CallData& data, const Standard& standard,
                std::int64_t slice_elements = kWholeCase);

}  // namespace fusekit::app

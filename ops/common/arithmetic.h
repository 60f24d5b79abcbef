// Integer helpers for launch plans and kernels.
#pragma once

namespace fusekit {

inline constexpr int kWarpSize = 32;
inline constexpr int kThreadsPerSm = 2048;

template <typename A, typename B>
constexpr auto ceil_div(A a, B b) {
  return (a + (b - 1)) / b;
}

template <typename A, typename B>
constexpr auto round_up(A a, B multiple) {
  return ceil_div(a, multiple) * multiple;
}

/// The least power of two that is at least `n`.
constexpr int ceil_pow2(int n) {
  int power = 1;
  while (power < n) power *= 2;
  return power;
}

}  // namespace fusekit

// The tensors of wkv7 and rwkv7_mix by their place in the schema. This header needs neither LibTorch nor CUDA.
#pragma once

namespace fusekit::rwkv7 {

/// wkv7 ends with b. rwkv7_mix has g in that place, and then its parameters.
enum Input { kR, kW, kK, kV, kA, kB, kG = kB, kKk, kKa, kRk, kNormWeight, kNormBias };

inline constexpr int kWkv7Inputs = kB + 1;
inline constexpr int kMixInputs = kNormBias + 1;

/// The least norm that rwkv7_mix divides a key by.
inline constexpr double kLeastKeyNorm = 1e-12;

}  // namespace fusekit::rwkv7

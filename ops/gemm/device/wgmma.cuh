// CUTLASS's wgmma wrappers, chosen by element type and tile width, and their shared-memory descriptors.
#pragma once

// The first two headers set up the others.
// clang-format off
#include <cute/arch/util.hpp>
#include <cutlass/arch/synclog.hpp>
#include <cute/arch/mma_sm90_desc.hpp>
#include <cute/arch/mma_sm90_gmma.hpp>
#include <cute/arch/mma_sm90_gmma_ext.hpp>
// clang-format on

#include <utility>

#include "gemm/device/config.cuh"

namespace fusekit::gemm {

namespace gmma = cute::SM90::GMMA;

/// CUTLASS's own selector is in a header that takes several times as long to compile.
template <int kN>
struct Instructions;

#define FUSEKIT_INSTRUCTIONS(N)                                         \
  template <>                                                           \
  struct Instructions<N> {                                              \
    template <gmma::Major kA, gmma::Major kB>                           \
    using Half = gmma::MMA_64x##N##x16_F32F16F16_SS<kA, kB>;            \
    template <gmma::Major kA, gmma::Major kB>                           \
    using BFloat16 = gmma::MMA_64x##N##x16_F32BF16BF16_SS<kA, kB>;      \
    using Tf32 = gmma::MMA_64x##N##x8_F32TF32TF32_SS_TN<>;              \
    using Tf32FromRegisters = gmma::MMA_64x##N##x8_F32TF32TF32_RS_TN<>; \
  }
FUSEKIT_INSTRUCTIONS(32);
FUSEKIT_INSTRUCTIONS(64);
FUSEKIT_INSTRUCTIONS(72);
FUSEKIT_INSTRUCTIONS(80);
FUSEKIT_INSTRUCTIONS(88);
FUSEKIT_INSTRUCTIONS(96);
FUSEKIT_INSTRUCTIONS(104);
FUSEKIT_INSTRUCTIONS(112);
FUSEKIT_INSTRUCTIONS(128);
FUSEKIT_INSTRUCTIONS(136);
FUSEKIT_INSTRUCTIONS(144);
FUSEKIT_INSTRUCTIONS(152);
FUSEKIT_INSTRUCTIONS(160);
FUSEKIT_INSTRUCTIONS(168);
FUSEKIT_INSTRUCTIONS(176);
FUSEKIT_INSTRUCTIONS(184);
FUSEKIT_INSTRUCTIONS(192);
FUSEKIT_INSTRUCTIONS(200);
FUSEKIT_INSTRUCTIONS(208);
FUSEKIT_INSTRUCTIONS(216);
FUSEKIT_INSTRUCTIONS(224);
FUSEKIT_INSTRUCTIONS(232);
FUSEKIT_INSTRUCTIONS(240);
FUSEKIT_INSTRUCTIONS(256);
#undef FUSEKIT_INSTRUCTIONS

constexpr gmma::Major major(bool k_major) { return k_major ? gmma::Major::K : gmma::Major::MN; }

template <typename C, bool kAKMajor, bool kBKMajor>
using SharedMemoryInstruction = std::conditional_t<
    C::kDType == DType::Float, typename Instructions<C::kN>::Tf32,
    std::conditional_t<C::kDType == DType::Half,
                       typename Instructions<C::kN>::template Half<major(kAKMajor), major(kBKMajor)>,
                       typename Instructions<C::kN>::template BFloat16<major(kAKMajor), major(kBKMajor)>>>;

template <typename Instruction, size_t... kIndices, typename... Operands>
__device__ inline void issue(std::index_sequence<kIndices...>, float* acc, bool accumulate,
                             const Operands&... operands) {
  Instruction::fma(operands..., acc[kIndices]..., static_cast<gmma::ScaleOut>(accumulate));
}

/// One MMA-M iteration: acc = (accumulate ? acc : 0) + A @ B, asynchronously.
template <typename C, typename Instruction, typename... Operands>
__device__ inline void wgmma(typename C::Accumulators& acc, int mma_m, bool accumulate, const Operands&... operands) {
  constexpr int kMmaValues = C::kAccumulators / C::kMmaM;
  issue<Instruction>(std::make_index_sequence<kMmaValues>{}, &acc[mma_m * kMmaValues], accumulate, operands...);
}

/// One wgmma covers a k-block of 32 bytes along K, so a k-tile takes this many k-blocks.
inline constexpr int kKBlocks = kTileKBytes / 32;

/// The wgmma descriptors of an operand's tile, `kExtent` along M or N, in the layout that TMA loads to.
template <typename C, int kExtent, bool kKMajor>
class Descriptor {
 public:
  __device__ explicit Descriptor(const std::byte* tile) {
    cute::GmmaDescriptor descriptor;
    descriptor.bitfield.layout_type_ =
        static_cast<uint8_t>(kRowBytes == 128 ? gmma::LayoutType::B128 : gmma::LayoutType::B64);
    descriptor.bitfield.stride_byte_offset_ = 8 * kRowBytes / kUnit;
    descriptor.bitfield.leading_byte_offset_ = kKMajor ? 1 : kRowBytes * C::kK / kUnit;  // from one atom to the next
    // Within a cluster, a shared address also has the CTA's rank in its high bits.
    low_ = descriptor.reg32_[0] + cute::cast_smem_ptr_to_uint(tile) % (1 << 18) / kUnit;
    high_ = descriptor.reg32_[1];
  }

  /// The descriptor for a stage and a k-block, from row or column `first` of the tile.
  __device__ uint64_t at(int stage, int k_block, int first = 0) const {
    constexpr int kKBlockBytes = kKMajor ? kTileKBytes / kKBlocks : C::kK / kKBlocks * kRowBytes;
    const uint32_t low =
        low_ + stage * (C::kStageBytes / kUnit) + (first * kTileKBytes + k_block * kKBlockBytes) / kUnit;
    return uint64_t{high_} << 32 | low;
  }

 private:
  static constexpr int kUnit = 16;
  static constexpr int kRowBytes =
      kKMajor ? kTileKBytes : swizzle_atom_width(kExtent, C::kDType) * sizeof(typename C::T);

  uint32_t low_;
  uint32_t high_;
};

}  // namespace fusekit::gemm

// What an epilogue family declares. A family is a struct in a header of its own under epilogues/:
//
//   struct Family {
//     static constexpr EpilogueTraits kTraits{...};
//     template <typename Values> FUSEKIT_EPILOGUE static void apply(Values& values);
//   };
//
// `values` stands for some elements of a @ b in fp32: a thread's accumulators on Hopper, a run of elements in the
// other kernels, or a whole tensor on the CPU. `apply` works on every element alike, through three calls:
//
//   values.map(f)                     value = f(value)
//   values.combine(Input<i>{}, f)     value = f(value, the element of input i), unless the call leaves that input out
//   values.activate(Output<j>{})      stores the values in output j, unless the call leaves it out; then applies the
//                                     call's activation
//
// What `apply` leaves in `values` goes to output 0. A family that is `hopper_only` has more calls:
//
//   values.keep(Output<j>{})          stores the values in output j, unless the call leaves it out
//   values.combine(others, f)         value = f(value, other), for the two products of Products::SideBySide
//   values.rows()                     the values as parts of rows; see device/row_segments.cuh
//   values.arguments()                the call's `Family::Arguments`
//
// An `elementwise` family has one function in place of `apply`, from an element of the product and of each input to an
// element of each output; see device/elementwise_epilogue.cuh.
//
// The planner, the fallback and the tests know a family only by its declaration. This header needs neither LibTorch nor
// CUDA.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <type_traits>

#include "gemm/tiles.h"

#ifdef __CUDACC__
#define FUSEKIT_EPILOGUE __device__ __forceinline__
#else
#define FUSEKIT_EPILOGUE
#endif

namespace fusekit {

inline constexpr int kMaxEpilogueInputs = 2;
inline constexpr int kMaxEpilogueOutputs = 3;

template <int kIndex>
struct Input {};

template <int kIndex>
struct Output {};

/// What the mainloop multiplies. A second operand has the shape and the major of the first.
enum class Products {
  One,         ///< a @ b
  SideBySide,  ///< a @ b and a @ second_b, each in half of the tile's `b_extent`, so that one thread has both
  Summed,      ///< a @ b + second_a @ second_b
};

/// An input has any strides.
enum class InputShape {
  Absent,
  Row,     ///< `[N]`, the same for every row of the output
  Matrix,  ///< `[M, N]`
};

enum class Reduction {
  None,
  RowSumsOfA,  ///< a call may ask for A's sums along K, which in wgrad are a bias's gradient
};

/// Some of kTiles. A family costs a kernel for each of its tiles and dtypes.
class TileSet {
 public:
  constexpr TileSet(std::initializer_list<Tile> tiles) {
    for (const Tile& tile : tiles) bits_ |= uint64_t{1} << tile_index(tile);
  }

  static constexpr TileSet all() { return TileSet(~uint64_t{0}); }

  [[nodiscard]] constexpr bool has(int index) const { return (bits_ >> index & 1) != 0; }

 private:
  static_assert(kTiles.size() <= 64);
  explicit constexpr TileSet(uint64_t bits) : bits_(bits) {}

  uint64_t bits_ = 0;
};

/// A family's own `Arguments`, such as pointers to what the epilogue reads or writes by itself.
class FamilyArguments {
 public:
  FamilyArguments() = default;

  template <typename Arguments>
  explicit FamilyArguments(const Arguments& arguments) {
    static_assert(sizeof arguments <= sizeof bytes_ && std::is_trivially_copyable_v<Arguments>);
    std::memcpy(bytes_.data(), &arguments, sizeof arguments);
  }

  template <typename Arguments>
  [[nodiscard]] constexpr const Arguments& as() const {
    return *static_cast<const Arguments*>(static_cast<const void*>(bytes_.data()));  // NOLINT(*-through-void)
  }

 private:
  alignas(8) std::array<std::byte, 64> bytes_{};
};

struct EpilogueTraits {
  const char* name;
  /// The family is for 16-bit operands on Hopper, and for matrices that TMA can address. Otherwise its op takes plain
  /// products and kernels of its own.
  bool hopper_only = false;
  bool elementwise = false;
  Products products = Products::One;
  /// The kernel has room for a Row for each product side by side, and for one Matrix unless the family is elementwise.
  std::array<InputShape, kMaxEpilogueInputs> inputs = {};
  /// Outputs are `[M, N]`. `apply` stores no output before its last `combine` with a Matrix.
  int outputs = 1;
  /// Inputs and outputs have the dtype of a and b, or else fp32. A call may add an fp32 output to what memory holds.
  bool fp32_inputs = false;
  bool fp32_outputs = false;
  /// Whether a call may shorten M or K on the device; see `GemmProblem::live_m`.
  bool live_extents = false;
  Reduction reduction = Reduction::None;
  /// Without an activation, `apply` only adds the inputs. cuBLAS can then do the fallback's epilogue by itself.
  bool only_adds = false;
  /// Computing an output element twice does no harm. Otherwise edge tiles cannot overlap; see tile_map.h.
  bool idempotent = true;
  /// For the cost model: the cycles that `apply`'s own arithmetic takes for each of a thread's accumulators.
  double cycles_per_value = 0;
  /// For the cost model: the cycles by which the epilogue's traffic through shared memory holds up a k-tile.
  double cycles_per_k_tile = 0;
  TileSet tiles;

  [[nodiscard]] constexpr DType input_dtype(DType operands) const { return fp32_inputs ? DType::Float : operands; }
  [[nodiscard]] constexpr DType output_dtype(DType operands) const { return fp32_outputs ? DType::Float : operands; }
  [[nodiscard]] constexpr int products_side_by_side() const { return products == Products::SideBySide ? 2 : 1; }
  [[nodiscard]] constexpr int products_summed() const { return products == Products::Summed ? 2 : 1; }
  /// The part of the outputs that `tile` computes.
  [[nodiscard]] constexpr Tile output_tile(Tile tile) const {
    (tile.swaps ? tile.m : tile.n) /= products_side_by_side();
    return tile;
  }
  /// Whether the kernel also takes an output or a Matrix that TMA cannot address.
  [[nodiscard]] constexpr bool moves_elements(const Tile& tile) const {
    return !hopper_only && tile.store_warps() == 1;
  }
  /// Whether the family also takes operands that only cp.async can address.
  [[nodiscard]] constexpr bool can_cp_async(DType operands) const {
    return operands != DType::Float && products != Products::Summed && !live_extents;
  }
  /// An elementwise family makes a subtile of every output at once.
  [[nodiscard]] constexpr int subtiles_per_epilogue_stage() const { return elementwise ? outputs : 1; }
  [[nodiscard]] constexpr bool is_row(int input) const { return inputs[input] == InputShape::Row; }
  [[nodiscard]] constexpr bool is_matrix(int input) const { return inputs[input] == InputShape::Matrix; }
};

}  // namespace fusekit

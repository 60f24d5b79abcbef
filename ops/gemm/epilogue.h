// What an epilogue family declares. A family is a struct in a header of its own under epilogues/:
//
//   struct Family {
//     static constexpr EpilogueTraits kTraits{...};
//     template <typename Values> FUSEKIT_EPILOGUE static void apply(Values& values);
//   };
//
// `values` stands for some elements of a @ b in fp32: a thread's accumulators on Hopper, a few elements in the
// fallback's kernel, or a whole tensor on the CPU. `apply` works on every element alike, through three calls:
//
//   values.map(f)                     value = f(value)
//   values.combine(Input<i>{}, f)     value = f(value, the element of input i), unless the call leaves that input out
//   values.activate(Output<j>{})      stores the values in output j, unless the call leaves it out; then applies the
//                                     call's activation
//
// What `apply` leaves in `values` goes to output 0. The planner, the fallback and the tests know a family only by its
// declaration. This header needs neither LibTorch nor CUDA.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>

#include "gemm/tiles.h"

#ifdef __CUDACC__
#define FUSEKIT_EPILOGUE __device__ __forceinline__
#else
#define FUSEKIT_EPILOGUE
#endif

namespace fusekit {

inline constexpr int kMaxEpilogueInputs = 2;
inline constexpr int kMaxEpilogueOutputs = 2;

template <int kIndex>
struct Input {};

template <int kIndex>
struct Output {};

/// An input has the dtype of a and b, and any strides.
enum class InputShape {
  Absent,
  Row,        ///< `[N]`, the same for every row of the output
  Matrix,     ///< `[M, N]`
  Broadcast,  ///< anything that broadcasts to `[M, N]`; the layout decides at run time how the kernel loads it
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

struct EpilogueTraits {
  const char* name;
  /// The kernel has room for one Row and one Matrix. A Broadcast takes both.
  std::array<InputShape, kMaxEpilogueInputs> inputs;
  /// With 2, `apply` calls `activate` after its last `combine`. Outputs are `[M, N]`, in the dtype of a and b.
  int outputs = 1;
  Reduction reduction = Reduction::None;
  /// Without an activation, `apply` only adds the inputs. cuBLAS can then do the fallback's epilogue by itself.
  bool only_adds = false;
  /// Computing an output element twice does no harm. Otherwise edge tiles cannot overlap; see tile_map.h.
  bool idempotent = true;
  /// For the cost model: the cycles that `apply`'s own arithmetic takes for each of a thread's accumulators.
  double cycles_per_value = 0;
  TileSet tiles;

  [[nodiscard]] constexpr bool may_be_row(int input) const {
    return inputs[input] == InputShape::Row || inputs[input] == InputShape::Broadcast;
  }
  [[nodiscard]] constexpr bool may_be_matrix(int input) const {
    return inputs[input] == InputShape::Matrix || inputs[input] == InputShape::Broadcast;
  }
};

}  // namespace fusekit

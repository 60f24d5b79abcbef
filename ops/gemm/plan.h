// From a GEMM to everything that its launch needs. Pure functions of the problem and the device.
#pragma once

#include <array>
#include <optional>

#include "gemm/choice.h"
#include "gemm/problem.h"

namespace fusekit {

// Only declared here, so that a refit recompiles no kernel.
struct CostConstants;
extern const CostConstants kH100Costs;

struct GemmDevice {
  /// For each cluster size, how many clusters run at once. Clusters don't span GPCs, so some SMs may be left over.
  std::array<int, kMaxCluster + 1> resident_clusters{};
  double share = 1;  ///< the part of the GPU that these SMs are, and so of its bandwidth
  const CostConstants* costs = &kH100Costs;
  int64_t common_bytes = 0;  ///< of an operand that a GEMM on the other SMs reads too, and that DRAM serves once

  [[nodiscard]] constexpr int sm_count() const { return resident_clusters[1]; }
  /// What is left when other kernels hold `sms` of the SMs: one SM at least.
  [[nodiscard]] GemmDevice without(int sms) const;
};

/// How the epilogue loads an input.
enum class InputLoad : uint8_t {
  None,
  Row,       ///< one row for all, kept in shared memory
  Tma,       ///< subtile by subtile, while the mainloop runs
  Elements,  ///< element by element, after the mainloop
};

/// cp.async brings b anew for each row of tiles, and more slowly than TMA. More rows than these repay a copy of b.
inline constexpr int64_t kFewRows = 256;

/// Up to this K, a GEMM is bound by its stores. On an odd pitch, cuBLAS stores faster than the epilogue does.
inline constexpr int64_t kShortK = 64;

/// What the operands' layouts decide.
struct GemmLayout {
  MmaMode mma_mode = MmaMode::SS;
  bool swapped = false;   ///< the kernel's A is b^T and its B is a^T, and it stores its tiles transposed
  bool a_k_major = true;  ///< of the kernel's operands
  bool b_k_major = true;
  bool tiled_output = true;  ///< stored by TMA, or else element by element
  std::array<InputLoad, kMaxEpilogueInputs> inputs = {};
  /// Warps copy the operand, without multicast. They copy the problem's a only together with its b.
  bool a_by_cp_async = false;
  bool b_by_cp_async = false;
  bool realigned = false;  ///< some of the rows that they copy are not made of whole words; see device/realigner.cuh

  [[nodiscard]] constexpr bool uses_cp_async() const { return a_by_cp_async || b_by_cp_async; }
  [[nodiscard]] constexpr bool loads(InputLoad load) const { return inputs[0] == load || inputs[1] == load; }

  /// The layout as `tile`'s kernel sees the operands.
  [[nodiscard]] constexpr GemmLayout with(const Tile& tile) const {
    if (!tile.swaps) return *this;
    return {mma_mode, !swapped, b_k_major, a_k_major, tiled_output, inputs, b_by_cp_async, a_by_cp_async, realigned};
  }
};

/// The operands' layout, or nothing if the kernels cannot load an operand well enough or no tile of the family suits.
/// Output 0 must be row-major.
std::optional<GemmLayout> gemm_layout(const GemmProblem& problem);

/// Whether the Hopper kernels can give `a_row_sums`.
constexpr bool sums_rows(const GemmLayout& layout, DType dtype) { return dtype != DType::Float && !layout.a_k_major; }

struct GemmPlan {
  GemmLayout layout;
  GemmChoice choice;
  int cluster_tiles_m = 0;  ///< the output in the kernel's orientation, in units of what one cluster covers
  int cluster_tiles_n = 0;
  int k_tiles = 0;
  int slices = 1;          ///< of K, that go through the workspace; the grid's y dimension
  int a_rows = 0;          ///< the tile's rows that are loaded; the other rows' accumulators are never stored
  int last_tile_m = 0;     ///< no tile starts below this row, even if the tile then overlaps the tile above
  int last_tile_n = 0;     ///< no tile starts right of this column
  int clusters = 0;        ///< launched; each cluster takes every `clusters`-th tile
  int raster_group_m = 0;  ///< the height of a raster group (GROUP_M), in clusters' tiles; see Raster
  int row_sum_ctas = 0;    ///< the CTAs along N that each take a part of A's row sums: a power of two, or 0
  int stages = 0;
  int epilogue_stages = 0;  ///< subtiles that one store group can have on their way in or out (CUTLASS's StagesD)
  int shared_bytes = 0;
  int prefetched_k_tiles = 0;  ///< of B, before the PDL wait, if the GEMM streams weights; see plan.cpp

  /// The CTAs that share the K of one tile.
  [[nodiscard]] constexpr int k_ways() const { return choice.split * slices; }
};

/// Whether the problem's family has a kernel with tile number `index` that can compute the problem.
bool tile_suits(const GemmProblem& problem, const GemmLayout& layout, int index);

/// The plan for `choice`, or nothing if `choice` cannot compute the GEMM.
std::optional<GemmPlan> plan_gemm(const GemmProblem& problem, const GemmLayout& layout, const GemmChoice& choice,
                                  const GemmDevice& device);

/// The layout of a plan's workspace, without its address. The workspace has `slices * slice_stride` floats.
Partials workspace_layout(const GemmProblem& problem, const GemmPlan& plan);

/// Only the part of `plan_gemm` that says which CTA does what.
std::optional<GemmPlan> plan_grid(const GemmProblem& problem, const GemmLayout& layout, const GemmChoice& choice,
                                  const GemmDevice& device);

}  // namespace fusekit

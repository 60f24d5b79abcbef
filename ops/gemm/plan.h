// From a product to everything its launch needs. Pure functions of the problem and the device.
#pragma once

#include <array>
#include <optional>

#include "gemm/choice.h"
#include "gemm/problem.h"

namespace fusekit {

struct GemmDevice {
  /// For each cluster size, how many clusters run at once. Clusters don't span GPCs, so some SMs may be left over.
  std::array<int, kMaxCluster + 1> resident_clusters{};
  double share = 1;  ///< of the GPU that these SMs are, and of its bandwidth

  [[nodiscard]] constexpr int sm_count() const { return resident_clusters[1]; }
  /// What is left when other kernels hold `sms` of the SMs: one SM at least.
  [[nodiscard]] GemmDevice without(int sms) const;
};

/// How the epilogue gets its addend.
enum class AddendKind {
  None,
  Bias,     ///< one row for all: kept in shared memory
  Tiled,    ///< by TMA, while the main loop runs
  Strided,  ///< element by element
};

/// What the operands' layouts decide.
struct GemmLayout {
  Feed feed = Feed::SharedMemory;
  bool swapped = false;   ///< the kernel's A is b^T and its B is a^T, and it stores its tiles transposed
  bool a_k_major = true;  ///< of the kernel's operands
  bool b_k_major = true;
  bool tiled_output = true;  ///< stored by TMA, or else element by element
  AddendKind addend = AddendKind::None;

  /// As `tile`'s kernel sees it.
  [[nodiscard]] constexpr GemmLayout with(const Tile& tile) const {
    return tile.swaps ? GemmLayout{feed, !swapped, b_k_major, a_k_major, tiled_output, addend} : *this;
  }
};

/// Nothing if the engine cannot address the operands. `problem.out` must be row-major.
std::optional<GemmLayout> gemm_layout(const GemmProblem& problem);

/// Whether the engine can give `a_row_sums`.
constexpr bool sums_rows(const GemmLayout& layout, DType dtype) { return dtype != DType::Float && !layout.a_k_major; }

struct GemmPlan {
  GemmLayout layout;
  GemmChoice choice;
  int cluster_tiles_m = 0;  ///< the output in the kernel's orientation, in units of what one cluster covers
  int cluster_tiles_n = 0;
  int k_steps = 0;
  int a_rows = 0;           ///< of the tile, that are loaded; the others' sums are never stored
  int last_tile_m = 0;      ///< no tile starts below this row, even if it then overlaps the one above
  int last_tile_n = 0;      ///< the same for columns
  int clusters = 0;         ///< launched; each takes every `clusters`-th tile
  int band_height = 0;      ///< in clusters' tiles; see WorkOrder
  int row_sum_sharers = 0;  ///< the tiles of a row that take a part of A's row sums: a power of two, or 0
  int stages = 0;
  int slots = 0;  ///< pieces of output that one crew can have on their way in or out
  int shared_bytes = 0;
};

bool tile_suits(const GemmProblem& problem, const GemmLayout& layout, const Tile& tile);

/// Nothing if `choice` cannot compute the product.
std::optional<GemmPlan> plan_gemm(const GemmProblem& problem, const GemmLayout& layout, const GemmChoice& choice,
                                  const GemmDevice& device);

/// Only the part of that plan that says which block does what.
std::optional<GemmPlan> plan_grid(const GemmProblem& problem, const GemmLayout& layout, const GemmChoice& choice,
                                  const GemmDevice& device);

}  // namespace fusekit

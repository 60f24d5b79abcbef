// How a cumsum is cut into tiles and shared among CTAs: a pure function of the problem and the SM count.
//
// Each matrix of the layout is cut into strips of columns, and each strip into spans of rows. A CTA takes one span and
// walks down the span a tile at a time. Spans normally begin at segment heads, so that CTAs need nothing from each
// other. When that leaves too few CTAs, the plan is chained: every tile is a span, and gets its carry-in through
// scratch memory (tile_tree.cuh).
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/dtype.h"
#include "cumsum/layout.h"

namespace fusekit::scan {

enum class Algorithm { Auto, Scan, Matmul };

struct Problem {
  Layout layout;
  DType dtype = DType::Float;  ///< of x
  DType out_dtype = DType::Float;
  bool aligned = true;  ///< x starts on a 16-byte boundary
  std::optional<int64_t> chunk_size = std::nullopt;
  bool has_offsets = false;
  Algorithm algorithm = Algorithm::Auto;
};

enum class TileKind {
  Vector,  ///< a thread holds a few rows of one 16-byte vector, and warps scan by shuffles
  Matmul,  ///< as Vector, but warps multiply by a triangle
  Staged,  ///< the tile passes through shared memory, and a thread holds many rows of one column
  Serial,  ///< there are so few rows that a thread takes whole columns
};

inline constexpr int kThreads = 256;
inline constexpr int kStripVectors = 8;  ///< the width of a strip of vectors: one cache line
inline constexpr int kLineBytes = kStripVectors * kVectorBytes;
inline constexpr int kMaxTileColumns = 64;
inline constexpr int kSerialColumnsPerThread = 4;
inline constexpr int kMostSerialRows = 31;  ///< fewer than a word has bits
inline constexpr int kVectorRowsPerThread = 4;
/// A thread of a staged tile reads its rows in batches of this size. A thread has an odd number of batches, and so of
/// rows, which puts neighbouring threads on different banks.
inline constexpr int kStagedBatch = 11;

struct Plan {
  Layout layout;       ///< short matrices that follow each other in memory are stacked into one
  int64_t period = 0;  ///< the rows of one matrix before stacking
  int64_t chunk = 0;   ///< rows between segment heads, at most `period`
  TileKind kind = TileKind::Staged;
  int rows_per_thread = 0;
  int tile_rows = 0;
  int tile_columns = 0;
  int64_t strips_per_matrix = 0;
  int64_t strips = 0;
  int64_t span_rows = 0;
  int64_t spans = 0;  ///< in each strip
  bool chained = false;
  bool by_ticket = false;        ///< chained tiles go to the CTAs in the order in which the CTAs start
  bool follows_offsets = false;  ///< a span's ends move back to where their chunks begin, which only the GPU knows
  int stages = 1;                ///< tiles of vectors that a CTA has on their way at once: 1 or 2
  int prefetch_strips = 0;       ///< neighbours that prefetch their tiles together, in whole rows; 0 for no prefetching
  int output_offset =
      0;  ///< of a staged tile's results in shared memory, in bytes; 0 if the results overwrite the input
  int shared_bytes = 0;
  bool cta_per_sm = false;  ///< there is an SM for each CTA, and two long CTAs on one would finish late
  int first_wave = 0;       ///< CTAs that may start under PDL while the previous kernel runs, and so should prefetch

  [[nodiscard]] constexpr int64_t ctas() const { return strips * spans; }

  /// A ticket counter, and a sum for each column of every tile but a strip's last.
  [[nodiscard]] constexpr int64_t scratch_words() const {
    return chained ? 1 + (spans - 1) * layout.matrices() * layout.columns.size : 0;
  }
};

Plan make_plan(const Problem& problem, int sm_count);

/// The name for `record_path`, such as "cumsum_scan_staged_chained".
std::string path_name(const Plan& plan);

}  // namespace fusekit::scan

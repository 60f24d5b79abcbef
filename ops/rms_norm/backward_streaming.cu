// The norms' backward for the rows that no resident kernel takes (plan.h). Such rows pass through shared memory
// (row_walk.cuh), and get the same bits as from the resident kernels.
//
// Where a row is one tile and its sums of dweight and dbias fit in registers, CTAs are persistent. For wider rows, or
// when only those sums are wanted, a second kernel reads the operands down their columns.
#include "rms_norm/dweight_columns.cuh"
#include "rms_norm/row_walk.cuh"

namespace fusekit {
namespace {

template <typename T, bool kCentered>
__global__ void __maxnreg__(NormBackwardPlan::kStreamingRegisters)
    norm_backward_streaming(const __grid_constant__ NormBackward p, const __grid_constant__ NormPlan plan,
                            bool sums_dweight) {
  const RowWalk<T> walk(p, plan);
  char* memory = walk.memory();
  StagedOperand<T> s(p.x, p.stream_dtype, plan.tile_width, memory);
  StagedOperand<T> dy(p.dy, p.dtype, plan.tile_width, memory);
  StagedOperand<T> dsum(p.dsum, p.stream_dtype, plan.tile_width, memory);
  StagedOperand<T, ptx::Reuse::WithinSm> weight(p.weight, p.weight_dtype, plan.tile_width, memory);
  const auto prefetch = [&](int64_t row) {
    s.prefetch(walk.first_tile(row));
    dy.prefetch(walk.first_tile(row));
    if (p.dsum.data != nullptr) dsum.prefetch(walk.first_tile(row));
    prefetch_statistics<kCentered>(p, row);
  };
  const auto stage = [&](const RowTile& tile) {
    s.stage(tile);
    dy.stage(tile);
    dsum.stage(tile);
    weight.stage({0, tile.first, tile.width});
  };
  const int64_t step = int64_t{plan.ctas} * blockDim.y;
  if (blockIdx.x < plan.first_wave) prefetch(walk.first_row() + threadIdx.y);
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  constexpr int kSummedVectors = NormBackwardPlan::most_summed_vectors(sizeof(T), kCentered);
  ParameterSums<kVectorLength<T>, kCentered> sums[kSummedVectors] = {};
  for (int64_t first = walk.first_row(); first < p.rows; first += step) {
    const int64_t row = first + threadIdx.y;
    const RowStatistics statistics = saved_statistics<kCentered>(p, row);
    if (first + step < p.rows) prefetch(row + step);
    const auto load_terms = [&](int column) {
      return BackwardTerms<kVectorLength<T>, kCentered>(s.load(column), dy.load(column), statistics);
    };
    // A layer norm sums g first.
    float g_total = 0.0f;
    bool has_g_total = !kCentered;
    const auto term = [&](const RowTile&, int v, int column) {
      const auto terms = load_terms(column);
      if (has_g_total && v < kSummedVectors) terms.add_to(sums[v]);
      const auto g = terms.g(p, weight.load(column));
      return has_g_total ? dot(g, terms.c) : sum_in_order(g);
    };
    const auto take_g_total = [&](float total) {
      if (has_g_total) return false;
      g_total = total;
      has_g_total = true;
      return true;
    };
    walk.sum_then_write(row, stage, term, take_g_total, [&](const RowTile& tile, float g_dot_c) {
      const TileAddress<T> dx(p.dx, p.dtype, tile);
      const TileAddress<T> dresidual(p.dresidual, p.stream_dtype, tile);
      walk.for_each_run(p.dx.data != nullptr ? dx : dresidual, tile, [&](int column) {
        const auto terms = load_terms(column);
        const auto ds = input_gradient<kCentered>(p, terms.c, terms.g(p, weight.load(column)), terms.scale,
                                                  {g_dot_c, g_total}, dsum.load(column));
        if (p.dx.data != nullptr) dx.store(column, ds);
        if (p.dresidual.data != nullptr) dresidual.store(column, ds);
      });
    });
    __syncthreads();
  }
  if (sums_dweight) store_partial_rows<T, kCentered>(p, sums);
}

template <typename T, typename S, bool kCentered>
__global__ void __launch_bounds__(NormBackwardPlan::kColumnTileThreads, 2)
    norm_dweight(const __grid_constant__ NormBackward p, const __grid_constant__ NormBackwardPlan plan) {
  sum_dweight_columns<T, S, kCentered, RowLayout::Any>(p, plan);
}

}  // namespace

void launch_norm_backward_streaming(const NormBackward& problem, const NormBackwardPlan& plan, const Stream& stream) {
  with_stream_types(problem, [&](auto t, auto s, auto centered) {
    using T = decltype(t);
    constexpr bool kCentered = decltype(centered)::value;
    if (plan.rows.ctas > 0) {
      launch<norm_backward_streaming<T, kCentered>>(streaming_shape(plan.rows), stream, problem, plan.rows,
                                                    plan.persistent);
    }
    if (plan.column_tiles > 0) {
      const LaunchShape shape{dim3(plan.column_tiles * plan.row_splits), NormBackwardPlan::kColumnTileThreads};
      launch<norm_dweight<T, decltype(s), kCentered>>(shape, stream, problem, plan);
    }
  });
}

}  // namespace fusekit

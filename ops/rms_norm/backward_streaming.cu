// The norms' backward for rows that are not aligned, or too wide for registers. Such rows pass through shared memory
// (row_walk.cuh), and get the same bits as from the resident kernels.
//
// Where a row is one tile, CTAs are persistent and keep the sums of dweight in registers. For wider rows, or when only
// dweight is wanted, a second kernel reads the operands down their columns.
#include "rms_norm/dweight_columns.cuh"
#include "rms_norm/row_walk.cuh"

namespace fusekit {
namespace {

template <typename T>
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

  Floats<kVectorLength<T>> dweight[NormPlan::kMaxVectors] = {};
  for (int64_t first = walk.first_row(); first < p.rows; first += step) {
    const int64_t row = first + threadIdx.y;
    const float scale = saved_scale(p, row);
    if (first + step < p.rows) prefetch(row + step);
    const auto g_dot_s = [&](int v, int column) {
      const BackwardTerms<kVectorLength<T>> terms{s.load(column), dy.load(column)};
      terms.add_dweight(dweight[v], scale);
      return terms.g_dot_s(p, weight.load(column));
    };
    walk.sum_then_write(row, stage, g_dot_s, [&](const RowTile& tile, float row_dot) {
      const TileAddress<T> dx(p.dx, p.dtype, tile);
      const TileAddress<T> dresidual(p.dresidual, p.stream_dtype, tile);
      walk.for_each_run(p.dx.data != nullptr ? dx : dresidual, tile, [&](int column) {
        const BackwardTerms<kVectorLength<T>> terms{s.load(column), dy.load(column)};
        const auto ds = terms.ds(p, weight.load(column), scale, row_dot, dsum.load(column));
        if (p.dx.data != nullptr) dx.store(column, ds);
        if (p.dresidual.data != nullptr) dresidual.store(column, ds);
      });
    });
    __syncthreads();
  }
  if (sums_dweight) store_partial_dweight<T>(p, dweight);
}

template <typename T, typename S>
__global__ void __launch_bounds__(NormBackwardPlan::kColumnTileThreads, 2)
    norm_dweight(const __grid_constant__ NormBackward p, const __grid_constant__ NormBackwardPlan plan) {
  sum_dweight_columns<T, S, false>(p, plan);
}

}  // namespace

void launch_norm_backward_streaming(const NormBackward& problem, const NormBackwardPlan& plan, const Stream& stream) {
  with_stream_types(problem, [&](auto t, auto s) {
    using T = decltype(t);
    if (plan.rows.ctas > 0) {
      launch<norm_backward_streaming<T>>(streaming_shape(plan.rows), stream, problem, plan.rows, plan.persistent);
    }
    if (plan.column_tiles > 0) {
      const LaunchShape shape{dim3(plan.column_tiles * plan.row_splits), NormBackwardPlan::kColumnTileThreads};
      launch<norm_dweight<T, decltype(s)>>(shape, stream, problem, plan);
    }
  });
}

}  // namespace fusekit

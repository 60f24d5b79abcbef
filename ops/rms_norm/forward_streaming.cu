// The norms' forward for rows that are not aligned, or too wide for registers. Such rows pass through shared memory
// (row_walk.cuh), and get the same bits as from the resident kernel.
#include "rms_norm/forward_math.cuh"
#include "rms_norm/row_walk.cuh"

namespace fusekit {
namespace {

template <typename T>
__global__ void __maxnreg__(NormPlan::kStreamingRegisters)
    norm_forward_streaming(const __grid_constant__ NormForward p, const __grid_constant__ NormPlan plan) {
  const RowWalk<T> walk(p, plan);
  const int64_t row = walk.first_row() + threadIdx.y;
  char* memory = walk.memory();
  StagedOperand<T> x(p.x, p.dtype, plan.tile_width, memory);
  StagedOperand<T> residual(p.residual, p.stream_dtype, plan.tile_width, memory);
  StagedOperand<T, ptx::Reuse::WithinSm> weight(p.weight, p.weight_dtype, plan.tile_width, memory);
  const bool with_residual = p.residual.data != nullptr;
  if (blockIdx.x < plan.first_wave) {
    x.prefetch(walk.first_tile(row));
    if (with_residual) residual.prefetch(walk.first_tile(row));
  }
  ptx::pdl_wait();
  ptx::pdl_launch_dependents();

  const auto stage = [&](const RowTile& tile) {
    x.stage(tile);
    residual.stage(tile);
    weight.stage({0, tile.first, tile.width});
  };
  const auto load_sum = [&](int column) {
    const bool saved_in_fp16 = std::is_same_v<T, __half> && p.stream_dtype == p.dtype && p.scales != nullptr;
    return with_residual ? add_residual(x.load(column), residual.load(column), saved_in_fp16) : x.load(column);
  };
  const auto squares = [&](int, int column) {
    const auto sum = load_sum(column);
    return dot(sum, sum);
  };
  walk.sum_then_write(row, stage, squares, [&](const RowTile& tile, float total) {
    const float scale = row_scale(total, p.inverse_width, p.eps);
    if (p.scales != nullptr && tile.first == 0 && tile.width > 0 && threadIdx.x == 0) p.scales[row] = scale;
    const TileAddress<T> y(p.y, p.dtype, tile);
    const TileAddress<T> sum(p.sum, p.stream_dtype, tile);
    walk.for_each_run(y, tile, [&](int column) {
      const auto values = load_sum(column);
      if (with_residual) sum.store(column, values);
      y.store(column, normalize(values, scale, weight.load(column), p.weight_offset));
    });
  });
}

}  // namespace

bool norms_have_clusters(const DeviceInfo& device) { return has_hopper_code<norm_forward_streaming<float>>(device); }

void launch_norm_forward_streaming(const NormForward& problem, const NormPlan& plan, const Stream& stream) {
  with_type(problem.dtype,
            [&](auto t) { launch<norm_forward_streaming<decltype(t)>>(streaming_shape(plan), stream, problem, plan); });
}

}  // namespace fusekit

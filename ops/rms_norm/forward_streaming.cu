// The norms' forward for the rows that no resident kernel takes (plan.h). Such rows pass through shared memory
// (row_walk.cuh), and get the same bits as from the resident kernel.
#include "rms_norm/forward_math.cuh"
#include "rms_norm/row_walk.cuh"

namespace fusekit {
namespace {

/// A layer norm would spill with the registers that the plan counts on, before Hopper or if it saves a rounded sum's
/// statistics.
constexpr int kMoreRegisters = 8;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
constexpr bool kBeforeHopper = true;
#else
constexpr bool kBeforeHopper = false;
#endif

template <typename T, bool kCentered, bool kSavesRounded = false>
__global__ void __maxnreg__(NormPlan::kStreamingRegisters +
                            (kSavesRounded || (kCentered && kBeforeHopper) ? kMoreRegisters : 0))
    norm_forward_streaming(const __grid_constant__ NormForward p, const __grid_constant__ NormPlan plan) {
  const RowWalk<T> walk(p, plan);
  const int64_t row = walk.first_row() + threadIdx.y;
  char* memory = walk.memory();
  StagedOperand<T> x(p.x, p.dtype, plan.tile_width, memory);
  StagedOperand<T> residual(p.residual, p.stream_dtype, plan.tile_width, memory);
  StagedOperand<T, ptx::Reuse::WithinSm> weight(p.weight, p.weight_dtype, plan.tile_width, memory);
  StagedOperand<T, ptx::Reuse::WithinSm> bias(p.bias, p.weight_dtype, plan.tile_width, memory);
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
    if (kCentered) bias.stage({0, tile.first, tile.width});
  };
  const auto load_sum = [&](int column) {
    const bool saved_in_fp16 = std::is_same_v<T, __half> && p.stream_dtype == p.dtype && p.statistics != nullptr;
    return with_residual ? add_residual(x.load(column), residual.load(column), saved_in_fp16) : x.load(column);
  };
  float first_element = 0.0f;
  if (kCentered) {
    const RowTile front{row, 0, row < p.rows ? 1 : 0};
    first_element = TileAddress<T>(p.x, p.dtype, front).front();
    if (with_residual) first_element += TileAddress<T>(p.residual, p.stream_dtype, front).front();
  }
  // The rounded sum's statistics come first. A layer norm's center is the row's first element during the sum for the
  // mean, and then the mean.
  bool rounds = kSavesRounded;
  bool has_mean = !kCentered;
  float center = rounds ? rounded_to<T>(first_element) : first_element;
  const auto term = [&](const RowTile& tile, int, int column) {
    auto values = load_sum(column);
    if (rounds) values = rounded_to<T>(values);
    if (kCentered) values = distances_from(center, values, tile.width - column);
    return has_mean ? dot(values, values) : sum_in_order(values);
  };
  const auto sums_again = [&](float total) {
    if (has_mean && !rounds) return false;
    if (!has_mean) {
      center = row_mean(center, total, p.inverse_width);
    } else if constexpr (kSavesRounded) {
      if (row < p.rows && walk.starts_row() && threadIdx.x == 0) {
        save_statistics<kCentered>(p.statistics, row, {row_scale(total, p.inverse_width, p.eps), center});
      }
      center = first_element;
      rounds = false;
    }
    has_mean = !has_mean;
    return true;
  };
  walk.sum_then_write(row, stage, term, sums_again, [&](const RowTile& tile, float total) {
    const RowStatistics statistics{row_scale(total, p.inverse_width, p.eps), center};
    if (!kSavesRounded && p.statistics != nullptr && tile.first == 0 && tile.width > 0 && threadIdx.x == 0) {
      save_statistics<kCentered>(p.statistics, row, statistics);
    }
    const TileAddress<T> y(p.y, p.dtype, tile);
    const TileAddress<T> sum(p.sum, p.stream_dtype, tile);
    walk.for_each_run(y, tile, [&](int column) {
      const auto values = load_sum(column);
      if (with_residual) sum.store(column, values);
      const auto biases = kCentered ? bias.load(column) : decltype(values){};
      y.store(column, normalize<kCentered>(values, statistics, weight.load(column), p.weight_offset, biases));
    });
  });
}

}  // namespace

bool norms_have_clusters(const DeviceInfo& device) {
  return has_hopper_code<norm_forward_streaming<float, false>>(device);
}

void launch_norm_forward_streaming(const NormForward& problem, const NormPlan& plan, const Stream& stream) {
  with_type(problem.dtype, [&](auto t) {
    if constexpr (sizeof t < sizeof(float)) {
      if (problem.centered && problem.residual.data != nullptr && problem.stream_dtype == problem.dtype &&
          problem.statistics != nullptr) {
        return launch<norm_forward_streaming<decltype(t), true, true>>(streaming_shape(plan), stream, problem, plan);
      }
    }
    with_flag(problem.centered, [&](auto centered) {
      launch<norm_forward_streaming<decltype(t), decltype(centered)::value>>(streaming_shape(plan), stream, problem,
                                                                             plan);
    });
  });
}

}  // namespace fusekit

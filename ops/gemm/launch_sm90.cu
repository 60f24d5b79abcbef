// The host side of a Hopper GEMM's launch: TMA descriptors, and what the device can run at once.
#include "gemm/launch.h"

#include <map>
#include <mutex>

#include "common/driver.h"
#include "common/launch.cuh"
#include "gemm/device/config.cuh"
#include "gemm/epilogue_kernel.h"
#include "gemm/families.h"

namespace fusekit {
namespace {

/// The TMA descriptor of `matrix`, which `has_tma_rows`. Boxes that reach past the edge are filled with zeros, or
/// clipped. With `fetches_two_lines`, a miss in L2 also brings the next k-tile, which suits DRAM better.
CUtensorMap tensor_map(const Matrix& matrix, CUtensorMapDataType type, int element_bytes, int box_rows, int box_columns,
                       bool fetches_two_lines = false) {
  const cuuint64_t extents[] = {static_cast<cuuint64_t>(matrix.columns), static_cast<cuuint64_t>(matrix.rows)};
  const cuuint64_t pitch =
      round_up((matrix.rows == 1 ? matrix.columns : matrix.row_stride) * element_bytes, kVectorBytes);
  const cuuint32_t box[] = {static_cast<cuuint32_t>(box_columns), static_cast<cuuint32_t>(box_rows)};
  const cuuint32_t element_strides[] = {1, 1};
  const auto swizzle = box_columns * element_bytes == 128 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B;
  CUtensorMap map;
  static const auto encode = driver_function<PFN_cuTensorMapEncodeTiled_v12000>("cuTensorMapEncodeTiled", 12000);
  check_cuda(encode(&map, type, 2, matrix.data, extents, &pitch, box, element_strides, CU_TENSOR_MAP_INTERLEAVE_NONE,
                    swizzle,
                    fetches_two_lines ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B : CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return map;
}

gemm::WorkOrder work_order(const GemmProblem& problem, const GemmPlan& plan) {
  const Tile& tile = plan.choice.tile();
  const int k_tiles = plan.k_tiles / plan.k_ways();
  gemm::WorkOrder order{};
  order.raster = decltype(order.raster)(plan);
  order.k_tiles = k_tiles;
  order.longer_ranks = plan.k_tiles % plan.k_ways();
  order.tile_advance = gemm::PipelineState::after(k_tiles, plan.stages);
  // Split-K and a TMA-loaded input make the warpgroups wait for each other anyway.
  order.staggers = gemm::can_stagger(k_tiles, plan.stages) && plan.k_ways() == 1 && !plan.layout.loads(InputLoad::Tma);
  // Load an input late, when most loads of A and B have left, so that the input takes no bandwidth from A and B.
  const int subtiles = tile.subtiles(problem.epilogue->input_dtype(problem.dtype));
  if (plan.layout.loads(InputLoad::Tma)) order.input_lead = std::max(subtiles, std::min(plan.stages - 1, k_tiles / 3));
  order.input_k_tile = std::max(0, k_tiles - order.input_lead);
  return order;
}

gemm::Phases epilogue_phases(const GemmProblem& problem, const GemmPlan& plan) {
  const bool has_inputs = problem.inputs[0].data != nullptr || problem.inputs[1].data != nullptr;
  gemm::Phases phases{};
  phases.reductions = plan.k_ways() > 1 || plan.row_sum_ctas > 0;
  phases.beyond_relu = problem.outputs[1].data != nullptr ||
                       (problem.activation != Activation::None && problem.activation != Activation::Relu);
  phases.any = phases.reductions || has_inputs || !problem.only_adds();
  return phases;
}

gemm::KernelParams kernel_params(const GemmProblem& problem, const GemmPlan& plan) {
  const Tile& tile = plan.choice.tile();
  const GemmLayout& layout = plan.layout;
  const int bytes = size_of(problem.dtype);
  const bool fp32 = problem.dtype == DType::Float;

  // `operand` is [M or N, K]. A TFLOAT32 map rounds as it loads, where wgmma alone would truncate.
  const auto operand_map = [&](const Matrix& operand, bool k_major, int extent, int multicast_width, bool streams) {
    const auto type = fp32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
    const int depth = kTileKBytes / bytes;
    if (k_major) return tensor_map(operand, type, bytes, extent / multicast_width, depth, streams);
    return tensor_map(operand.transposed(), type, bytes, depth / multicast_width,
                      gemm::swizzle_atom_width(extent, problem.dtype));
  };
  const EpilogueTraits& family = *problem.epilogue;
  const auto subtile_map = [&](const Matrix& matrix, DType dtype) {
    const gemm::Position shape = gemm::FragmentMap{family.output_tile(tile), dtype, layout.swapped}.subtile_shape();
    const auto type = dtype == DType::Float ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
    return tensor_map(matrix, type, size_of(dtype), shape.row, shape.column);
  };
  const auto a_map = [&](const Matrix& a) {
    const int rows = layout.swapped ? plan.a_rows / family.products_side_by_side() : plan.a_rows;
    return operand_map(a, layout.a_k_major, rows, plan.choice.cluster_n, false);
  };
  const auto b_map = [&](const Matrix& b) {
    return operand_map(b.transposed(), layout.b_k_major, family.output_tile(tile).n, plan.choice.cluster_m,
                       plan.prefetched_k_tiles > 0);
  };

  gemm::KernelParams params{};
  if (!layout.a_by_cp_async) params.a = a_map(layout.swapped ? problem.b.transposed() : problem.a);
  if (!layout.b_by_cp_async) params.b = b_map(layout.swapped ? problem.a.transposed() : problem.b);
  if (family.products == Products::Summed) params.second_a = a_map(problem.second_a);
  if (family.products != Products::One && !layout.uses_cp_async())
    params.second_b = layout.swapped ? a_map(problem.second_b.transposed()) : b_map(problem.second_b);
  for (int i = 0; i < kMaxEpilogueOutputs; ++i) {
    if (!layout.tiled_output || problem.outputs[i].data == nullptr) continue;
    params.outputs[i] = subtile_map(problem.outputs[i], problem.output_dtype());
  }
  for (int i = 0; i < kMaxEpilogueInputs; ++i) {
    if (layout.inputs[i] != InputLoad::Tma) continue;
    params.inputs[i] = subtile_map(problem.inputs[i], family.input_dtype(problem.dtype));
  }
  params.phases = epilogue_phases(problem, plan);
  params.problem = problem;
  params.plan = plan;
  params.order = work_order(problem, plan);
  return params;
}

/// Stands in for the GEMM kernels in the occupancy query: a GEMM's CTAs are planned one to an SM.
__global__ void whole_sm_kernel() {}

GemmDevice query_device(const Stream& stream) {
  constexpr int kOverHalfAnSm = 200 * 1024;
  check_cuda(cudaFuncSetAttribute(whole_sm_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kOverHalfAnSm));
  GemmDevice device;
  device.resident_clusters[1] = stream.device.sm_count;
  for (unsigned size = 2; size <= kMaxCluster; ++size) {
    cudaLaunchAttribute cluster{};
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {size, 1, 1};
    const cudaLaunchConfig_t config{size, gemm::kWarpgroupThreads, kOverHalfAnSm, stream.handle, &cluster, 1};
    check_cuda(cudaOccupancyMaxActiveClusters(&device.resident_clusters[size], whole_sm_kernel, &config));
  }
  return device;
}

}  // namespace

const GemmDevice& gemm_device(const Stream& stream) {
  static std::mutex mutex;
  static std::map<unsigned long long, GemmDevice> by_context;
  const std::scoped_lock lock(mutex);
  const auto found = by_context.find(stream.device.context_id);
  if (found != by_context.end()) return found->second;
  return by_context[stream.device.context_id] = query_device(stream);
}

void launch_gemm(const GemmProblem& problem, const GemmPlan& plan, PdlDependency dependency, const Stream& stream,
                 float* workspace) {
  gemm::KernelParams params = kernel_params(problem, plan);
  params.overtakes = dependency == PdlDependency::OvertakesGemm;
  params.partials = workspace_layout(problem, plan);
  params.partials.data = workspace;
  with_family(*problem.epilogue, [&](auto family) {
    with_type(problem.dtype, [&](auto type) {
      using Family = decltype(family);
      if constexpr (sizeof type == 2 || !Family::kTraits.hopper_only) {
        gemm::launch_kernel<decltype(type), Family>(params, stream);
      }
    });
  });
  if (plan.slices > 1) launch_epilogue(params.partials, problem, stream);
}

}  // namespace fusekit

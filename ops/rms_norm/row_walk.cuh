// How the streaming kernels go along a row of any length and layout, a tile at a time through shared memory.
//
// The first pass takes a sum. In that pass a thread has the same columns as in the resident kernels, so that the sum
// has the same bits (row_sum.cuh). The second pass writes the results, with each thread's columns on a 16-byte boundary
// of the output. The second pass runs backwards from the tile that is still staged, so a row of one tile is read only
// once. A layer norm repeats the first pass for each of its sums.
#pragma once

#include "rms_norm/row_sum.cuh"
#include "rms_norm/staged_operand.cuh"

namespace fusekit {

/// A row belongs to one threadIdx.y, or to a cluster in which each CTA takes one share.
template <typename T>
class RowWalk {
 public:
  __device__ RowWalk(const NormProblem& p, const NormPlan& plan)
      : p_(p),
        plan_(plan),
        begin_(plan.cluster > 1 ? blockIdx.x % NormPlan::kShares * plan.share_width : 0),
        end_(plan.cluster > 1 ? min(begin_ + plan.share_width, p.width) : p.width) {}

  /// The CTA's first row.
  __device__ int64_t first_row() const {
    return plan_.cluster > 1 ? blockIdx.x / NormPlan::kShares : int64_t{blockIdx.x} * blockDim.y;
  }
  __device__ bool starts_row() const { return begin_ == 0; }
  __device__ RowTile first_tile(int64_t row) const { return tile(row, begin_, end_); }

  /// This row's part of the CTA's shared memory.
  __device__ char* memory() const {
    extern __shared__ uint4 vectors[];
    return reinterpret_cast<char*>(vectors) + threadIdx.y * plan_.row_shared_bytes;
  }

  /// `stage(tile)` starts the copies of a tile. `term(tile, v, column)` gives the sum of the thread's vector number `v`
  /// in the staged tile. `sums_again(total)` takes the row's sum, and says whether another sum must follow.
  /// `write(tile, total)` stores a tile's results, given the last sum. The whole CTA or cluster must call.
  template <typename Stage, typename Term, typename Again, typename Write>
  __device__ void sum_then_write(int64_t row, Stage&& stage, Term&& term, Again&& sums_again, Write&& write) const {
    float total = 0.0f;
    float slot = 0.0f;
    bool summing = true;
    bool still_staged = false;
    int64_t first = begin_;
    int64_t end = min(begin_ + plan_.share_width, end_);
    // One loop makes both passes, so that the code that stages a tile exists once.
    while (true) {
      const RowTile staged = tile(row, first, end);
      if (!still_staged) stage(staged);
      ptx::wait_for_copies();
      __syncthreads();
      if (summing) {
        add_tile(slot, staged, term);
        if (first + plan_.tile_width < end) {
          first += plan_.tile_width;
          continue;
        }
        total += blockDim.x < kWarpSize ? slot : climb<1, kSumSlots>(slot);
        slot = 0.0f;
        if (end < end_) {
          first = end;
          end = min(end + plan_.share_width, end_);
          continue;
        }
        if (plan_.cluster > 1) total = add_shares(total);
        if (sums_again(total)) {
          total = 0.0f;
          still_staged = first == begin_;
          first = begin_;
          end = min(begin_ + plan_.share_width, end_);
          continue;
        }
        summing = false;
      }
      write(staged, total);
      if (first == begin_) return;
      end = first;
      first = max(first - plan_.tile_width, begin_);
      __syncthreads();
    }
  }

  /// For `write`: calls `body(column)` for each of the thread's runs, which are aligned in `output`.
  template <typename Body>
  __device__ static void for_each_run(const TileAddress<T>& output, const RowTile& tile, Body&& body) {
    const int head = output.first_aligned();
#pragma unroll 1
    for (int column = threadIdx.x * N + (head > 0 ? head - N : 0); column < tile.width; column += blockDim.x * N) {
      body(column);
    }
  }

 private:
  static constexpr int N = kVectorLength<T>;

  __device__ RowTile tile(int64_t row, int64_t first, int64_t end) const {
    return {row, first, row < p_.rows ? static_cast<int>(min(end - first, int64_t{plan_.tile_width})) : 0};
  }

  /// Adds a tile's chunks to the slots. Lane l keeps slot l % kSumSlots. A row narrower than a warp has one chunk,
  /// which each of the row's lanes keeps.
  template <typename Term>
  __device__ static void add_tile(float& slot, const RowTile& staged, Term& term) {
    __shared__ float all_chunks[NormPlan::kMaxVectors * NormPlan::kStreamingThreads / kWarpSize];
    Floats<NormPlan::kMaxVectors> terms{};
    for_each_vector<T, NormPlan::kMaxVectors>([&](int v, int column) {
      if (column < staged.width) terms[v] = term(staged, v, column);
    });
    if (blockDim.x < kWarpSize) {
      slot = sum_over_lanes(terms[0], blockDim.x);
      return;
    }
    const int warps = blockDim.x / kWarpSize;
    const int lane = threadIdx.x % kWarpSize;
    float* const chunks = all_chunks + threadIdx.y * warps * terms.size();
    const float chunk = sum_over_warp(terms);
    if (lane < terms.size()) chunks[lane * warps + threadIdx.x / kWarpSize] = chunk;
    __syncthreads();
#pragma unroll 1
    for (int i = lane % kSumSlots; i < warps * terms.size(); i += kSumSlots) slot += chunks[i];
  }

  /// The row's total: every CTA of the cluster reads the shares' sums from distributed shared memory.
  __device__ static float add_shares([[maybe_unused]] float own) {
    float total = 0.0f;
#if __CUDA_ARCH__ >= 900
    __shared__ float share;
    if (threadIdx.x == 0) share = own;
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
    const float of_rank =
        *static_cast<const float*>(__cluster_map_shared_rank(&share, threadIdx.x % NormPlan::kShares));
#pragma unroll
    for (int rank = 0; rank < NormPlan::kShares; ++rank) total += __shfl_sync(~0U, of_rank, rank);
    __cluster_barrier_arrive();  // no CTA may end while another has yet to read its sum
    __cluster_barrier_wait();
#endif
    return total;
  }

  const NormProblem& p_;
  const NormPlan& plan_;
  const int64_t begin_;
  const int64_t end_;
};

inline LaunchShape streaming_shape(const NormPlan& plan) {
  return {dim3(plan.ctas * plan.cluster), dim3(plan.threads, plan.rows_per_cta),
          plan.rows_per_cta * plan.row_shared_bytes, plan.cluster};
}

}  // namespace fusekit

// Times the GEMM's likeliest kernels on random GEMMs, and prints the samples that fit.cpp reads.
//
// As in the driver's `graph` timing, a kernel's calls are captured in one graph, every call has operands of its own,
// and the kernels take turns.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <iostream>
#include <random>
#include <set>
#include <tuple>

#include "common/arithmetic.h"
#include "gemm/cost_model.h"
#include "gemm/launch.h"
#include "sample.h"

namespace fusekit::fit {
namespace {

using Random = std::mt19937_64;

bool one_in(Random& random, unsigned n) { return random() % n == 0; }

/// Even on a log scale.
int64_t draw_size(Random& random, double least, double most, int multiple) {
  const double size = std::exp(std::uniform_real_distribution(std::log(least), std::log(most))(random));
  return round_up(static_cast<int64_t>(size), multiple);
}

/// Mostly as round as a model's widths are. The others give rows that straddle cache lines, or sectors too.
int64_t draw_width(Random& random, double least) {
  constexpr std::array kMultiples = {8, 16, 64, 128, 128, 128, 128, 128};
  return draw_size(random, least, 20000, kMultiples.at(random() % kMultiples.size()));
}

/// The forward of `linear` or `matmul`, or one of their gradients.
Product draw_product(Random& random) {
  Product p;
  p.dtype = one_in(random, 4) ? DType::Float : DType::BFloat16;
  const int64_t tokens = draw_size(random, 8, 16384, one_in(random, 2) ? 128 : 1);
  const int64_t in = draw_width(random, 256);
  const int64_t out = draw_width(random, 128);
  std::tie(p.m, p.k, p.n) = std::tuple(tokens, in, out);
  if (one_in(random, 6)) {  // a small output with a long K, which even draws seldom give
    p.m = draw_size(random, 64, 2048, 1);
    p.k = draw_size(random, 4096, 32768, 128);
    p.n = draw_size(random, 128, 1536, 64);
  } else if (one_in(random, 3)) {  // wgrad; in TF32 one operand has been transposed
    std::tie(p.m, p.k, p.n) = std::tuple(out, std::max<int64_t>(tokens, 256), in);
    p.a_k_major = p.dtype == DType::Float && one_in(random, 2);
    p.b_k_major = p.dtype == DType::Float && !p.a_k_major;
    p.row_sums = p.dtype != DType::Float && one_in(random, 2);
    return p;
  }
  p.b_k_major = !one_in(random, 3);
  if (one_in(random, 2)) return p;
  (p.b_k_major ? p.bias : p.residual) = !one_in(random, 3);
  p.activation = std::array{Activation::None, Activation::Relu, Activation::Gelu}.at(random() % 3);
  p.preactivation = p.activation == Activation::Gelu && one_in(random, 2);
  return p;
}

/// What the model likes best, its best for each of several tiles, and some at random from those not far behind.
std::vector<GemmPlan> likely_plans(const Product& product, const GemmDevice& device, Random& random) {
  constexpr std::size_t kBest = 8;
  constexpr std::size_t kTilesTried = 9;
  constexpr std::size_t kInAll = 28;
  constexpr double kNotFarBehind = 1.35;
  const GemmProblem problem = product.problem();
  std::vector<std::pair<double, GemmPlan>> ranked;
  for (const GemmChoice& choice : all_gemm_choices()) {
    const auto plan = plan_gemm(problem, gemm_layout(problem).value(), choice, device);
    if (plan) ranked.emplace_back(estimate_cycles(problem, *plan, device), *plan);
  }
  std::ranges::stable_sort(ranked, {}, [](const auto& entry) { return entry.first; });

  std::vector<GemmPlan> plans;
  std::vector<GemmPlan> others;
  std::set<int> tiles;
  for (const auto& [cycles, plan] : ranked) {
    const bool new_tile = tiles.size() < kTilesTried && tiles.insert(plan.choice.tile_index).second;
    if (plans.size() < kBest || new_tile) {
      plans.push_back(plan);
    } else if (cycles < kNotFarBehind * ranked.front().first) {
      others.push_back(plan);
    }
  }
  std::ranges::sample(others, std::back_inserter(plans), static_cast<std::ptrdiff_t>(kInAll - plans.size()), random);
  return plans;
}

/// GPU memory, many times the size of L2, that successive calls go round.
class Ring {
 public:
  /// Holds normal random values, as a GPU draws more power on those than on zeros.
  Ring(DType dtype, Random& random) {
    std::vector<uint32_t> words(kPatternBytes / sizeof(uint32_t));
    std::normal_distribution<float> normal;
    const auto bits = [&] { return std::bit_cast<uint32_t>(normal(random)); };
    for (uint32_t& word : words) word = dtype == DType::Float ? bits() : (bits() >> 16) | (bits() & 0xffff0000U);
    check_cuda(cudaMalloc(reinterpret_cast<void**>(&start_), 2 * kHalfBytes));
    for (int64_t at = 0; at < 2 * kHalfBytes; at += kPatternBytes) {
      check_cuda(cudaMemcpy(start_ + at, words.data(), kPatternBytes, cudaMemcpyHostToDevice));
    }
    next_ = start_;
  }

  /// Where the next call's tensors go. Half of the ring is room for them.
  std::byte*& next() { return next_ = next_ - start_ < kHalfBytes ? next_ : start_; }

  /// Memory that no tensor reaches. Every call gets the same workspace, as from LibTorch's allocator.
  [[nodiscard]] float* spare() const { return reinterpret_cast<float*>(start_ + 2 * kHalfBytes - 2 * kPatternBytes); }

 private:
  static constexpr int64_t kHalfBytes = int64_t{2} << 30;
  static constexpr int64_t kPatternBytes = int64_t{16} << 20;
  std::byte* start_ = nullptr;
  std::byte* next_ = nullptr;
};

std::vector<Timing> time_plans(const Product& product, const std::vector<GemmPlan>& plans, Ring& inputs, Ring& outputs,
                               const Stream& stream) {
  constexpr double kCyclesPerGraph = 400'000;
  constexpr int kRounds = 3;
  const double cycles = estimate_cycles(product.problem(), plans.front(), gemm_device(stream));
  const int calls = std::clamp(static_cast<int>(kCyclesPerGraph / cycles), 2, 24);
  std::vector<cudaGraphExec_t> graphs;
  for (const GemmPlan& plan : plans) {
    cudaGraph_t graph = nullptr;
    check_cuda(cudaStreamBeginCapture(stream.handle, cudaStreamCaptureModeRelaxed));
    for (int call = 0; call < calls; ++call) {
      launch_gemm(product.place(inputs.next(), outputs.next()), plan, PdlDependency::Waits, stream, outputs.spare());
    }
    check_cuda(cudaStreamEndCapture(stream.handle, &graph));
    check_cuda(cudaGraphInstantiate(&graphs.emplace_back(), graph));
    check_cuda(cudaGraphUpload(graphs.back(), stream.handle));
    check_cuda(cudaGraphDestroy(graph));
  }

  // Each round starts at another kernel, so that a drifting clock favours none. The first launch hides the host's.
  const std::size_t count = graphs.size();
  const auto in_turn = [&](std::size_t turn) { return (turn + turn / count * (count / kRounds)) % count; };
  std::vector<cudaEvent_t> events(kRounds * count + 1);
  for (cudaEvent_t& event : events) check_cuda(cudaEventCreate(&event));
  check_cuda(cudaGraphLaunch(graphs.back(), stream.handle));
  for (std::size_t turn = 0; turn < events.size(); ++turn) {
    check_cuda(cudaEventRecord(events[turn], stream.handle));
    if (turn + 1 < events.size()) check_cuda(cudaGraphLaunch(graphs[in_turn(turn)], stream.handle));
  }
  check_cuda(cudaStreamSynchronize(stream.handle));

  std::vector<std::array<float, kRounds>> ms(count);
  for (std::size_t turn = 0; turn + 1 < events.size(); ++turn) {
    check_cuda(cudaEventElapsedTime(&ms[in_turn(turn)].at(turn / count), events[turn], events[turn + 1]));
  }
  std::vector<Timing> timings;
  for (std::size_t i = 0; i < count; ++i) {
    std::ranges::sort(ms[i]);
    timings.push_back({plans[i].choice, 1000.0 * ms[i][kRounds / 2] / calls});
    check_cuda(cudaGraphExecDestroy(graphs[i]));
  }
  for (cudaEvent_t event : events) check_cuda(cudaEventDestroy(event));
  return timings;
}

/// The last quarter of the products are as long as those of a training step, which even draws seldom are. They come
/// last because they lower the clock.
void time_random_products(int count, uint64_t seed) {
  // In 16 bits. More would take long, and tell nothing new.
  constexpr double kMostFlops = 4e11;
  constexpr double kLeastLongFlops = 6e10;
  Stream stream = current_stream(0);
  check_cuda(cudaStreamCreate(&stream.handle));
  Random random(seed);
  Ring narrow(DType::BFloat16, random);
  Ring wide(DType::Float, random);
  Ring outputs(DType::Float, random);
  write_header(std::cout, gemm_device(stream));
  for (int left = count; left > 0;) {
    const Product product = draw_product(random);
    const auto flops = static_cast<double>(size_of(product.dtype) * product.m * product.k * product.n);
    if (flops > kMostFlops || (left <= count / 4 && flops < kLeastLongFlops)) continue;
    const std::vector<GemmPlan> plans = likely_plans(product, gemm_device(stream), random);
    Ring& inputs = product.dtype == DType::Float ? wide : narrow;
    write_sample(std::cout, {product, time_plans(product, plans, inputs, outputs, stream)});
    --left;
  }
}

}  // namespace
}  // namespace fusekit::fit

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: " << argv[0] << " PRODUCTS SEED > SAMPLES\n";
    return 2;
  }
  fusekit::fit::time_random_products(std::stoi(argv[1]), std::stoull(argv[2]));
}

// Trains a small language model on the bytes of a text file, with fusekit's layers, with plain LibTorch's, or with both
// from the same seed. With both, it exits with 1 if the loss curves part or the model does not learn.
#include <torch/cuda.h>

#include <charconv>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <optional>
#include <span>
#include <string_view>

#include "rwkv7_model.h"
#include "train.h"

namespace example {
namespace {

constexpr const char* kUsage =
    "usage: fusekit_example [cpu|cuda] [FILE] [--model llama|rwkv7] [--layers fusekit|plain|both] [--steps N]\n"
    "                       [--batch N]\n";

constexpr Setup kOnCpu{.device = torch::kCPU,
                       .size = {.width = 32, .hidden = 88, .heads = 2, .depth = 2},
                       .batch = 8,
                       .context = 32,
                       .steps = 60,
                       .learning_rate = 5e-3,
                       .tolerance = 1e-3};
constexpr Setup kOnGpu{.device = torch::kCUDA,
                       .size = {.width = 1024, .hidden = 2816, .heads = 8, .depth = 6},
                       .batch = 32,
                       .context = 1024,
                       .steps = 60,
                       .learning_rate = 1e-4,
                       .tolerance = 5e-2};

constexpr Setup kRwkv7OnCpu{.device = torch::kCPU,
                            .size = {.width = 32, .hidden = 128, .heads = 2, .depth = 2},
                            .batch = 8,
                            .context = 32,
                            .steps = 60,
                            .learning_rate = 2e-3,
                            .tolerance = 1e-3};
/// The plain recurrence is a loop that keeps every token's state, so it needs short sequences.
constexpr Setup kRwkv7OnGpu{.device = torch::kCUDA,
                            .size = {.width = 768, .hidden = 3072, .heads = 12, .depth = 4},
                            .batch = 32,
                            .context = 128,
                            .steps = 60,
                            .learning_rate = 4e-4,
                            .tolerance = 5e-2};

struct Options {
  bool on_gpu = torch::cuda::is_available();
  std::string file;
  std::string_view model = "llama";
  std::string_view layers = "both";
  int steps = 0;
  int batch = 0;
};

std::optional<Options> parse(std::span<char*> arguments) {
  Options options;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string_view word = arguments[i];
    const std::string_view value = word.starts_with("--") && ++i < arguments.size() ? arguments[i] : "";
    if (word == "cpu" || word == "cuda") {
      options.on_gpu = word == "cuda";
    } else if (word == "--model" && (value == "llama" || value == "rwkv7")) {
      options.model = value;
    } else if (word == "--layers" && (value == "fusekit" || value == "plain" || value == "both")) {
      options.layers = value;
    } else if (word == "--steps" || word == "--batch") {
      int& count = word == "--steps" ? options.steps : options.batch;
      const auto [end, error] = std::from_chars(value.begin(), value.end(), count);
      if (end != value.end() || count < 1) return std::nullopt;
    } else if (!word.starts_with("-") && options.file.empty()) {
      options.file = word;
    } else {
      return std::nullopt;
    }
  }
  return options;
}

/// The file's bytes, or without a file a table of sums.
Tensor read_text(const std::string& file, std::int64_t context) {
  std::string text;
  if (file.empty()) {
    for (int i = 0; i < 10000; ++i) text += c10::str(i / 100, " + ", i % 100, " = ", i / 100 + i % 100, "\n");
  } else {
    std::ifstream stream(file, std::ios::binary);
    TORCH_CHECK(stream && !std::filesystem::is_directory(file), "cannot read ", file);
    text.assign(std::istreambuf_iterator<char>(stream), {});
  }
  TORCH_CHECK(std::ssize(text) > context, file, " has ", text.size(), " bytes, and a sequence needs ", context + 1);
  return torch::from_blob(text.data(), {std::ssize(text)}, torch::kByte).clone();
}

bool agree(const Run& fused, const Run& plain, double tolerance) {
  double gap = 0;
  for (std::size_t step = 0; step < fused.losses.size(); ++step) {
    const double difference = std::abs(fused.losses[step] / plain.losses[step] - 1);
    if (std::isnan(difference) || difference > gap) gap = difference;
  }
  const bool learned = fused.losses.size() < 20 || fused.losses.back() < 0.75 * fused.losses.front();
  std::printf("The losses differ by at most %.2g%% (%.2g%% allowed).\n", 100 * gap, 100 * tolerance);
  if (!learned) std::puts("The loss did not fall by a quarter.");
  return learned && gap <= tolerance;
}

template <template <typename> typename Architecture>
bool run(const Options& options, Setup setup) {
  if (options.steps > 0) setup.steps = options.steps;
  if (options.batch > 0) setup.batch = options.batch;
  const Tensor text = read_text(options.file, setup.context);
  std::puts(options.on_gpu ? "On the GPU." : "On the CPU, at a tiny size: fusekit's kernels do not run.");
  // fusekit goes first, so that cuBLAS's workspaces, which stay allocated, count only for the run that uses them.
  const Run fused = options.layers != "plain" ? train<Architecture, FusedKit>(text, setup) : Run();
  const Run plain = options.layers != "fusekit" ? train<Architecture, PlainKit>(text, setup) : Run();
  return options.layers != "both" || agree(fused, plain, setup.tolerance);
}

bool run(const Options& options) {
  // On the CPU's tiny tensors, several threads would mostly wait for each other.
  if (!options.on_gpu) torch::set_num_threads(1);
  if (options.model == "rwkv7") return run<Rwkv7Model>(options, options.on_gpu ? kRwkv7OnGpu : kRwkv7OnCpu);
  return run<Model>(options, options.on_gpu ? kOnGpu : kOnCpu);
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) try {
  const auto options = example::parse(std::span(argv, argc).subspan(1));
  if (!options) {
    std::fputs(example::kUsage, stderr);
    return 2;
  }
  return example::run(*options) ? 0 : 1;
} catch (const c10::Error& error) {
  std::fprintf(stderr, "%s\n", error.what_without_backtrace());
  return 1;
}

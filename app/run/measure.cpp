#include "run/measure.h"

#include <algorithm>
#include <list>
#include <random>
#include <thread>

#include "fusekit/kernel_paths.h"
#include "results/statistics.h"
#include "run/calls.h"
#include "run/outcome.h"
#include "run/schedule.h"

namespace fusekit::app {
namespace {

/// A row is throttled when its median clock is below this share of the highest.
constexpr double kThrottledBelow = 0.9;

/// The most in-place calls on one set of inputs before the set is restored. Each such call reads the last one's output.
constexpr int kInPlaceReuse = 4;

std::string join_distinct(const std::vector<std::string>& names) {
  std::string joined;
  for (auto name = names.begin(); name != names.end(); ++name) {
    if (std::find(names.begin(), name, *name) == name) joined += (joined.empty() ? "" : " + ") + *name;
  }
  return joined;
}

/// One row's measurement. After a step fails, the row has a status and the later steps do nothing.
class Measurement {
 public:
  Measurement(Device& device, const Problem& problem, const InputSets& sets, Pass pass, const Entrant& entrant)
      : device_(device),
        problem_(problem),
        sets_(sets),
        pass_(pass),
        provider_(*entrant.provider),
        row_(*entrant.row),
        calls_(provider_, pass, sets) {}

  /// Records the kernel path, the peak memory and the launches of a single call.
  void inspect(bool must_capture) {
    step([&] {
      calls_.prepare(1);
      sets_.restore();
      const PathRecorder recorder;
      row_.peak_bytes = device_.peak_bytes(work(1));
      row_.path = provider_.path.empty() ? join_distinct(recorder.paths()) : provider_.path;

      const Work count = [&] { row_.kernels = device_.count_launches(work(1)); };
      must_capture ? count() : static_cast<void>(attempt(count));
    });
  }

  /// Sets up the sampler, and returns the length of a warm-up sample, which does not count.
  double start(Timing timing, std::optional<int> calls = std::nullopt) {
    double sample_us = 0;
    step([&] {
      TORCH_CHECK(timing == Timing::kHost || row_.kernels != 0, "the call launches nothing on the current stream");
      count_ = calls ? *calls : calls_per_sample(timing);
      if (problem_.in_place) count_ = std::min(count_, kInPlaceReuse * sets_.size());
      row_.warm = timing != Timing::kCold && is_warm(std::min(count_, sets_.size()), footprint(), cache_bytes());
      calls_.prepare(count_);
      sampler_ = device_.sampler(timing, work(count_));
      sample_us = draw(sampler_).us;
    });
    return sample_us;
  }

  void sample() {
    step([&] {
      const Sample drawn = draw(sampler_);
      samples_us_.push_back(drawn.us / count_);
      clocks_.push_back(drawn.clock_fraction);
    });
  }

  Lane lane(Timing timing) {
    const auto take = [this] {
      sample();
      return row_.status == results::Status::kOk ? std::optional(samples_us_.back()) : std::nullopt;
    };
    return {provider_.name, count_, [this, timing](int calls) { start(timing, calls); }, take};
  }

  void finish() {
    step([&] {
      row_.set_samples(samples_us_);
      row_.throttled = results::median(clocks_) < kThrottledBelow;
    });
  }

 private:
  void step(const Work& action) {
    if (row_.status != results::Status::kOk) return;
    const Outcome outcome = attempt_step(provider_.name, action);
    row_.status = outcome.status;
    row_.reason = outcome.reason;
  }

  [[nodiscard]] Work work(int count) const {
    return [this, count] { calls_.run(count); };
  }

  [[nodiscard]] Sample draw(const Sampler& sampler) const {
    sets_.restore();
    return sampler();
  }

  [[nodiscard]] int calls_per_sample(Timing timing) const {
    if (timing == Timing::kCold) return 1;
    if (timing == Timing::kHost) return calls_per_host_sample(draw(device_.sampler(timing, work(1))).us);
    const CallCost cost{footprint(), problem_.footprint(Pass::kForward), static_cast<int>(row_.kernels.value_or(1))};
    return calls_per_graph(cost, sets_.size(), cache_bytes());
  }

  [[nodiscard]] double footprint() const { return problem_.footprint(pass_); }
  [[nodiscard]] double cache_bytes() const { return static_cast<double>(device_.info().cache_bytes); }

  Device& device_;
  const Problem& problem_;
  const InputSets& sets_;
  Pass pass_;
  const Provider& provider_;
  results::Row& row_;
  Calls calls_;
  int count_ = 1;
  Sampler sampler_;
  std::vector<double> samples_us_;
  std::vector<double> clocks_;
};

/// Providers take turns in shuffled order, so that a drifting clock reaches all providers alike.
void take_turns(std::vector<Measurement*> order, int count, const Rest& rest) {
  std::this_thread::sleep_for(rest.around_rounds);
  std::mt19937_64 random(kSeed);  // NOLINT(bugprone-random-generator-seed): runs are meant to repeat
  for (int left = count; left > 0; --left) {
    std::ranges::shuffle(order, random);
    for (Measurement* measurement : order) {
      std::this_thread::sleep_for(rest.before_sample);
      measurement->sample();
    }
  }
  std::this_thread::sleep_for(rest.around_rounds);
}

}  // namespace

void measure(Device& device, const Problem& problem, const InputSets& sets, Pass pass, std::optional<Timing> timing,
             std::span<const Entrant> entrants, const Pacer& pacer) {
  std::list<Measurement> measurements;  // a list, because each sampler keeps a pointer to its Measurement
  std::vector<Measurement*> order;
  for (const Entrant& entrant : entrants) {
    order.push_back(&measurements.emplace_back(device, problem, sets, pass, entrant));
    order.back()->inspect(/*must_capture=*/timing.value_or(Timing::kHost) != Timing::kHost);
  }
  if (!timing || order.empty()) return;

  double round_us = 0;
  for (Measurement* measurement : order) round_us += measurement->start(*timing);

  if (pacer) {
    std::vector<Lane> lanes;
    lanes.reserve(order.size());
    for (Measurement* measurement : order) lanes.push_back(measurement->lane(*timing));
    pacer(lanes);
  } else {
    take_turns(order, rounds(round_us / static_cast<double>(order.size())), rest_for(problem.flops(pass)));
  }
  for (Measurement* measurement : order) measurement->finish();
}

}  // namespace fusekit::app

// Fits the GEMM's cost constants to timed kernels, and rewrites the numbers in cost_constants.h.
//
// The model's job is to choose, so the loss is the time lost by its choices. Choosing among near ties at random smooths
// that loss, and a small term for the error of the estimates pins the constants that no choice depends on. Every fifth
// product is held out of the fit, and only reported.
#include <algorithm>
#include <bit>
#include <cmath>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <regex>
#include <sstream>

#include "gemm/cost_model.h"
#include "sample.h"

namespace fusekit::fit {
namespace {

using Constants = std::array<double, sizeof(CostConstants) / sizeof(double)>;

struct Case {
  GemmProblem problem;
  std::vector<GemmPlan> plans;
  std::vector<double> log_us;
};

struct Cases {
  GemmDevice device;
  std::vector<Case> cases;
};

/// The samples whose number is, or is not, a multiple of five.
Cases planned(const Samples& file, bool held_out) {
  Cases all{file.device, {}};
  for (std::size_t i = 0; i < file.samples.size(); ++i) {
    if ((i % 5 == 0) != held_out) continue;
    Case one{file.samples[i].product.problem(), {}, {}};
    for (const Timing& timing : file.samples[i].timings) {
      const auto plan = plan_gemm(one.problem, gemm_layout(one.problem).value(), timing.choice, file.device);
      if (!plan) continue;
      one.plans.push_back(*plan);
      one.log_us.push_back(std::log(timing.us));
    }
    if (!one.plans.empty()) all.cases.push_back(one);
  }
  return all;
}

/// The logarithm of each plan's estimate, in microseconds.
std::vector<double> log_estimates(const Case& one, GemmDevice device, const CostConstants& costs) {
  constexpr double kCyclesPerUs = 1980;  // the H100's highest clock
  constexpr double kLaunchUs = 1.8;      // from one kernel's end until the next kernel's first k-tile is there
  device.costs = &costs;
  std::vector<double> logs;
  logs.reserve(one.plans.size());
  for (const GemmPlan& plan : one.plans) {
    logs.push_back(std::log(kLaunchUs + estimate_cycles(one.problem, plan, device) / kCyclesPerUs));
  }
  return logs;
}

double loss(const Cases& all, const Constants& constants) {
  constexpr double kNearTie = 0.015;
  constexpr double kErrorWeight = 0.5;
  const auto costs = std::bit_cast<CostConstants>(constants);
  double total = 0;
  for (const Case& one : all.cases) {
    const std::vector<double> estimates = log_estimates(one, all.device, costs);
    const double least_estimate = std::ranges::min(estimates);
    const double least_time = std::ranges::min(one.log_us);
    double chances = 0;
    double lost = 0;
    double error = 0;
    for (std::size_t i = 0; i < estimates.size(); ++i) {
      const double chance = std::exp((least_estimate - estimates[i]) / kNearTie);
      chances += chance;
      lost += chance * (one.log_us[i] - least_time);
      error += std::pow(estimates[i] - one.log_us[i], 2);
    }
    total += lost / chances + kErrorWeight * error / static_cast<double>(estimates.size());
  }
  return total / static_cast<double>(all.cases.size());
}

double to_three_digits(double value) {
  const double unit = std::pow(10, std::floor(std::log10(value)) - 2);
  return std::round(value / unit) * unit;
}

/// Scales one constant at a time, by ever smaller factors, for as long as that gains enough to be more than noise. A
/// refit on the same samples therefore changes nothing.
Constants descend(const Cases& all, Constants constants) {
  constexpr double kLeastGain = 2e-4;
  double best = loss(all, constants);
  for (bool moved = true; moved;) {
    moved = false;
    for (const double factor : {1.3, 1 / 1.3, 1.08, 1 / 1.08, 1.02, 1 / 1.02}) {
      for (std::size_t i = 0; i < constants.size(); ++i) {
        Constants trial = constants;
        trial.at(i) = to_three_digits(trial.at(i) * factor);
        if (const double found = loss(all, trial); found < best - kLeastGain) {
          best = found;
          constants = trial;
          moved = true;
        }
      }
    }
  }
  return constants;
}

/// Prints how much longer the model's choice takes than the fastest kernel that was timed.
void report(const char* name, const Cases& all, const Constants& constants) {
  std::vector<double> lost;
  for (const Case& one : all.cases) {
    const std::vector<double> estimates = log_estimates(one, all.device, std::bit_cast<CostConstants>(constants));
    lost.push_back(one.log_us.at(std::ranges::min_element(estimates) - estimates.begin()) -
                   std::ranges::min(one.log_us));
  }
  std::ranges::sort(lost);
  double mean = 0;
  for (const double one : lost) mean += one / static_cast<double>(lost.size());
  const auto percent = [](double log_ratio) { return 100 * std::expm1(log_ratio); };
  std::cout << std::fixed << std::setprecision(1) << name << ", " << lost.size() << " products: " << percent(mean)
            << "% in the mean, " << percent(lost.at(lost.size() * 19 / 20)) << "% at the 95th percentile, "
            << percent(lost.back()) << "% at worst\n";
}

/// Replaces the initial values of the header's members, in order.
void rewrite(const std::string& path, const Constants& constants) {
  const std::regex member(R"((\s*double \w+ = )[^;]+(;.*))");
  std::ostringstream text;
  std::size_t next = 0;
  std::ifstream in(path);
  for (std::string line; std::getline(in, line);) {
    std::smatch parts;
    if (std::regex_match(line, parts, member)) {
      text << parts[1] << constants.at(next++) << parts[2] << '\n';
    } else {
      text << line << '\n';
    }
  }
  if (next != constants.size() || !(std::ofstream(path) << text.str()))
    throw std::runtime_error("cannot rewrite " + path);
}

void refit(const std::string& samples, const std::string& header) {
  std::ifstream in(samples);
  const Samples file = read_samples(in);
  const Cases fitted = planned(file, /*held_out=*/false);
  const Cases held_out = planned(file, /*held_out=*/true);
  const auto before = std::bit_cast<Constants>(kH100Costs);
  const Constants after = descend(fitted, before);
  std::cout << "The time that the model's choice loses to the fastest timed kernel:\n";
  report("before, held out", held_out, before);
  report("after, held out", held_out, after);
  report("after, fitted", fitted, after);
  if (after != before) rewrite(header, after);
}

}  // namespace
}  // namespace fusekit::fit

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: " << argv[0] << " SAMPLES cost_constants.h\n";
    return 2;
  }
  fusekit::fit::refit(argv[1], argv[2]);
}

#include "run/setup.h"

#include "config/config.h"
#include "log/log.h"

namespace fusekit::app {
namespace {

std::string describe(std::span<const config::Case> cases) {
  std::string text;
  for (const config::Case& item : cases) {
    text += config::describe(item) + '\n';
    for (const auto& [name, op, role, repeatable] : item.providers)
      text += c10::str(name, ' ', op, ' ', to_string(role), repeatable, '\n');
  }
  return text;
}

}  // namespace

void announce_device(const results::Meta& meta, const RunOptions& options) {
  if (is_gpu(meta)) {
    logging::info("running on ", meta.device);
  } else {
    logging::warn(options.device.empty() ? "no GPU is available, so " : "",
                  "running on the CPU path: these are not the times of fusekit's kernels");
  }
}

RunSettings settings_for(const results::Meta& meta, const RunOptions& options) {
  const bool gpu = is_gpu(meta);
  const Timing timing = options.timing.value_or(gpu ? Timing::kGraph : Timing::kHost);
  if (!gpu && timing != Timing::kHost) {
    throw std::invalid_argument("--timing " + to_string(timing) + " needs a GPU; the CPU has host timing");
  }
  return {.timing = timing, .check_only = options.check_only};
}

results::StoreOptions store_options(const Job& job, results::Meta meta, const RunOptions& options, Timing timing,
                                    const std::string& build) {
  constexpr std::size_t kTypicalProviders = 3;
  const std::string mode = options.check_only ? "check" : to_string(timing);
  meta.name = job.name;
  meta.fingerprint = results::fingerprint({build, meta.device, meta.driver_version,
                                           std::to_string(meta.extra.integer("threads")), mode, describe(job.cases)});
  meta.config = job.config;
  meta.partial = options.check_only || !options.filter.empty() || !options.assignments.empty();
  results::StoreOptions store = {
      .folder = options.out.empty() ? std::filesystem::path("results") / folder_name(meta.device) : options.out,
      .meta = std::move(meta),
      .cases = {},
      .expected_rows = kTypicalProviders * job.cases.size(),
      .check_only = options.check_only,
      .resume = options.resume};
  for (const config::Case& item : job.cases) store.cases.push_back(blank_row(item, timing));
  return store;
}

}  // namespace fusekit::app

#include "run/executor.h"

#include <ATen/Parallel.h>
#include <torch/version.h>

#include "run/build_info.h"
#include "run/ceilings.h"
#include "run/inputs.h"
#include "run/worker/worker.h"

namespace fusekit::app {
namespace {

class InProcess final : public Executor {
 public:
  explicit InProcess(const std::string& device) : device_(open_device(device)) {}

  results::Meta circumstances() override { return circumstances_of(device_->info()); }
  results::Ceilings ceilings(Timing timing) override { return measure_ceilings(*device_, timing); }
  bool usable() override { return device_->usable(); }

  std::vector<results::Row> run(CaseGroup cases, RunSettings settings) override {
    return run_cases(*device_, find_workload(cases.front().op), cases, settings);
  }

 private:
  std::unique_ptr<Device> device_;
};

class InWorker final : public Executor {
 public:
  explicit InWorker(const RunOptions& options)
      : worker_({options.program, options.plugins, options.device, options.timeout_s}) {}

  results::Meta circumstances() override { return worker_.circumstances(); }
  bool usable() override { return true; }

  results::Ceilings ceilings(Timing timing) override {
    return decode_ceilings(worker_.ask({"ceilings", to_string(timing)}).at(1));
  }

  std::vector<results::Row> run(CaseGroup cases, RunSettings settings) override {
    while (true) {
      Message request = {"run", encode(settings)};
      for (const config::Case& item : cases) request.push_back(encode(item));
      try {
        return decode_rows(worker_.ask(request));
      } catch (const WorkerLost& lost) {
        if (settings.casualties.emplace(lost.provider, lost.what()).second) continue;
        return stand_in_rows(cases, settings.timing, {results::Status::kError, lost.what()});
      }
    }
  }

 private:
  Worker worker_;
};

}  // namespace

std::unique_ptr<Executor> make_executor(const RunOptions& options) {
  if (options.program.empty()) return std::make_unique<InProcess>(options.device);
  return std::make_unique<InWorker>(options);
}

results::Meta circumstances_of(const DeviceInfo& device) {
  return {.name = {},
          .commit = kBuildCommit,
          .dirty = kBuildDirty,
          .device = device.name,
          .driver_version = device.driver_version,
          .cuda_version = device.cuda_version,
          .libtorch_version = TORCH_VERSION,
          .seed = kSeed,
          .distribution = kDistribution,
          .ceilings = {},
          .fingerprint = {},
          .extra = {{"cache_bytes", device.cache_bytes},
                    {"memory_bytes", device.memory_bytes},
                    {"threads", std::int64_t{at::get_num_threads()}}}};
}

}  // namespace fusekit::app

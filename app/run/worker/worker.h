// The driver's handle on a worker: a process that holds the device and runs the kernels, so that it alone can crash.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <stdexcept>

#include "run/worker/protocol.h"

namespace fusekit::app {

struct WorkerOptions {
  std::filesystem::path program;  ///< a build of the driver
  std::vector<std::filesystem::path> plugins;
  std::string device;
  std::optional<double> timeout_s;  ///< as in RunOptions
  std::string library_path = {};    ///< if not empty, the worker's LD_LIBRARY_PATH
};

/// The worker crashed, hung or ruined its device. The next request starts a new worker.
class WorkerLost : public std::runtime_error {
 public:
  WorkerLost(std::string culprit, const std::string& reason) : runtime_error(reason), provider(std::move(culprit)) {}

  std::string provider;  ///< empty if no provider was running
};

/// Throws std::invalid_argument with the advice to use `diff`. `cause` is "too old", for example.
[[noreturn]] void refuse_build(const std::string& build, const std::string& cause);

class Worker {
 public:
  /// Starts the process, and does not wait for it.
  explicit Worker(WorkerOptions options);
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// The worker's build and device. Throws std::invalid_argument if the worker cannot start.
  const results::Meta& circumstances();

  /// Returns the reply. Throws WorkerLost, or std::invalid_argument for a request that the worker refuses.
  Message ask(const Message& request);

 private:
  void start();
  Message await_reply();

  /// Kills the process if it is still there, and notes its status.
  void reap();

  WorkerOptions options_;
  pid_t process_ = 0;
  int last_status_ = 0;             // of the latest process that ended
  std::optional<Channel> channel_;  // while there is a process
  std::shared_ptr<Pulse> pulse_;
  std::optional<results::Meta> meta_;  // once the process is ready
};

}  // namespace fusekit::app

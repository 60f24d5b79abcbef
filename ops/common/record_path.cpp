#include "common/record_path.h"

#include <atomic>
#include <mutex>

#include "fusekit/kernel_paths.h"

namespace fusekit {
namespace {

struct Listeners {
  std::mutex mutex;
  std::vector<std::vector<std::string>*> logs;
  std::atomic<bool> any = false;
};

Listeners& listeners() {
  static Listeners instance;
  return instance;
}

}  // namespace

PathRecorder::PathRecorder() {
  const std::scoped_lock lock(listeners().mutex);
  listeners().logs.push_back(&paths_);
  listeners().any = true;
}

PathRecorder::~PathRecorder() {
  const std::scoped_lock lock(listeners().mutex);
  std::erase(listeners().logs, &paths_);
  listeners().any = !listeners().logs.empty();
}

std::vector<std::string> PathRecorder::paths() const {
  const std::scoped_lock lock(listeners().mutex);
  return paths_;
}

bool recording_paths() { return listeners().any.load(std::memory_order_relaxed); }

void record_path(std::string_view name) {
  if (!recording_paths()) return;
  const std::scoped_lock lock(listeners().mutex);
  for (auto* log : listeners().logs) log->emplace_back(name);
}

}  // namespace fusekit

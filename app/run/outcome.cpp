#include "run/outcome.h"

#include <c10/util/Exception.h>

#include <new>
#include <string_view>

#include "run/python_plugins.h"

namespace fusekit::app {
namespace {

StepWatcher* step_watcher = nullptr;

}  // namespace

StepWatcher::StepWatcher() { step_watcher = this; }

StepWatcher::~StepWatcher() { step_watcher = nullptr; }

Outcome attempt_step(const std::string& provider, const std::function<void()>& action) {
  if (step_watcher != nullptr) step_watcher->begin(provider);
  Outcome outcome = attempt(action);
  if (step_watcher != nullptr) step_watcher->end(outcome);
  return outcome;
}

Outcome attempt(const std::function<void()>& action) {
  try {
    action();
    return {};
  } catch (const c10::OutOfMemoryError&) {
    return {results::Status::kOutOfMemory, "out of memory"};
  } catch (const std::bad_alloc&) {
    return {results::Status::kOutOfMemory, "out of memory"};
  } catch (const std::exception& error) {
    // LibTorch follows the first line with advice and a backtrace.
    const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
    const std::string_view message = from_torch != nullptr ? from_torch->what_without_backtrace() : error.what();
    clear_python_exception();
    if (message.starts_with("OutOfMemoryError: ")) return {results::Status::kOutOfMemory, "out of memory"};  // Python's
    return {results::Status::kError, std::string(message.substr(0, message.find('\n')))};
  }
}

}  // namespace fusekit::app

#pragma once

#include <csignal>

namespace fusekit::app {

/// While an InterruptWatch exists, the first Ctrl-C only raises a flag, so that the current case can finish. A second
/// Ctrl-C kills the process.
class InterruptWatch {
 public:
  InterruptWatch() {
    raised_ = 0;
    struct sigaction action {};
    action.sa_handler = [](int /*signal*/) { raised_ = 1; };
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(SIGINT, &action, &before_);
  }
  ~InterruptWatch() { sigaction(SIGINT, &before_, nullptr); }
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;

  [[nodiscard]] static bool raised() { return raised_ != 0; }

 private:
  static inline volatile std::sig_atomic_t raised_ = 0;
  struct sigaction before_ {};
};

}  // namespace fusekit::app

// Progress through a list of cases, with the time left.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

namespace fusekit::logging {

/// Shows a bar below the log on a terminal, and elsewhere a plain log line every few seconds. Only one Progress may
/// exist at a time.
class Progress {
 public:
  Progress(std::string title, std::size_t total);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// Names the step that starts now.
  void begin(std::string_view step);

  /// Counts a finished step.
  void advance() { ++done_; }

 private:
  using Clock = std::chrono::steady_clock;

  std::string title_;
  std::size_t total_;
  std::size_t done_ = 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_line_ = start_;
};

/// "42s", "3m05s", "1h12m"
[[nodiscard]] std::string format_duration(std::chrono::seconds duration);

}  // namespace fusekit::logging

#include "log/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "log/log.h"
#include "log/status_line.h"

namespace fusekit::logging {
namespace {

constexpr std::size_t kBarWidth = 20;
constexpr std::chrono::seconds kPlainInterval{5};

// Cuts the status line to the terminal's width and keeps it to ASCII, because a line that wraps cannot be redrawn.
std::string fit_terminal(std::string line) {
  winsize size{};
  const bool known = ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  line.resize(std::min<std::size_t>(line.size(), (known ? size.ws_col : 80) - 1));
  std::ranges::replace_if(
      line, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return line;
}

}  // namespace

Progress::Progress(std::string title, std::size_t total) : title_(std::move(title)), total_(total) {}

Progress::~Progress() {
  if (is_terminal(stderr)) set_status_line("");
}

void Progress::begin(std::string_view step) {
  const Clock::time_point now = Clock::now();
  const std::size_t behind = std::min(done_, total_);
  std::string count = fmt::format("{}/{}", behind, total_);
  if (done_ > 0) {
    const auto left = (now - start_) * (static_cast<double>(total_ - behind) / static_cast<double>(done_));
    count += fmt::format(", {} left", format_duration(std::chrono::ceil<std::chrono::seconds>(left)));
  }

  if (is_terminal(stderr)) {
    const std::string bar(kBarWidth * behind / std::max<std::size_t>(total_, 1), '#');
    set_status_line(fit_terminal(fmt::format("{} [{:.<{}}] {}  {}", title_, bar, kBarWidth, count, step)));
    return;
  }
  const bool due = now >= next_line_;
  if (due) next_line_ = now + kPlainInterval;
  write(due ? Level::kInfo : Level::kDebug, fmt::format("{} {}: {}", title_, count, step));
}

std::string format_duration(std::chrono::seconds duration) {
  const auto seconds = duration.count();
  if (seconds < 60) return fmt::format("{}s", seconds);
  if (seconds < 3600) return fmt::format("{}m{:02}s", seconds / 60, seconds % 60);
  return fmt::format("{}h{:02}m", seconds / 3600, seconds % 3600 / 60);
}

}  // namespace fusekit::logging

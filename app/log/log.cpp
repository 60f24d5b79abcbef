#include "log/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/ansicolor_sink.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <utility>

#include "log/printable.h"
#include "log/status_line.h"

namespace fusekit::logging {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here sets the environment
  return value == nullptr ? "" : value;
}

// Standard error, which the log and the status line share.
class Console {
 public:
  static Console& instance() {
    static Console console;
    return console;
  }

  spdlog::logger& logger() { return logger_; }

  void write(spdlog::level::level_enum level, std::string_view message) {
    const std::scoped_lock lock(mutex_);
    if (!status_.empty()) draw("");
    logger_.log(level, spdlog::string_view_t(message.data(), message.size()));
    if (!status_.empty()) draw(status_);
  }

  void set_status(std::string line) {
    const std::scoped_lock lock(mutex_);
    status_ = std::move(line);
    draw(status_);
  }

 private:
  Console()
      : logger_("fusekit", std::make_shared<spdlog::sinks::ansicolor_stderr_sink_st>(
                               wants_color(stderr) ? spdlog::color_mode::always : spdlog::color_mode::never)) {
    logger_.set_pattern(is_terminal(stderr) ? "%^%l%$: %v" : "%T %l: %v");
    // spdlog takes an unknown level for "off". A typo in SPDLOG_LEVEL must not hide errors.
    const std::string wanted(environment("SPDLOG_LEVEL"));
    const auto level = spdlog::level::from_str(wanted);
    if (level != spdlog::level::off || wanted == "off") logger_.set_level(level);
  }

  static void draw(const std::string& line) { static_cast<void>(std::fputs(("\r" + line + "\x1b[K").c_str(), stderr)); }

  std::mutex mutex_;
  spdlog::logger logger_;
  std::string status_;
};

spdlog::level::level_enum to_spdlog(Level level) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return kLevels.at(static_cast<std::size_t>(level));
}

}  // namespace

void set_level(Level level) { Console::instance().logger().set_level(to_spdlog(level)); }

void write(Level level, std::string_view message) { Console::instance().write(to_spdlog(level), printable(message)); }

void set_status_line(std::string line) { Console::instance().set_status(std::move(line)); }

bool is_terminal(std::FILE* stream) { return ::isatty(::fileno(stream)) != 0 && environment("TERM") != "dumb"; }

bool wants_color(std::FILE* stream) { return is_terminal(stream) && environment("NO_COLOR").empty(); }

}  // namespace fusekit::logging

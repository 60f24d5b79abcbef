// Messages on standard error. spdlog stays behind this header, because LibTorch brings another version of fmt.
#pragma once

#include <cstdint>
#include <cstdio>
#include <sstream>
#include <string_view>

namespace fusekit::logging {

enum class Level : std::uint8_t { kDebug, kInfo, kWarning, kError };

/// Hides messages below `level`. The default is kInfo, or what the environment variable SPDLOG_LEVEL says.
void set_level(Level level);

/// Writes one line; see printable().
void write(Level level, std::string_view message);

/// Whether `stream` is a terminal that can redraw a line.
[[nodiscard]] bool is_terminal(std::FILE* stream);

/// Whether `stream` is a terminal and the environment variable NO_COLOR is not set.
[[nodiscard]] bool wants_color(std::FILE* stream);

/// Joins its arguments as a stream would: `logging::info("wrote ", rows, " rows")`.
template <Level kLevel>
void message(const auto&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  write(kLevel, text.view());
}

void debug(const auto&... parts) { message<Level::kDebug>(parts...); }
void info(const auto&... parts) { message<Level::kInfo>(parts...); }
void warn(const auto&... parts) { message<Level::kWarning>(parts...); }
void error(const auto&... parts) { message<Level::kError>(parts...); }

}  // namespace fusekit::logging

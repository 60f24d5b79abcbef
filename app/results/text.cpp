#include "results/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "log/printable.h"

namespace fusekit::results {
namespace {

using logging::printable;

bool is_alphanumeric(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

}  // namespace

std::string format_figure(std::optional<double> value) {
  if (!value) return "";
  const double size = std::abs(*value);
  if (!(size >= 1e-3 && size < 1e12)) return fmt::format("{:.3g}", *value);
  const int decimals = std::max(0, 2 - static_cast<int>(std::floor(std::log10(size))));
  return fmt::format("{:.{}f}", *value, decimals);
}

std::string format_ratio(std::optional<double> ratio) { return ratio ? fmt::format("{:.2f}x", *ratio) : ""; }

std::string format_share(std::optional<double> fraction) {
  return fraction ? fmt::format("{:.0f}%", *fraction * 100) : "";
}

std::string format_error(std::optional<double> error) {
  if (!error) return "";
  return *error == 0 ? "0" : fmt::format("{:.1e}", *error);
}

std::size_t text_width(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(text, [](unsigned char c) { return (c & 0xC0U) != 0x80U; }));
}

std::string escape_markdown(std::string_view text) {
  const std::string line = printable(text);
  std::string escaped;
  for (std::size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    // Markdown gives no meaning to an underscore inside a word, so a name such as rms_norm needs no backslash.
    const bool inside_word = i > 0 && is_alphanumeric(line[i - 1]) && is_alphanumeric(line[i + 1]);
    if (c == '<' || c == '>' || c == '&') {
      escaped += escape_xml({&c, 1});
      continue;
    }
    if (std::string_view("\\`*[]|~#$").find(c) != std::string_view::npos || (c == '_' && !inside_word)) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string escape_xml(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    switch (c) {
      case '<':
        escaped += "&lt;";
        break;
      case '>':
        escaped += "&gt;";
        break;
      case '&':
        escaped += "&amp;";
        break;
      case '"':
        escaped += "&quot;";
        break;
      default:
        escaped += c;
    }
  }
  return escaped;
}

std::string escape_csv(std::string_view text) {
  std::string line = printable(text);
  const std::size_t first = line.find_first_not_of(' ');
  if (first != std::string::npos && first == line.find_first_of("=+-@")) line.insert(0, 1, '\'');
  if (line.find_first_of(",;\"") == std::string::npos) return line;
  std::string quoted = "\"";
  for (const char c : line) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

}  // namespace fusekit::results

#include "config/names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "config/error.h"

namespace fusekit::config {
namespace {

constexpr std::size_t kLongestShown = 60;

// Levenshtein's distance, one row of the table at a time.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

// The edit distance per letter. The plain distance would put "hidden_size" nearer to any short name than to "hidden".
double unlikeness(std::string_view a, std::string_view b) {
  return static_cast<double>(edit_distance(a, b)) / static_cast<double>(std::max(a.size(), b.size()));
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string fold(std::string_view text) {
  std::string folded(trim(text));
  for (char& c : folded) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return folded;
}

std::string quote(std::string_view text) {
  std::string shown;
  for (const unsigned char c : text.substr(0, kLongestShown)) {
    shown += c >= ' ' && c <= '~' ? std::string(1, static_cast<char>(c)) : fmt::format("\\x{:02x}", c);
  }
  return fmt::format("'{}{}'", shown, text.size() > kLongestShown ? "..." : "");
}

std::size_t match_name(std::string_view text, std::span<const std::string> names, std::string_view noun) {
  const std::string folded = fold(text);
  const auto match = std::ranges::find(names, folded, fold);
  if (match != names.end()) return static_cast<std::size_t>(match - names.begin());
  if (names.empty()) throw ConfigError(fmt::format("unknown {} {}; there are none here", noun, quote(text)));

  const std::string_view start = std::string_view(folded).substr(0, kLongestShown);
  const auto nearest = std::ranges::min_element(names, {}, [&](const auto& name) { return unlikeness(start, name); });
  throw ConfigError(fmt::format("unknown {} {}; did you mean '{}'? (valid: {})", noun, quote(text), *nearest,
                                fmt::join(names, ", ")));
}

}  // namespace fusekit::config

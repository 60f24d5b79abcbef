#include "config/text.h"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "config/error.h"

namespace fusekit::config {
namespace {

using namespace std::string_view_literals;

constexpr auto kNone = std::string_view::npos;
constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

struct WideEncoding {
  const char* name;
  std::string_view mark;
  std::string_view ascii;  ///< an ASCII character in this encoding, with '?' for its one byte that is not zero
};

// UTF-32 comes first because its little-endian mark starts with UTF-16's.
constexpr std::array<WideEncoding, 4> kWideEncodings = {{
    {"UTF-32LE", "\xFF\xFE\0\0"sv, "?\0\0\0"sv},
    {"UTF-32BE", "\0\0\xFE\xFF"sv, "\0\0\0?"sv},
    {"UTF-16LE", "\xFF\xFE"sv, "?\0"sv},
    {"UTF-16BE", "\xFE\xFF"sv, "\0?"sv},
}};

// A config starts with an ASCII character, so the zero bytes tell the encoding even without a mark.
bool is_in(std::string_view bytes, const WideEncoding& encoding) {
  const auto zero_alike = [](char a, char b) { return (a == 0) == (b == 0); };
  return bytes.starts_with(encoding.mark) ||
         std::ranges::equal(bytes.substr(0, encoding.ascii.size()), encoding.ascii, zero_alike);
}

auto line_of(std::string_view text, std::size_t offset) { return 1 + std::ranges::count(text.substr(0, offset), '\n'); }

std::string to_utf8(std::string bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    throw ConfigError(fmt::format("this system cannot read {}; save the file as UTF-8", encoding));
  }
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  if (in_left != 0) {
    throw ConfigError(fmt::format("line {}: not valid {}; save the file as UTF-8", line_of(text, kNone), encoding));
  }
  return text;
}

std::string with_plain_line_ends(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  char previous = 0;
  for (const char c : text) {
    if (c != '\n' || previous != '\r') plain += c == '\r' ? '\n' : c;
    previous = c;
  }
  return plain;
}

// The offset of the quote that closes the string opened at `start`.
std::size_t end_of_string(std::string_view text, std::size_t start) {
  std::size_t i = start + 1;
  while (i < text.size() && text[i] != '"') i += text[i] == '\\' ? 2 : 1;
  return i;
}

// The length of the comment or no-break space at `start`, or 0.
std::size_t filler_length(std::string_view text, std::size_t start) {
  const std::string_view rest = text.substr(start);
  if (rest.starts_with("//") || rest.starts_with('#')) return std::min(rest.find('\n'), rest.size());
  if (rest.starts_with(kNoBreakSpace)) return kNoBreakSpace.size();
  if (!rest.starts_with("/*")) return 0;
  const std::size_t close = rest.find("*/", 2);
  if (close == kNone) throw ConfigError(fmt::format("line {}: this comment is never closed", line_of(text, start)));
  return close + 2;
}

}  // namespace

std::string decode(std::string_view bytes) {
  const auto* wide = std::ranges::find_if(kWideEncodings, [&](const auto& each) { return is_in(bytes, each); });
  std::string text = wide == kWideEncodings.end() ? std::string(bytes) : to_utf8(std::string(bytes), wide->name);
  std::string_view body = text;
  while (body.starts_with(kUtf8Mark)) body.remove_prefix(kUtf8Mark.size());
  text = with_plain_line_ends(body);
  // The JSON parser would take a zero byte for the end, and drop the rest unseen.
  if (const std::size_t zero = text.find('\0'); zero != kNone) {
    throw ConfigError(fmt::format("line {}: a zero byte; this is not a text file", line_of(text, zero)));
  }
  return text;
}

std::string to_strict_json(std::string text) {
  char previous = '[';                    // the last character that is neither space nor comment
  std::size_t comma_after_value = kNone;  // its offset, if it is such a comma
  for (std::size_t i = 0; i < text.size(); ++i) {
    for (std::size_t end = i + filler_length(text, i), j = i; j < end; ++j) {
      if (text[j] != '\n') text[j] = ' ';
    }
    const char c = text[i];
    if (c == ' ' || c == '\t' || c == '\n') continue;
    if ((c == ']' || c == '}') && comma_after_value != kNone) text[comma_after_value] = ' ';
    comma_after_value = c == ',' && "[{,:"sv.find(previous) == kNone ? i : kNone;
    if (c == '"') i = end_of_string(text, i);
    previous = c;
  }
  return text;
}

}  // namespace fusekit::config

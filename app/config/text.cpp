#include "config/text.h"

#include <fmt/format.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/stringbuffer.h>

#include <algorithm>

#include "config/error.h"

namespace fusekit::config {
namespace {

using namespace std::string_view_literals;

constexpr auto kNone = std::string_view::npos;
constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

auto line_of(std::string_view text, std::size_t offset) { return 1 + std::ranges::count(text.substr(0, offset), '\n'); }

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
  rapidjson::MemoryStream memory(bytes.data(), bytes.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> input(memory);
  rapidjson::StringBuffer utf8;
  bool valid = true;
  while (valid && input.Peek() != 0) {
    // UTF-8 is copied unchecked, so that a comment may hold any bytes. The JSON parser checks the strings.
    if (input.GetType() == rapidjson::kUTF8) {
      utf8.Put(static_cast<char>(input.Take()));
    } else {
      valid = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(input, utf8);
    }
  }
  std::string text = with_plain_line_ends({utf8.GetString(), utf8.GetSize()});
  if (!valid)
    throw ConfigError(fmt::format("line {}: not valid Unicode; save the file as UTF-8", line_of(text, kNone)));
  // The stream gives a zero at its end, so any other zero would drop the rest of the file unseen.
  if (memory.Tell() < bytes.size()) {
    throw ConfigError(fmt::format("line {}: a zero byte; this is not a text file", line_of(text, kNone)));
  }
  return text;
}

std::string to_strict_json(std::string text) {
  char previous = '[';                    // the last character that is neither space nor comment
  std::size_t comma_after_value = kNone;  // the offset of `previous`, if `previous` is a comma after a value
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

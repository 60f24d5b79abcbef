#include "log/printable.h"

#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

#include <algorithm>
#include <array>
#include <utility>

namespace fusekit::logging {
namespace {

bool is_harmless(unsigned code_point) {
  constexpr std::array<std::pair<unsigned, unsigned>, 7> kHarmful = {{
      {0x0000, 0x001F},  // C0 controls
      {0x007F, 0x009F},  // delete, and C1 controls
      {0x061C, 0x061C},  // the Arabic letter mark
      {0x200E, 0x200F},  // direction marks
      {0x2028, 0x202E},  // line and paragraph separators; direction embeddings and overrides
      {0x2066, 0x2069},  // direction isolates
      {0xFDD0, 0xFDEF},  // noncharacters
  }};
  const bool ends_a_plane = (code_point & 0xFFFEU) == 0xFFFEU;  // U+FFFE, U+FFFF, U+1FFFE, ... are noncharacters too
  return !ends_a_plane && std::ranges::none_of(kHarmful, [&](const auto& range) {
    return range.first <= code_point && code_point <= range.second;
  });
}

}  // namespace

std::string printable(std::string_view text) {
  std::string line;
  while (!text.empty()) {
    rapidjson::MemoryStream bytes(text.data(), text.size());
    unsigned code_point = 0;
    const bool valid = rapidjson::UTF8<>::Decode(bytes, &code_point);
    const std::size_t length = valid ? bytes.Tell() : 1;
    line += valid && is_harmless(code_point) ? text.substr(0, length) : " ";
    text.remove_prefix(length);
  }
  return line;
}

}  // namespace fusekit::logging

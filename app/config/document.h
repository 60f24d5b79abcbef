// A JSON tree that keeps what a good message needs and a plain parser drops: lines, repeated keys, and numbers as
// they were written.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace fusekit::config {

inline constexpr std::size_t kMaxNesting = 64;

struct Node {
  enum class Kind : std::uint8_t { Null, Bool, Number, String, List, Object };

  Kind kind = Kind::Null;
  std::uint32_t line = 0;
  std::string key;   ///< the node's key, if the parent is an object
  std::string text;  ///< the value as written, if the node is neither a list nor an object
  std::vector<Node> children;
};

/// Parses strict JSON. Throws ConfigError, with the line, for bad syntax, deep nesting or more than `max_children`
/// in one list or object.
Node parse_document(const std::string& text, std::size_t max_children);

}  // namespace fusekit::config

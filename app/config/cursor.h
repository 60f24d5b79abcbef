#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/document.h"
#include "config/error.h"

namespace fusekit::config {

/// A node of a config with the chain of its parents, so that a message can give the node's line and JSON path.
/// A cursor must not outlive its parent cursor.
class Cursor {
 public:
  explicit Cursor(const Node& node, const Cursor* parent = nullptr) : node_(&node), parent_(parent) {}

  [[nodiscard]] Node::Kind kind() const { return node_->kind; }

  /// "line 7: benchmarks[0].shapes.rows"
  [[nodiscard]] std::string place() const;

  [[noreturn]] void fail(std::string_view cause) const;

  /// The entries of a list. An empty list is refused, and a node that is no list stands for a list of one entry.
  [[nodiscard]] std::vector<Cursor> entries() const;

  /// An object's values, whatever their keys.
  [[nodiscard]] std::vector<Cursor> members() const;

  /// This value's key in its object.
  [[nodiscard]] const std::string& key() const { return node_->key; }

  /// An object's value for each of `keys`, or nothing where the value is missing or null. Refuses a repeated key,
  /// and refuses a key outside `keys` as an unknown `noun`.
  [[nodiscard]] std::vector<std::optional<Cursor>> fields(std::span<const std::string> keys,
                                                          std::string_view noun) const;

  /// Returns `field`, or refuses this object for lacking `key`.
  [[nodiscard]] const Cursor& require(const std::optional<Cursor>& field, std::string_view key) const;

  /// Returns `parse(text, args...)` for this node's text. The node must be a string, a number or a truth value.
  template <typename Parse, typename... Args>
  [[nodiscard]] auto read(const Parse& parse, const Args&... args) const {
    const std::string& text = scalar();
    try {
      return parse(text, args...);
    } catch (const ConfigError& error) {
      fail(error.what());
    }
  }

 private:
  [[nodiscard]] std::string path() const;
  [[nodiscard]] const std::string& scalar() const;
  [[noreturn]] void fail_expecting(std::string_view expected) const;

  const Node* node_;
  const Cursor* parent_;
};

}  // namespace fusekit::config

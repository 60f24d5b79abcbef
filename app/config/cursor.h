#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/document.h"
#include "config/error.h"

namespace fusekit::config {

/// A node and the way to it, so that whatever is wrong with it is reported with its line and JSON path.
/// A cursor must not outlive the one that it came from.
class Cursor {
 public:
  explicit Cursor(const Node& node, const Cursor* parent = nullptr) : node_(&node), parent_(parent) {}

  [[nodiscard]] Node::Kind kind() const { return node_->kind; }

  /// "line 7: benchmarks[0].shapes.rows"
  [[nodiscard]] std::string place() const;

  [[noreturn]] void fail(std::string_view cause) const;

  /// The entries of a list, which may not be empty. Anything else stands for a list of one.
  [[nodiscard]] std::vector<Cursor> entries() const;

  /// An object's value for each of `keys`, unless that is missing or null. Refuses a repeated key, and any other
  /// as an unknown `noun`.
  [[nodiscard]] std::vector<std::optional<Cursor>> fields(std::span<const std::string> keys,
                                                          std::string_view noun) const;

  /// `field`, which this object must have under `key`.
  [[nodiscard]] const Cursor& require(const std::optional<Cursor>& field, std::string_view key) const;

  /// `parse(text, args...)` for a string, a number or a truth value.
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

#include "config/cursor.h"

#include <fmt/format.h>

#include "config/names.h"

namespace fusekit::config {

using Kind = Node::Kind;

std::string Cursor::path() const {
  std::string path;
  for (const Cursor* at = this; at->parent_ != nullptr; at = at->parent_) {
    const Node& parent = *at->parent_->node_;
    path.insert(0, parent.kind == Kind::List ? fmt::format("[{}]", at->node_ - parent.children.data())
                                             : fmt::format(".{}", trim(at->node_->key)));
  }
  return path.starts_with('.') ? path.substr(1) : path;
}

std::string Cursor::place() const {
  return parent_ == nullptr ? fmt::format("line {}", node_->line) : fmt::format("line {}: {}", node_->line, path());
}

void Cursor::fail(std::string_view cause) const { throw ConfigError(fmt::format("{}: {}", place(), cause)); }

void Cursor::fail_expecting(std::string_view expected) const {
  if (kind() == Kind::List) fail(fmt::format("expected {}, found a list", expected));
  if (kind() == Kind::Object) fail(fmt::format("expected {}, found an object", expected));
  fail(fmt::format("expected {}, found {}", expected, quote(node_->text)));
}

const std::string& Cursor::scalar() const {
  if (kind() == Kind::List || kind() == Kind::Object || kind() == Kind::Null) fail_expecting("a single value");
  return node_->text;
}

std::vector<Cursor> Cursor::entries() const {
  if (kind() != Kind::List) return {*this};
  if (node_->children.empty()) fail("this list is empty, so nothing would run");
  std::vector<Cursor> entries;
  entries.reserve(node_->children.size());
  for (const Node& child : node_->children) entries.emplace_back(child, this);
  return entries;
}

std::vector<Cursor> Cursor::members() const {
  if (kind() != Kind::Object) fail_expecting("an object");
  std::vector<Cursor> members;
  members.reserve(node_->children.size());
  for (const Node& child : node_->children) members.emplace_back(child, this);
  return members;
}

std::vector<std::optional<Cursor>> Cursor::fields(std::span<const std::string> keys, std::string_view noun) const {
  if (kind() != Kind::Object) fail_expecting("an object");
  std::vector<std::optional<Cursor>> fields(keys.size());
  for (const Node& child : node_->children) {
    // A wrong key is reported on its own line, but with this object's path: the key itself could be any text.
    try {
      auto& field = fields[match_name(child.key, keys, noun)];
      if (field) {
        throw ConfigError(fmt::format("duplicate key {}, first on line {}", quote(child.key), field->node_->line));
      }
      field.emplace(child, this);
    } catch (const ConfigError& error) {
      throw ConfigError(
          fmt::format("line {}: {}{}", child.line, parent_ == nullptr ? "" : path() + ": ", error.what()));
    }
  }
  for (auto& field : fields) {
    if (field && field->kind() == Kind::Null) field.reset();
  }
  return fields;
}

const Cursor& Cursor::require(const std::optional<Cursor>& field, std::string_view key) const {
  if (!field) fail(fmt::format("'{}' is missing", key));
  return *field;
}

}  // namespace fusekit::config

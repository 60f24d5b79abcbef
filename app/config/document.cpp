#include "config/document.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <sstream>
#include <string_view>
#include <utility>

#include "config/error.h"
#include "config/names.h"

namespace fusekit::config {
namespace {

using ParsedJson = nlohmann::json;
using Kind = Node::Kind;

// The parser's message without its error code, its own position and its copy of the input, which can be megabytes.
std::string syntax_cause(std::string message, const std::string& token) {
  if (message.find("number overflow") != std::string::npos) return fmt::format("{} is too large", quote(token));
  if (message.find("UTF-8") != std::string::npos) return "this text is not UTF-8; save the file as UTF-8";
  const std::string last_read = fmt::format("; last read: '{}'", token);
  if (const std::size_t at = message.find(last_read); at != std::string::npos) message.erase(at, last_read.size());
  if (const std::size_t at = message.find(" - "); at != std::string::npos) message.erase(0, at + 3);
  return "not valid JSON: " + message;
}

class TreeBuilder : public ParsedJson::json_sax_t {
 public:
  TreeBuilder(const std::string& text, std::size_t max_children)
      : text_(text), input_(text), max_children_(max_children) {}

  Node build() {
    open_.emplace_back();
    ParsedJson::sax_parse(input_, this);
    return std::move(open_.front().children.front());
  }

  bool null() override { return add(make(Kind::Null, "null")); }
  bool boolean(bool value) override { return add(make(Kind::Bool, value ? "true" : "false")); }
  bool number_integer(std::int64_t value) override { return add(make(Kind::Number, std::to_string(value))); }
  bool number_unsigned(std::uint64_t value) override { return add(make(Kind::Number, std::to_string(value))); }
  bool number_float(double /*value*/, const std::string& text) override { return add(make(Kind::Number, text)); }
  bool string(std::string& value) override { return add(make(Kind::String, std::move(value))); }
  bool binary(ParsedJson::binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Kind::Object); }
  bool start_array(std::size_t /*size*/) override { return open(Kind::List); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    key_ = std::move(name);
    key_line_ = line();
    return true;
  }

  bool parse_error(std::size_t /*offset*/, const std::string& token, const ParsedJson::exception& error) override {
    fail(fmt::format("{}, at {}", syntax_cause(error.what(), token), quote(rest_of_line())));
  }

 private:
  // The parser reports no positions, so the line follows from the stream's offset. The last character read does not
  // count: after a number, that character is a look-ahead and may be the newline.
  std::uint32_t line() {
    const auto read = static_cast<std::size_t>(input_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in));
    for (; counted_ + 1 < read; ++counted_) {
      if (text_[counted_] != '\n') continue;
      ++line_;
      line_start_ = counted_ + 1;
    }
    return line_;
  }

  // The current line's text, from shortly before the place where the parser stopped.
  std::string_view rest_of_line() {
    constexpr std::size_t kContext = 24;
    line();
    const std::string_view rest = text_.substr(counted_ - std::min(counted_ - line_start_, kContext));
    return trim(rest.substr(0, rest.find('\n')));
  }

  [[noreturn]] void fail(std::string_view cause) { throw ConfigError(fmt::format("line {}: {}", line(), cause)); }

  Node make(Kind kind, std::string text) {
    const bool keyed = open_.back().kind == Kind::Object;
    return {kind, keyed ? key_line_ : line(), std::exchange(key_, {}), std::move(text), {}};
  }

  bool add(Node node) {
    std::vector<Node>& siblings = open_.back().children;
    if (siblings.size() == max_children_) fail(fmt::format("more than {} entries in a row", max_children_));
    siblings.push_back(std::move(node));
    return true;
  }

  bool open(Kind kind) {
    if (open_.size() > kMaxNesting) fail(fmt::format("more than {} levels of nesting", kMaxNesting));
    open_.push_back(make(kind, ""));
    return true;
  }

  bool close() {
    Node node = std::move(open_.back());
    open_.pop_back();
    return add(std::move(node));
  }

  std::string_view text_;
  std::istringstream input_;
  std::size_t max_children_;
  std::vector<Node> open_;  // a holder for the root, then each list or object that is not yet closed
  std::string key_;
  std::uint32_t key_line_ = 0;
  std::uint32_t line_ = 1;
  std::size_t line_start_ = 0;
  std::size_t counted_ = 0;
};

}  // namespace

Node parse_document(const std::string& text, std::size_t max_children) {
  if (trim(text).empty()) throw ConfigError("the file is empty");
  return TreeBuilder(text, max_children).build();
}

}  // namespace fusekit::config

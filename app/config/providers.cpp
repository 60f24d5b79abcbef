#include "config/providers.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "config/names.h"
#include "config/scalars.h"

namespace fusekit::config {
namespace {

constexpr std::size_t kMostProviders = 64;

std::string parse_op_name(std::string_view text) {
  std::string name = parse_label(text);
  if (name.find("::") == std::string::npos) {
    throw ConfigError(fmt::format("expected a dispatcher op, such as 'my_ops::rms_norm', found {}", quote(name)));
  }
  return name;
}

results::Role parse_role(std::string_view text) {
  const std::array<std::string, 2> names = {"candidate", "baseline"};
  return match_name(text, names, "role") == 0 ? results::Role::kCandidate : results::Role::kBaseline;
}

std::string name_of(const Cursor& member, const Cursor& object) {
  try {
    std::string name = parse_label(member.key());
    if (name.empty()) throw ConfigError("is empty");
    return name;
  } catch (const ConfigError& error) {
    object.fail(fmt::format("a provider's name {}", error.what()));
  }
}

NamedOp read_provider(std::string name, const Cursor& value) {
  if (value.kind() != Node::Kind::Object) return {std::move(name), value.read(parse_op_name)};
  const auto found = value.fields(std::array<std::string, 3>{"op", "role", "repeatable"}, "key");
  NamedOp provider{std::move(name), value.require(found[0], "op").read(parse_op_name)};
  if (found[1]) provider.role = found[1]->read(parse_role);
  if (found[2]) provider.repeatable = std::get<bool>(found[2]->read(parse_option, OptionSpec{.name = "repeatable"}));
  return provider;
}

}  // namespace

std::vector<NamedOp> read_providers(const Cursor& object) {
  const std::vector<Cursor> members = object.members();
  if (members.size() > kMostProviders) object.fail(fmt::format("more than {} providers", kMostProviders));
  std::vector<NamedOp> providers;
  for (const Cursor& member : members) {
    std::string name = name_of(member, object);
    if (std::ranges::count(providers, name, &NamedOp::name) > 0) member.fail("another provider has this name");
    providers.push_back(read_provider(std::move(name), member));
  }
  return providers;
}

}  // namespace fusekit::config

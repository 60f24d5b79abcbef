#include "results/params.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <stdexcept>

namespace fusekit::results {
namespace {

template <typename T>
const T& typed(const Params& params, std::string_view name, std::string_view type) {
  const Value* value = params.find(name);
  if (value == nullptr) throw std::invalid_argument("no axis or option is named '" + std::string(name) + "'");
  if (const T* found = std::get_if<T>(value)) return *found;
  throw std::invalid_argument("'" + std::string(name) + "' must be " + std::string(type) + ", but is " +
                              to_string(*value));
}

}  // namespace

std::string to_string(const Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return std::to_string(*integer);
  std::array<char, 32> digits{};
  const auto written =
      std::to_chars(digits.data(), digits.data() + digits.size(), std::get<double>(value), std::chars_format::general);
  return {digits.data(), written.ptr};
}

Params::Params(std::initializer_list<Param> params) {
  for (const Param& param : params) set(param.name, param.value);
}

void Params::set(std::string_view name, Value value) {
  const auto found = std::ranges::find(params_, name, &Param::name);
  if (found == params_.end()) {
    params_.push_back({std::string(name), std::move(value)});
  } else {
    found->value = std::move(value);
  }
}

const Value* Params::find(std::string_view name) const {
  const auto found = std::ranges::find(params_, name, &Param::name);
  return found == params_.end() ? nullptr : &found->value;
}

bool Params::flag(std::string_view name) const { return typed<bool>(*this, name, "true or false"); }

std::int64_t Params::integer(std::string_view name) const { return typed<std::int64_t>(*this, name, "an integer"); }

double Params::number(std::string_view name) const {
  if (const auto* whole = std::get_if<std::int64_t>(find(name))) return static_cast<double>(*whole);
  return typed<double>(*this, name, "a number");
}

const std::string& Params::text(std::string_view name) const { return typed<std::string>(*this, name, "a string"); }

std::string to_string(const Params& params) {
  std::string text;
  for (const auto& [name, value] : params) {
    if (!text.empty()) text += ' ';
    text += name + '=' + to_string(value);
  }
  return text;
}

std::string identity(const Params& params) {
  std::vector<const Param*> sorted;
  sorted.reserve(params.size());
  for (const Param& param : params) sorted.push_back(&param);
  std::ranges::sort(sorted, {}, &Param::name);

  // A length before each name and value keeps the key unambiguous. Values are compared as text, so 2 equals 2.0.
  std::string key;
  for (const Param* param : sorted) {
    const std::string value = to_string(param->value);
    key.append(std::to_string(param->name.size())).append(":").append(param->name);
    key.append(std::to_string(value.size())).append(":").append(value);
  }
  return key;
}

}  // namespace fusekit::results

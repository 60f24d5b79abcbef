#include "cli/list.h"

#include <iomanip>
#include <ostream>

namespace fusekit::app {
namespace {

std::string join(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : ", ") + word;
  return text;
}

std::string values_of(const config::OptionSpec& option) {
  switch (option.type) {
    case config::OptionType::Bool:
      return "true, false";
    case config::OptionType::Int:
      return "a whole number";
    case config::OptionType::Float:
      return "a number";
    case config::OptionType::Enum:
      return join(option.allowed);
    case config::OptionType::String:
      break;
  }
  return "a name";
}

}  // namespace

void list_ops(std::span<const config::OpSpec> ops, std::ostream& out) {
  const auto line = [&](const std::string& name, const std::string& values) {
    constexpr int kNameWidth = 14;
    out << "  " << std::left << std::setw(kNameWidth) << name << ' ' << values << '\n';
  };
  for (const config::OpSpec& op : ops) {
    out << (&op == ops.data() ? "" : "\n") << op.name << '\n';
    line("axes", join(op.axes));
    line("dtypes", join(op.dtypes));
    line("passes", join(op.passes));
    for (const config::OptionSpec& option : op.options) {
      line(option.name, values_of(option) + " (default " + results::to_string(option.default_value) + ")");
    }
  }
}

}  // namespace fusekit::app

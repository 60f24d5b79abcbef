// Checks a config's tree against the ops' descriptions.
#include <fmt/format.h>

#include <array>
#include <bit>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <utility>

#include "config/config.h"
#include "config/cursor.h"
#include "config/document.h"
#include "config/names.h"
#include "config/providers.h"
#include "config/scalars.h"
#include "config/text.h"

namespace fusekit::config {
namespace {

using Kind = Node::Kind;

// An object's fields in the order of `keys`, for a structured binding.
template <std::size_t Count>
auto fields(const Cursor& object, const std::array<std::string, Count>& keys, std::string_view noun = "key") {
  std::array<std::optional<Cursor>, Count> found;
  std::ranges::copy(object.fields(keys, noun), found.begin());
  return found;
}

std::vector<std::int64_t> read_bounds(const Cursor& list, std::size_t most, std::string_view form) {
  std::vector<std::int64_t> bounds;
  for (const Cursor& entry : list.entries()) bounds.push_back(entry.read(parse_size));
  if (bounds.size() < 2 || bounds.size() > most) list.fail(fmt::format("expected {}", form));
  if (bounds[0] > bounds[1]) list.fail(fmt::format("the first, {}, is above the last, {}", bounds[0], bounds[1]));
  return bounds;
}

void read_powers_of_two(const Cursor& list, ValueList& values) {
  const auto bounds = read_bounds(list, 2, "[first, last]");
  for (const std::int64_t bound : bounds) {
    if (!std::has_single_bit(static_cast<std::uint64_t>(bound))) {
      list.fail(fmt::format("{} is no power of two; give the sizes, as in [1, 8192], not their exponents", bound));
    }
  }
  for (std::int64_t size = bounds[0]; size < bounds[1]; size *= 2) values.add(size);
  values.add(bounds[1]);
}

void read_range(const Cursor& object, ValueList& values) {
  const auto [pow2, range] = fields<2>(object, {"pow2", "range"}, "kind of range");
  if (pow2.has_value() == range.has_value()) object.fail("expected either 'pow2' or 'range'");
  if (pow2) return read_powers_of_two(*pow2, values);
  const auto bounds = read_bounds(*range, 3, "[first, last] or [first, last, step]");
  const std::int64_t step = bounds.size() == 3 ? bounds[2] : 1;
  if (step == 0) range->fail("the step is 0");
  values.add_range(bounds[0], bounds[1], step);
}

void check_count(const Cursor& place, std::size_t cases) {
  if (cases > kMaxCases) place.fail(fmt::format("this takes the config past the limit of {} cases", kMaxCases));
}

ValueList read_values(const Cursor& list, const OptionSpec& spec) {
  ValueList values;
  for (const Cursor& entry : list.entries()) {
    if (entry.kind() == Kind::Object && spec.type == OptionType::Int) {
      read_range(entry, values);
    } else {
      values.add(entry.read(parse_option, spec));
    }
    check_count(list, values.size());
  }
  return values;
}

Shape read_shape(const Cursor& object, const OpSpec& op) {
  std::vector<std::string> keys = op.axes;
  keys.emplace_back("label");
  const auto found = object.fields(keys, op.name + " axis");
  Shape shape;
  for (std::size_t i = 0; i < op.axes.size(); ++i) {
    shape.axes.push_back(read_values(object.require(found[i], keys[i]), axis_spec(keys[i])));
  }
  if (found.back()) shape.label = found.back()->read(parse_label);
  return shape;
}

std::vector<ValueList> read_options(const std::optional<Cursor>& object, const OpSpec& op) {
  std::vector<std::string> keys(op.options.size());
  std::ranges::transform(op.options, keys.begin(), &OptionSpec::name);
  const auto found =
      object ? object->fields(keys, op.name + " option") : std::vector<std::optional<Cursor>>(keys.size());
  std::vector<ValueList> options(keys.size());
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (found[i]) {
      options[i] = read_values(*found[i], op.options[i]);
    } else {
      options[i].add(op.options[i].default_value);
    }
  }
  return options;
}

template <typename Parse>
std::vector<std::string> read_names(const Cursor& list, const Parse& parse, const OpSpec& op) {
  std::vector<std::string> names;
  for (const Cursor& entry : list.entries()) names.push_back(entry.read(parse, op));
  return names;
}

class BenchmarkReader {
 public:
  explicit BenchmarkReader(std::span<const OpSpec> ops) {
    for (const OpSpec& op : ops) {
      ops_.push_back(std::make_shared<const OpSpec>(op));
      names_.push_back(op.name);
    }
  }

  Benchmark read(const Cursor& object) {
    const auto [name, dtypes, passes, shapes, options, providers] =
        fields<6>(object, {"op", "dtypes", "passes", "shapes", "options", "providers"});
    const auto& op = ops_[object.require(name, "op").read(match_name, names_, "op")];
    Benchmark benchmark = {
        .op = op,
        .place = object.place(),
        .shapes = {},
        .options = read_options(options, *op),
        .dtypes = dtypes ? read_names(*dtypes, parse_dtype, *op) : std::vector{op->dtypes.front()},
        .passes = passes ? read_names(*passes, parse_pass, *op) : std::vector{op->passes.front()},
        .providers = providers ? read_providers(*providers) : std::vector<NamedOp>(),
    };
    for (const Cursor& entry : object.require(shapes, "shapes").entries()) {
      benchmark.shapes.push_back(read_shape(entry, *op));
      cases_ += count_cases(benchmark, benchmark.shapes.back());
      check_count(entry, cases_);
    }
    return benchmark;
  }

 private:
  std::vector<std::shared_ptr<const OpSpec>> ops_;
  std::vector<std::string> names_;
  std::size_t cases_ = 0;
};

std::string default_name(const std::filesystem::path& file) {
  try {
    return parse_file_name(file.stem().string());
  } catch (const ConfigError& error) {
    throw ConfigError(fmt::format("the config needs a 'name', because its file's name {}", error.what()));
  }
}

Config read_config(const Cursor& root, const std::filesystem::path& file, std::span<const OpSpec> ops) {
  const auto as_text = [](const std::string& text) { return text; };
  const auto [name, description, benchmarks, schema] =
      fields<4>(root, {"name", "description", "benchmarks", "$schema"});
  Config config = {
      .file = file,
      .name = name ? name->read(parse_file_name) : default_name(file),
      .description = description ? description->read(as_text) : "",
      .benchmarks = {},
  };
  BenchmarkReader reader(ops);
  for (const Cursor& entry : root.require(benchmarks, "benchmarks").entries()) {
    config.benchmarks.push_back(reader.read(entry));
  }
  return config;
}

// Reading stops just past kMaxFileBytes, so that an endless file is refused too.
std::string read_bytes(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  std::string bytes;
  std::array<char, 1U << 16U> block{};
  while (stream && bytes.size() <= kMaxFileBytes) {
    stream.read(block.data(), block.size());
    bytes.append(block.data(), static_cast<std::size_t>(stream.gcount()));
  }
  if (!stream && !stream.eof()) {
    throw ConfigError(fmt::format("{}: cannot be read: {}", file.string(), std::generic_category().message(errno)));
  }
  return bytes;
}

}  // namespace

Config parse_config(std::string_view bytes, const std::filesystem::path& file, std::span<const OpSpec> ops) {
  try {
    if (bytes.size() > kMaxFileBytes) throw ConfigError(fmt::format("larger than {} MB", kMaxFileBytes >> 20U));
    const Node root = parse_document(to_strict_json(decode(bytes)), kMaxCases);
    return read_config(Cursor(root), file, ops);
  } catch (const ConfigError& error) {
    throw ConfigError(fmt::format("{}: {}", file.string(), error.what()));
  }
}

Config load_config(const std::filesystem::path& file, std::span<const OpSpec> ops) {
  return parse_config(read_bytes(file), file, ops);
}

}  // namespace fusekit::config

#include "run/worker/paced.h"

#include <algorithm>
#include <cstdlib>

#include "run/dispatcher_provider.h"

namespace fusekit::app {
namespace {

/// Fills in the options that only this build has, and drops the dispatcher ops that it lacks. Returns whether this
/// build knows the case.
bool adapt(config::Case& item) {
  const std::vector<config::OpSpec> specs = op_specs();
  const auto spec = std::ranges::find(specs, item.op, &config::OpSpec::name);
  if (spec == specs.end()) return false;
  const auto has = [](const auto& names, const std::string& name) { return std::ranges::count(names, name) > 0; };
  const auto is_known = [&](const results::Param& param) {
    const auto option = std::ranges::find(spec->options, param.name, &config::OptionSpec::name);
    if (option == spec->options.end()) return has(spec->axes, param.name);
    return option->type != config::OptionType::Enum || has(option->allowed, results::to_string(param.value));
  };
  if (!has(spec->dtypes, item.dtype) || !has(spec->passes, item.pass) || !std::ranges::all_of(item.params, is_known)) {
    return false;
  }
  for (const config::OptionSpec& option : spec->options) {
    if (!item.params.contains(option.name) && !option.omitted_at_default)
      item.params.set(option.name, option.default_value);
  }
  std::erase_if(item.providers, [](const config::NamedOp& named) { return !is_dispatcher_op(named.op); });
  return true;
}

/// Of lanes that share a provider's name, the fastest counts.
Message sample(std::span<const Lane> lanes, const std::string& provider) {
  std::optional<double> best;
  for (const Lane& lane : lanes) {
    const std::optional<double> us = lane.provider == provider ? lane.sample() : std::nullopt;
    if (us && (!best || us < best)) best = us;
  }
  return best ? Message{"sample", results::to_string(*best)} : Message{"sample"};
}

Message resize(std::span<const Lane> lanes, const std::string& provider, int calls) {
  for (const Lane& lane : lanes) {
    if (lane.provider == provider) lane.resize(calls);
  }
  return {"done"};
}

void serve_lanes(const Channel& channel, std::span<const Lane> lanes) {
  Message offer = {"lanes"};
  for (const Lane& lane : lanes) offer.insert(offer.end(), {lane.provider, std::to_string(lane.calls)});
  channel.send(offer);
  while (true) {
    const std::optional<Message> request = channel.receive();
    if (!request || request->at(0) == "exit") std::_Exit(kExitFine);  // nobody is left to want the rows
    if (request->at(0) == "leave") return;
    const std::string& provider = request->at(1);
    channel.send(request->at(0) == "sample" ? sample(lanes, provider)
                                            : resize(lanes, provider, std::stoi(request->at(2))));
  }
}

}  // namespace

std::vector<results::Row> run_paced(const Channel& channel, Device& device, config::Case item, RunSettings settings) {
  const results::Params asked = item.params;
  if (!adapt(item)) return {};
  settings.pacer = [&](std::span<const Lane> lanes) { serve_lanes(channel, lanes); };
  std::vector<results::Row> rows = run_cases(device, find_workload(item.op), {&item, 1}, settings);
  for (results::Row& row : rows) row.params = asked;

  // The other build's worker needs the same device, and cannot use what this process has cached.
  constexpr std::int64_t kShareKept = 8;
  const bool short_of_memory = std::ranges::count(rows, results::Status::kOutOfMemory, &results::Row::status) > 0;
  if (device.usable()) device.trim_memory(short_of_memory ? 0 : device.info().memory_bytes / kShareKept);
  return rows;
}

}  // namespace fusekit::app

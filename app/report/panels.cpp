#include "report/panels.h"

#include <algorithm>
#include <functional>
#include <set>
#include <tuple>

#include "results/group.h"

namespace fusekit::report {
namespace {

using results::CaseRows;
using results::Params;
using results::Row;

constexpr std::size_t kShortestSweep = 3;
constexpr std::size_t kMostBars = 16;

// Integers are sizes, and everything else is an option. Cases share a panel if they differ only in the sizes' values.
auto panel_key(const CaseRows& rows) {
  const Row& row = *rows.front();
  Params options;
  std::set<std::string> sizes;
  for (const auto& [name, value] : row.params) {
    if (std::holds_alternative<std::int64_t>(value)) {
      sizes.insert(name);
    } else {
      options.set(name, value);
    }
  }
  return std::tuple(row.op, row.timing, row.dtype, row.pass, identity(options), sizes);
}

// The sizes that vary, if the cases are their cross product; nothing if the cases are a list of shapes.
std::vector<std::string> swept_axes(const Panel& panel) {
  std::vector<std::pair<std::size_t, std::string>> varying;
  double grid_size = 1;
  for (const auto& [name, value] : panel.first().params) {
    const std::size_t count = std::holds_alternative<std::int64_t>(value) ? panel.values(name).size() : 1;
    if (count > 1) varying.emplace_back(count, name);
    grid_size *= static_cast<double>(count);
  }
  std::ranges::stable_sort(varying, std::greater(), [](const auto& axis) { return axis.first; });
  const bool crossed = static_cast<double>(panel.cases.size()) == grid_size;
  if (!crossed || varying.empty() || varying.front().first < kShortestSweep) return {};

  std::vector<std::string> axes;
  axes.reserve(varying.size());
  for (const auto& axis : varying) axes.push_back(axis.second);
  return axes;
}

void add_sweep(const Panel& panel, std::vector<Panel>& panels) {  // NOLINT(misc-no-recursion): once for each axis
  if (panel.axes.size() <= 2) {
    panels.push_back(panel);
    return;
  }
  for (const Panel& slice : panel.slices()) add_sweep(slice, panels);
}

// The cases of one label get their own panels if they form a sweep. All other cases share panels of bars.
void add_panels(const std::vector<CaseRows>& cases, std::vector<Panel>& panels) {
  std::vector<CaseRows> listed;
  for (auto& of_label : results::group_by(cases, [](const CaseRows& rows) { return rows.front()->label; })) {
    Panel panel{std::move(of_label), {}};
    panel.axes = swept_axes(panel);
    if (panel.axes.empty()) {
      listed.insert(listed.end(), panel.cases.begin(), panel.cases.end());
    } else {
      add_sweep(panel, panels);
    }
  }
  for (std::size_t i = 0; i < listed.size(); ++i) {
    if (i % kMostBars == 0) panels.emplace_back();
    panels.back().cases.push_back(listed[i]);
  }
}

}  // namespace

std::string Panel::title() const {
  const std::string title = first().op + ' ' + first().dtype + ' ' + first().pass;
  return axes.empty() || first().label.empty() ? title : title + ": " + first().label;
}

Params Panel::constants() const {
  Params constants;
  for (const results::Param& param : first().params) {
    const auto has_value = [&](const CaseRows& rows) { return *rows.front()->params.find(param.name) == param.value; };
    if (std::ranges::all_of(cases, has_value)) constants.set(param.name, param.value);
  }
  return constants;
}

std::vector<std::string> Panel::providers() const {
  std::vector<std::string> names;
  for (const CaseRows& rows : cases) {
    for (const Row* row : rows) {
      if (row->timed()) results::add_once(names, row->provider);
    }
  }
  return names;
}

std::vector<std::int64_t> Panel::values(const std::string& axis) const {
  std::set<std::int64_t> distinct;
  for (const CaseRows& rows : cases) distinct.insert(rows.front()->params.integer(axis));
  return {distinct.begin(), distinct.end()};
}

std::vector<Panel> Panel::slices() const {
  std::vector<Panel> panels;
  const auto size_of = [&](const CaseRows& rows) { return rows.front()->params.integer(axes.back()); };
  for (auto& slice : results::group_by(cases, size_of)) {
    panels.push_back({std::move(slice), {axes.begin(), axes.end() - 1}});
  }
  return panels;
}

std::vector<Panel> make_panels(std::span<const Row> rows) {
  std::vector<Panel> panels;
  for (const auto& cases : results::group_by(group_by_case(rows), panel_key)) add_panels(cases, panels);
  std::erase_if(panels, [](const Panel& panel) { return panel.providers().empty(); });
  return panels;
}

}  // namespace fusekit::report

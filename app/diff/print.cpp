#include "diff/print.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "results/text.h"

namespace fusekit::diff {
namespace {

using results::Align;
using results::Section;
using results::Text;
using results::Tone;

constexpr std::size_t kLongestSideList = 20;
constexpr std::size_t kLongestMarkdownList = 100;  // a pull request's comment holds 65,536 characters

// The change of what is compared: the time, or the speed-up.
std::string format_change(std::optional<double> slowdown, const Options& options) {
  if (!slowdown) return "";
  return fmt::format("{:+.1f}%", ((options.relative ? 1 / *slowdown : *slowdown) - 1) * 100);
}

Text verdict_text(const Change& change) {
  std::string words(to_string(change.verdict));
  if (change.less_accurate) {
    const bool only = change.verdict == Verdict::kSame || change.verdict == Verdict::kSkipped;
    words = only ? "less accurate" : words + ", less accurate";
  }
  if (change.is_regression()) return {words, Tone::kBad};
  if (!change.after->is_candidate()) return words;
  return {words, change.verdict == Verdict::kUnclear ? Tone::kCaution : Tone::kGood};
}

// A section with a line for each of the first `limit` items.
template <typename Item, typename LineOf>
void add_list(std::vector<Section>& sections, std::string_view title, const std::vector<Item>& items, std::size_t limit,
              std::vector<results::Column> columns, LineOf line_of) {
  if (items.empty()) return;
  Section& section = sections.emplace_back();
  section.heading = fmt::format("{} ({})", title, items.size());
  section.grid.columns = std::move(columns);
  for (const Item& item : std::span(items).first(std::min(limit, items.size()))) {
    section.grid.lines.push_back(line_of(item));
  }
  if (items.size() > limit) {
    section.notes.emplace_back(fmt::format("and {} more, which --format json lists", items.size() - limit));
  }
}

void add_changes(std::vector<Section>& sections, std::string_view title, const std::vector<const Change*>& changes,
                 std::size_t limit, const Options& options) {
  const std::string unit = options.relative ? "speed-up" : "µs";
  const auto figure = options.relative ? results::format_ratio : results::format_figure;
  add_list(sections, title, changes, limit,
           {{"verdict"},
            {"change", Align::kRight},
            {"old " + unit, Align::kRight},
            {"new " + unit, Align::kRight},
            {"provider"},
            {"case"},
            {"timing"},
            {"note"}},
           [&](const Change* item) -> std::vector<Text> {
             const Change& change = *item;
             return {verdict_text(change),     format_change(change.slowdown, options),
                     figure(change.old_value), figure(change.new_value),
                     change.after->provider,   describe_case(*change.after),
                     change.after->timing,     change.note};
           });
}

void add_uncompared(std::vector<Section>& sections, const Comparison& comparison,
                    const std::vector<const Change*>& skipped) {
  const std::vector<results::Column> columns = {{"provider"}, {"case"}, {"timing"}, {"note"}};
  const auto line = [](const Row& row, const Text& note) -> std::vector<Text> {
    return {row.provider, describe_case(row), row.timing, note};
  };
  const auto status = [](const Row& row) { return row.status == results::Status::kOk ? "" : describe_status(row); };
  add_list(sections, "Added", comparison.added, kLongestSideList, columns, [&](const LoneRow& lone) {
    return line(*lone.row, {status(*lone.row), lone.is_regression ? Tone::kBad : Tone::kPlain});
  });
  add_list(sections, "Removed", comparison.removed, kLongestSideList, columns, [&](const LoneRow& lone) {
    return line(*lone.row, lone.is_regression ? Text("missing", Tone::kBad) : Text(status(*lone.row)));
  });
  add_list(sections, "Skipped", skipped, kLongestSideList, columns,
           [&](const Change* change) { return line(*change->after, change->note); });
}

Section means_section(const Comparison& comparison, const Options& options) {
  Section section;
  section.heading = options.relative ? "Geometric mean of the speed-up" : "Geometric mean of the time";
  section.grid.columns = {{"op"}, {"provider"}, {"rows", Align::kRight}, {"change", Align::kRight}};
  for (const Mean& mean : comparison.means) {
    section.grid.lines.push_back(
        {mean.op, mean.provider, std::to_string(mean.rows), format_change(mean.slowdown, options)});
  }
  return section;
}

Section conclusion(const Comparison& comparison, const Options& options) {
  std::vector<std::string> counts;
  const auto add_count = [&](std::size_t count, std::string_view what) {
    if (count > 0) counts.push_back(fmt::format("{} {}", count, what));
  };
  for (const Verdict verdict : {Verdict::kFailed, Verdict::kLost, Verdict::kSlower, Verdict::kFaster, Verdict::kFixed,
                                Verdict::kSame, Verdict::kUnclear, Verdict::kSkipped}) {
    add_count(comparison.count(verdict), to_string(verdict));
  }
  add_count(comparison.added.size(), "added");
  add_count(comparison.removed.size(), "removed");
  add_count(comparison.not_asked_for, "not asked for");

  const std::size_t regressions = comparison.regressions();
  Section section;
  for (const std::string& warning : comparison.warnings)
    section.notes.emplace_back("Warning: " + warning, Tone::kCaution);
  if (std::ranges::any_of(comparison.removed, &LoneRow::is_regression)) {
    section.notes.emplace_back("Timed rows are missing; --allow-missing accepts rows that were removed on purpose");
  }
  section.notes.emplace_back(fmt::format("Rows: {}", fmt::join(counts, ", ")));
  section.notes.emplace_back(
      fmt::format("{} regression{} from {} to {} at a threshold of {:g}%",
                  regressions == 0 ? "No" : std::to_string(regressions), regressions > 1 ? "s" : "", options.old_side,
                  options.new_side, options.threshold_percent),
      regressions == 0 ? Tone::kGood : Tone::kBad);
  return section;
}

}  // namespace

std::vector<Section> to_sections(const Comparison& comparison, const Options& options) {
  std::vector<const Change*> ours;
  std::vector<const Change*> baselines;
  std::vector<const Change*> skipped;
  for (const Change& change : comparison.changes) {
    if (change.less_accurate || (change.verdict != Verdict::kSame && change.verdict != Verdict::kSkipped)) {
      (change.after->is_candidate() ? ours : baselines).push_back(&change);
    } else if (change.verdict == Verdict::kSkipped) {
      skipped.push_back(&change);
    }
  }

  const bool markdown = options.format == Format::kMarkdown;
  std::vector<Section> sections;
  add_changes(sections, "Changed", ours, markdown ? kLongestMarkdownList : ours.size(), options);
  add_changes(sections, "Baselines that moved", baselines, kLongestSideList, options);
  add_uncompared(sections, comparison, skipped);
  if (!comparison.means.empty()) sections.push_back(means_section(comparison, options));
  // The conclusion goes where it is seen first: at the top of a page, and at the bottom of a terminal.
  sections.insert(markdown ? sections.begin() : sections.end(), conclusion(comparison, options));
  return sections;
}

}  // namespace fusekit::diff

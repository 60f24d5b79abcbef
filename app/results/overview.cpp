#include "results/overview.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "results/group.h"
#include "results/statistics.h"
#include "results/text.h"

namespace fusekit::results {
namespace {

constexpr double kHeavyFlopsPerByte = 16;
constexpr double kLevelBand = 0.02;  // a speed-up within this distance of 1 gets no colour

Text speedup_text(std::optional<double> speedup) {
  const double ratio = speedup.value_or(1);
  if (std::abs(ratio - 1) <= kLevelBand) return format_ratio(speedup);
  return {format_ratio(speedup), ratio > 1 ? Tone::kGood : Tone::kCaution};
}

Text outcome(const Row& row, const CaseRows& rows) {
  if (row.timed()) return format_figure(row.median_us);
  return {std::string(to_string(row.status)), fails(row, rows) ? Tone::kBad : Tone::kPlain};
}

Text remarks(const CaseRows& rows) {
  std::vector<std::string_view> words;
  if (std::ranges::any_of(rows, &Row::warm)) words.emplace_back("warm");
  if (std::ranges::any_of(rows, &Row::throttled)) words.emplace_back("throttled");
  return {fmt::format("{}", fmt::join(words, ", ")), Tone::kCaution};
}

// Builds the section of one op and timing mode, a column at a time.
class CaseSection {
 public:
  explicit CaseSection(std::span<const CaseRows> cases) : cases_(cases) {
    section_.heading = cases.front().front()->op + ':';
    section_.grid.lines.resize(cases.size());
    add_identity();
    add_times();
    add_figures();
    add_reasons();
  }

  Section take() { return std::move(section_); }

 private:
  void add(Column column, const std::function<Text(const CaseRows&)>& cell) {
    section_.grid.columns.push_back(std::move(column));
    for (std::size_t i = 0; i < cases_.size(); ++i) section_.grid.lines[i].push_back(cell(cases_[i]));
  }

  void add_from_main(Column column, const std::function<Text(const Row&)>& cell) {
    add(std::move(column), [&](const CaseRows& rows) { return cell(main_row(rows)); });
  }

  // Adds a column, unless all cases have the same value. That value then goes into the heading, after `prefix`.
  void add_unless_constant(Column column, const std::string& prefix, const std::function<std::string(const Row&)>& of) {
    const std::string first = of(main_row(cases_.front()));
    if (std::ranges::all_of(cases_, [&](const CaseRows& rows) { return of(main_row(rows)) == first; })) {
      section_.heading += ' ' + prefix + first;
    } else {
      add_from_main(std::move(column), of);
    }
  }

  void add_identity() {
    std::vector<std::string> names;
    for (const CaseRows& rows : cases_) {
      for (const Param& param : main_row(rows).params) add_once(names, param.name);
    }
    add_from_main({"label"}, &Row::label);
    for (const std::string& name : names) {
      add_unless_constant({name, Align::kRight}, name + '=', [&](const Row& row) {
        const Value* value = row.params.find(name);
        return value == nullptr ? "" : to_string(*value);
      });
    }
    add_unless_constant({"dtype"}, "", &Row::dtype);
    add_unless_constant({"pass"}, "", &Row::pass);
  }

  void add_times() {
    std::vector<std::string> providers;
    bool timed = false;
    for (const CaseRows& rows : cases_) {
      for (const Row* row : rows) add_once(providers, row->provider);
      timed = timed || std::ranges::any_of(rows, &Row::timed);
    }
    section_.heading += timed ? " (" + main_row(cases_.front()).timing + " timing)" : " (not timed)";
    for (const std::string& provider : providers) {
      add({timed ? provider + " µs" : provider, Align::kRight}, [&](const CaseRows& rows) {
        const auto found = std::ranges::find(rows, provider, &Row::provider);
        return found == rows.end() ? Text() : outcome(**found, rows);
      });
    }
  }

  void add_figures() {
    const bool heavy = is_compute_heavy(cases_);
    add_from_main({"speed-up", Align::kRight}, [](const Row& row) { return speedup_text(row.speedup); });
    add_from_main({heavy ? "TFLOP/s" : "GB/s", Align::kRight},
                  [&](const Row& row) { return format_figure(heavy ? row.tflop_per_s : row.gb_per_s); });
    add_from_main({"of limit", Align::kRight}, [](const Row& row) { return format_share(row.limit_fraction); });
    add_from_main({"error", Align::kRight}, [](const Row& row) { return format_error(row.error); });

    std::vector<std::string> metrics;
    for (const CaseRows& rows : cases_) {
      for (const Metric& metric : main_row(rows).metrics) add_once(metrics, metric.first);
    }
    for (const std::string& name : metrics) {
      add_from_main({name, Align::kRight}, [&](const Row& row) {
        const auto found = std::ranges::find(row.metrics, name, &Metric::first);
        return found == row.metrics.end() ? "" : format_figure(found->second);
      });
    }
    add_from_main({"path"}, &Row::path);
    add({"note"}, remarks);
  }

  // Every failure gets a note. Rows that did not run can number hundreds, so those with one reason share a note.
  void add_reasons() {
    std::vector<const Row*> not_run;
    for (const CaseRows& rows : cases_) {
      for (const Row* row : rows) {
        if (fails(*row, rows)) {
          section_.notes.emplace_back(row->provider + " on " + describe_case(*row) + ": " + describe_status(*row),
                                      Tone::kBad);
        } else if (row->status != Status::kOk) {
          not_run.push_back(row);
        }
      }
    }
    for (const auto& alike : group_by(not_run, [](const Row* row) { return row->provider + describe_status(*row); })) {
      const Row& row = *alike.front();
      const std::string where = alike.size() == 1 ? describe_case(row) : fmt::format("{} cases", alike.size());
      section_.notes.emplace_back(row.provider + " on " + where + ": " + describe_status(row));
    }
  }

  std::span<const CaseRows> cases_;
  Section section_;
};

std::vector<Text> summary_line(std::span<const CaseRows> cases) {
  std::vector<double> speedups;
  std::vector<double> fractions;
  std::size_t failures = 0;
  for (const CaseRows& rows : cases) {
    const Row& row = main_row(rows);
    if (row.speedup > 0) speedups.push_back(row.speedup.value_or(0));
    if (row.is_candidate() && row.limit_fraction > 0) fractions.push_back(row.limit_fraction.value_or(0));
    if (std::ranges::any_of(rows, [&](const Row* each) { return fails(*each, rows); })) ++failures;
  }
  std::ranges::sort(speedups);
  const Row& first = main_row(cases.front());
  return {first.op,
          first.pass,
          speedups.empty() && fractions.empty() ? "" : first.timing,
          std::to_string(cases.size()),
          {failures == 0 ? "" : std::to_string(failures), Tone::kBad},
          speedups.empty() ? Text() : speedup_text(geometric_mean(speedups)),
          speedups.empty() ? "" : format_ratio(speedups.front()),
          speedups.empty() ? "" : format_ratio(speedups.back()),
          fractions.empty() ? "" : format_share(geometric_mean(fractions))};
}

}  // namespace

std::string describe_commit(const Meta& meta) {
  return (meta.commit.empty() ? "unknown" : meta.commit.substr(0, 12)) + (meta.dirty ? "+dirty" : "");
}

Section circumstances(const Meta& meta) {
  std::vector<std::string> setup = {meta.device};
  if (!meta.driver_version.empty()) setup.push_back("driver " + meta.driver_version);
  if (!meta.cuda_version.empty()) setup.push_back("CUDA " + meta.cuda_version);
  if (!meta.libtorch_version.empty()) setup.push_back("LibTorch " + meta.libtorch_version);

  const auto& [copy, launch, products] = meta.ceilings;
  std::vector<std::string> ceilings;
  if (copy) ceilings.push_back("copy " + format_figure(copy) + " GB/s");
  for (const auto& [type, rate] : products) ceilings.push_back(type + " GEMM " + format_figure(rate) + " TFLOP/s");
  if (launch) ceilings.push_back("launch " + format_figure(launch) + " µs");

  Section section;
  section.notes.emplace_back(fmt::format("Device: {}", fmt::join(setup, ", ")));
  section.notes.emplace_back("Commit: " + describe_commit(meta));
  section.notes.emplace_back(fmt::format("Inputs (seed {}): {}", meta.seed, meta.distribution));
  if (!ceilings.empty()) section.notes.emplace_back(fmt::format("Measured ceilings: {}", fmt::join(ceilings, ", ")));
  return section;
}

Section summary(std::span<const Row> rows) {
  Section section;
  section.heading = "Summary (geometric means; speed-up over the fastest baseline)";
  section.grid.columns = {{"op"}, {"pass"}, {"timing"}};
  for (const char* title : {"cases", "failed", "speed-up", "worst", "best", "of limit"}) {
    section.grid.columns.push_back({title, Align::kRight});
  }
  for (const auto& of_op : group_by(group_by_case(rows), [](const CaseRows& one) { return one.front()->op; })) {
    const auto pass_of = [](const CaseRows& one) { return std::pair(one.front()->timing, one.front()->pass); };
    for (const auto& cases : group_by(of_op, pass_of)) section.grid.lines.push_back(summary_line(cases));
  }
  return section;
}

std::vector<Section> case_sections(std::span<const Row> rows) {
  std::vector<Section> sections;
  const auto section_of = [](const CaseRows& one) { return std::pair(one.front()->op, one.front()->timing); };
  for (const auto& cases : group_by(group_by_case(rows), section_of)) {
    // Cases are grouped by dtype and pass, so that the lines of one sweep follow each other.
    std::vector<CaseRows> ordered;
    const auto block_of = [](const CaseRows& one) { return std::pair(one.front()->dtype, one.front()->pass); };
    for (const auto& block : group_by(cases, block_of)) ordered.insert(ordered.end(), block.begin(), block.end());
    sections.push_back(CaseSection(ordered).take());
  }
  return sections;
}

bool is_compute_heavy(std::span<const CaseRows> cases) {
  return std::ranges::any_of(cases, [](const CaseRows& rows) {
    return std::ranges::any_of(rows, [](const Row* row) {
      return row->tflop_per_s.value_or(0) * 1000 > kHeavyFlopsPerByte * row->gb_per_s.value_or(0);
    });
  });
}

}  // namespace fusekit::results

#include "report/losses.h"

#include <fmt/format.h>

#include <algorithm>

#include "results/text.h"

namespace fusekit::report {
namespace {

struct Loss {
  const Chapter* chapter;
  const results::Row* row;
  const results::Row* baseline;  ///< null for a row that fails

  [[nodiscard]] double speedup() const { return baseline == nullptr ? 0 : baseline->time_us() / row->time_us(); }
};

std::string plot_of(const Loss& loss) {
  for (const Figure& figure : loss.chapter->figures) {
    if (std::ranges::find(figure.rows, loss.row) != figure.rows.end()) return figure.file_name;
  }
  return "";
}

std::vector<results::Text> line_of(const Loss& loss, bool several_devices) {
  using results::Text;
  const auto& [chapter, row, baseline] = loss;
  Text subject(describe_case(*row));
  subject.anchor = plot_of(loss);
  const bool failed = baseline == nullptr;
  return {failed ? Text(std::string(to_string(row->status)), results::Tone::kBad)
                 : Text(fmt::format("{:.3f}x", loss.speedup()), results::Tone::kCaution),
          subject,
          row->provider,
          failed ? "" : results::format_figure(row->median_us),
          failed ? "" : baseline->provider,
          failed ? "" : results::format_figure(baseline->median_us),
          chapter->table->meta.name,
          several_devices ? chapter->table->meta.device : "",
          row->reason};
}

}  // namespace

results::Section losses(std::span<const Chapter> chapters) {
  std::vector<Loss> found;
  std::size_t judged_cases = 0;
  std::size_t lost_cases = 0;
  bool several_devices = false;
  for (const Chapter& chapter : chapters) {
    several_devices |= chapter.table->meta.device != chapters.front().table->meta.device;
    for (const results::CaseRows& rows : group_by_case(chapter.table->rows)) {
      const results::Row* baseline = fastest_baseline(rows);
      const std::size_t before = found.size();
      bool compared = false;
      for (const results::Row* row : rows) {
        if (!row->is_candidate()) continue;
        if (fails(*row, rows)) found.push_back({&chapter, row, nullptr});
        if (!row->timed() || baseline == nullptr) continue;
        compared = true;
        if (row->time_us() > baseline->time_us()) found.push_back({&chapter, row, baseline});
      }
      lost_cases += found.size() > before ? 1 : 0;
      judged_cases += compared || found.size() > before ? 1 : 0;
    }
  }
  std::ranges::stable_sort(found, {}, &Loss::speedup);

  constexpr auto kRight = results::Align::kRight;
  results::Section section;
  section.heading = judged_cases == 0 ? "Losses: no candidate was timed against a baseline"
                                      : fmt::format("Losses: {} of {} cases", lost_cases, judged_cases);
  section.grid.columns = {{"speed-up", kRight}, {"case"},  {"candidate"}, {"µs", kRight}, {"baseline"},
                          {"its µs", kRight},   {"table"}, {"device"},    {"reason"}};
  for (const Loss& loss : found) section.grid.lines.push_back(line_of(loss, several_devices));
  return section;
}

}  // namespace fusekit::report

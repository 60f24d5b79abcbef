#include <algorithm>
#include <array>
#include <vector>

#include "report/canvas.h"
#include "report/plots.h"
#include "report/scale.h"
#include "results/text.h"

namespace fusekit::report {
namespace {

using results::CaseRows;
using results::Row;

constexpr double kBarsLeft = Canvas::kMargin + 4;
constexpr double kBarsRight = Canvas::kWidth - 60;  // where the bars end; the figures stand further right
constexpr double kNameHeight = 19;
constexpr double kBarPitch = 13;
constexpr double kGap = 5;

// A row's label, with the sizes that tell the row's shape from the panel's other shapes.
std::string name_shape(const Row& row, const results::Params& constants) {
  results::Params varying;
  for (const auto& [name, value] : row.params) {
    if (!constants.contains(name)) varying.set(name, value);
  }
  return row.label + (row.label.empty() || varying.empty() ? "" : ": ") + to_string(varying);
}

void draw_bar(Canvas& canvas, const Scale& x, double middle, const Row& row, Quantity quantity,
              std::string_view color) {
  const std::optional<Reading> reading = read(row, quantity);
  if (!reading) {
    canvas.text({kBarsLeft + 3, middle}, row.provider + ": " + std::string(to_string(row.status)), Anchor::kStart,
                color);
    return;
  }
  const std::string figure = results::format_figure(reading->value);
  canvas.box({kBarsLeft, middle - kBarPitch / 2 + 1}, {x(reading->value) - kBarsLeft, kBarPitch - 2}, color,
             row.provider + ": " + figure + ' ' + unit_of(quantity));
  canvas.line({x(reading->low), middle}, {x(reading->high), middle}, kInk);
  canvas.text({Canvas::kWidth - Canvas::kMargin, middle}, figure, Anchor::kEnd, row.is_candidate() ? kInk : kMuted);
}

}  // namespace

std::string bar_plot(const Panel& panel, Quantity quantity, const std::string& subtitle) {
  const std::vector<std::string> providers = panel.providers();
  const results::Params constants = panel.constants();
  Canvas canvas(panel.title(), subtitle);
  canvas.legend(providers, has_limit(panel));
  const Scale x = Scale::linear(extent(panel, quantity).second, kBarsLeft, kBarsRight);

  double y = canvas.top() - kGap;
  for (const CaseRows& rows : panel.cases) {
    double top = y + kGap;
    for (const std::string& line : Canvas::wrap(name_shape(*rows.front(), constants), kBarsRight - kBarsLeft)) {
      canvas.text({kBarsLeft, top + kNameHeight / 2}, line, Anchor::kStart, kInk);
      top += kNameHeight;
    }
    y = top + kBarPitch * static_cast<double>(providers.size());
    for (const Tick& tick : x.ticks()) canvas.line({x(tick.value), top}, {x(tick.value), y}, kFaint);
    for (std::size_t i = 0; i < providers.size(); ++i) {
      const auto row = std::ranges::find(rows, providers[i], &Row::provider);
      const double middle = top + kBarPitch * (static_cast<double>(i) + 0.5);
      if (row != rows.end()) draw_bar(canvas, x, middle, **row, quantity, series_color(providers, i));
    }
    if (const auto limit = read_limit(rows, quantity)) {
      canvas.limit_line(std::array{Point{x(*limit), top}, Point{x(*limit), y}});
    }
  }

  y += 2 * kGap;
  canvas.line({kBarsLeft, y}, {kBarsRight, y}, kMuted);
  for (const auto& [value, label] : x.ticks()) {
    canvas.line({x(value), y}, {x(value), y + 4}, kMuted);
    canvas.text({x(value), y + 13}, label, Anchor::kMiddle);
  }
  canvas.text({(kBarsLeft + kBarsRight) / 2, y + 30}, unit_of(quantity), Anchor::kMiddle);
  return canvas.finish(y + 46);
}

}  // namespace fusekit::report

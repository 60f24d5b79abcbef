#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "report/canvas.h"
#include "report/plots.h"
#include "report/scale.h"
#include "results/text.h"

namespace fusekit::report {
namespace {

using results::CaseRows;
using results::Row;

constexpr double kMapLeft = 58;
constexpr double kMapRight = Canvas::kWidth - Canvas::kMargin;
constexpr double kCellHeight = 20;
constexpr double kTallest = 640;
constexpr double kTextHeight = 14;
constexpr double kTextWidth = 30;

// A colour's strength: from -1 at a quarter of the baseline's speed to 1 at four times that speed. Every heat map has
// the same scale, so that two maps can be compared.
double strength(double speedup) { return std::clamp(std::log2(speedup) / 2, -1.0, 1.0); }

// A cell's colour: orange for a loss, near white for a tie, and blue for a gain.
std::string shade(double speedup) {
  constexpr std::array<double, 3> kLoss = {213, 94, 0};
  constexpr std::array<double, 3> kGain = {0, 114, 178};
  constexpr double kLevel = 247;
  std::string color = "rgb(";
  for (const double channel : speedup < 1 ? kLoss : kGain) {
    color += std::to_string(std::lround(std::lerp(kLevel, channel, std::abs(strength(speedup))))) + ',';
  }
  color.back() = ')';
  return color;
}

// Equal cells for the values of an axis.
struct Cells {
  std::vector<std::int64_t> values;
  double start;
  double pitch;

  [[nodiscard]] double edge(std::int64_t value) const {
    return start + pitch * static_cast<double>(std::ranges::lower_bound(values, value) - values.begin());
  }
  [[nodiscard]] double end() const { return start + pitch * static_cast<double>(values.size()); }

  // The values that get a tick label, when each label needs `room` pixels.
  [[nodiscard]] std::vector<std::int64_t> named(double room) const {
    std::vector<std::int64_t> some;
    const auto stride = static_cast<std::size_t>(std::ceil(room / pitch));
    for (std::size_t i = 0; i < values.size(); i += stride) some.push_back(values[i]);
    return some;
  }
};

void draw_cell(Canvas& canvas, Point corner, Point size, const CaseRows& rows) {
  const Row& row = main_row(rows);
  const Row* baseline = fastest_baseline(rows);
  const bool compared = row.is_candidate() && row.timed() && baseline != nullptr;
  const double speedup = compared ? baseline->time_us() / row.time_us() : 1;
  const std::string finding =
      compared ? results::format_ratio(speedup) + " over " + baseline->provider : describe_status(row);
  const double seam = std::min(size.x, size.y) > 4 ? 1 : 0;
  canvas.box(corner, {size.x - seam, size.y - seam}, compared ? shade(speedup) : std::string(kFaint),
             to_string(row.params) + ": " + finding);
  if (size.x < kTextWidth || size.y < kTextHeight) return;

  const std::string missing = fails(row, rows) ? "fail" : "–";
  const std::string figure =
      speedup < 1 ? results::format_ratio(speedup).substr(0, 4) : results::format_figure(speedup);
  canvas.text({corner.x + size.x / 2, corner.y + size.y / 2}, compared ? figure : missing, Anchor::kMiddle,
              std::abs(strength(speedup)) > 0.75 ? "#fff" : kInk);
}

void draw_key(Canvas& canvas, double y) {
  constexpr int kSteps = 8;  // shades on each side of a speed-up of 1
  constexpr double kStepWidth = 7;
  constexpr double kMiddle = kMapRight - 40 - kSteps * kStepWidth;
  canvas.text({Canvas::kMargin, y}, "speed-up over the fastest baseline", Anchor::kStart, kInk);
  for (int step = -kSteps; step < kSteps; ++step) {
    canvas.box({kMiddle + step * kStepWidth, y - 5}, {kStepWidth, 10}, shade(std::pow(4, (step + 0.5) / kSteps)));
  }
  canvas.text({kMiddle - kSteps * kStepWidth - 5, y}, "0.25x", Anchor::kEnd);
  canvas.text({kMiddle + kSteps * kStepWidth + 5, y}, "4x", Anchor::kStart);
}

}  // namespace

std::string heat_map(const Panel& panel, const std::string& subtitle) {
  Canvas canvas(panel.title(), subtitle);
  draw_key(canvas, canvas.top() + 8);

  // The longer axis runs down, where there is room.
  const std::string& down = panel.axes.front();
  const std::string& across = panel.axes.back();
  Cells y{panel.values(down), canvas.top() + 40, 0};
  Cells x{panel.values(across), kMapLeft, 0};
  y.pitch = std::min(kCellHeight, kTallest / static_cast<double>(y.values.size()));
  x.pitch = (kMapRight - kMapLeft) / static_cast<double>(x.values.size());

  for (const CaseRows& rows : panel.cases) {
    const results::Params& params = rows.front()->params;
    draw_cell(canvas, {x.edge(params.integer(across)), y.edge(params.integer(down))}, {x.pitch, y.pitch}, rows);
  }
  canvas.text({Canvas::kMargin, y.start - 10}, down, Anchor::kStart);
  for (const std::int64_t value : y.named(kTextHeight)) {
    canvas.text({kMapLeft - 6, y.edge(value) + y.pitch / 2}, format_size(value), Anchor::kEnd);
  }
  for (const std::int64_t value : x.named(Canvas::width_of(std::to_string(x.values.back())))) {
    canvas.text({x.edge(value) + x.pitch / 2, y.end() + 11}, format_size(value), Anchor::kMiddle);
  }
  canvas.text({(kMapLeft + kMapRight) / 2, y.end() + 28}, across, Anchor::kMiddle);
  return canvas.finish(y.end() + 44);
}

}  // namespace fusekit::report

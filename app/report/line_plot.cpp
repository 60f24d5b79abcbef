#include <algorithm>
#include <vector>

#include "report/canvas.h"
#include "report/plots.h"
#include "report/scale.h"
#include "results/text.h"

namespace fusekit::report {
namespace {

using results::CaseRows;

constexpr double kLeft = 58;
constexpr double kRight = Canvas::kWidth - 26;
constexpr double kHeight = 200;
constexpr std::size_t kMostDots = 40;

class LinePlot {
 public:
  LinePlot(const Panel& panel, Quantity quantity, Canvas& canvas)
      : canvas_(&canvas),
        quantity_(quantity),
        axis_(panel.axes.front()),
        cases_(panel.cases),
        top_(canvas.top() + 20),
        x_(Scale::over_sizes(panel.values(axis_), kLeft + 8, kRight - 8)),
        y_(vertical_scale(panel)) {
    std::ranges::sort(cases_, {}, [&](const CaseRows& rows) { return size_of(rows); });
  }

  [[nodiscard]] double bottom() const { return top_ + kHeight; }

  void draw_axes() const {
    canvas_->text({Canvas::kMargin, top_ - 17}, unit_of(quantity_), Anchor::kStart);
    for (const auto& [value, label] : y_.ticks()) {
      canvas_->line({kLeft, y_(value)}, {kRight, y_(value)}, kFaint);
      canvas_->text({kLeft - 6, y_(value)}, label, Anchor::kEnd);
    }
    canvas_->line({kLeft, bottom()}, {kRight, bottom()}, kMuted);
    for (const auto& [value, label] : x_.ticks()) {
      canvas_->line({x_(value), bottom()}, {x_(value), bottom() + 4}, kMuted);
      canvas_->text({x_(value), bottom() + 13}, label, Anchor::kMiddle);
    }
    canvas_->text({(kLeft + kRight) / 2, bottom() + 30}, axis_, Anchor::kMiddle);
  }

  void draw_limit() const {
    std::vector<Point> points;
    for (const CaseRows& rows : cases_) {
      if (const auto limit = read_limit(rows, quantity_)) points.push_back({x_of(rows), y_(*limit)});
    }
    if (!points.empty()) canvas_->limit_line(points);
  }

  // A case without a time breaks the line, so that a failure does not pass for a point between its neighbours.
  void draw_provider(const std::string& provider, std::string_view color) const {
    std::vector<Point> medians;
    std::vector<Point> lows;
    std::vector<Point> highs;
    const auto end_stretch = [&] {
      if (medians.size() > 1) {
        lows.insert(lows.end(), highs.rbegin(), highs.rend());
        canvas_->band(lows, color);
        canvas_->line(medians, color, 2);
      }
      medians = lows = highs = {};
    };
    for (const CaseRows& rows : cases_) {
      const std::optional<Reading> reading = read(rows, provider, quantity_);
      if (!reading) {
        end_stretch();
        continue;
      }
      medians.push_back({x_of(rows), y_(reading->value)});
      lows.push_back({x_of(rows), y_(reading->low)});
      highs.push_back({x_of(rows), y_(reading->high)});
      if (cases_.size() > kMostDots) continue;
      canvas_->dot(medians.back(), color,
                   provider + ", " + axis_ + '=' + std::to_string(size_of(rows)) + ": " +
                       results::format_figure(reading->value) + ' ' + unit_of(quantity_));
    }
    end_stretch();
  }

 private:
  [[nodiscard]] Scale vertical_scale(const Panel& panel) const {
    const auto [least, greatest] = extent(panel, quantity_);
    return quantity_ == Quantity::kTime ? Scale::logarithmic(least, greatest, bottom(), top_)
                                        : Scale::linear(greatest, bottom(), top_);
  }

  [[nodiscard]] std::int64_t size_of(const CaseRows& rows) const { return rows.front()->params.integer(axis_); }
  [[nodiscard]] double x_of(const CaseRows& rows) const { return x_(static_cast<double>(size_of(rows))); }

  Canvas* canvas_;
  Quantity quantity_;
  std::string axis_;
  std::vector<CaseRows> cases_;
  double top_;
  Scale x_;
  Scale y_;
};

}  // namespace

std::string line_plot(const Panel& panel, Quantity quantity, const std::string& subtitle) {
  const std::vector<std::string> providers = panel.providers();
  Canvas canvas(panel.title(), subtitle);
  canvas.legend(providers, has_limit(panel));

  const LinePlot plot(panel, quantity, canvas);
  plot.draw_axes();
  plot.draw_limit();
  // Providers are drawn in reverse order, so that fusekit's line, which is the first, ends up on top.
  for (std::size_t i = providers.size(); i-- > 0;) plot.draw_provider(providers[i], series_color(providers, i));
  return canvas.finish(plot.bottom() + 46);
}

}  // namespace fusekit::report

// An SVG image of fixed width. All text is escaped here.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fusekit::report {

struct Point {
  double x;
  double y;
};

enum class Anchor : std::uint8_t { kStart, kMiddle, kEnd };

inline constexpr std::string_view kInk = "#1f2328";
inline constexpr std::string_view kMuted = "#59636e";
inline constexpr std::string_view kFaint = "#e4e7eb";

/// The colour of one of a plot's providers. Each of the usual providers has one colour in all plots.
[[nodiscard]] std::string_view series_color(std::span<const std::string> providers, std::size_t index);

class Canvas {
 public:
  static constexpr double kWidth = 480;
  static constexpr double kMargin = 14;

  /// Draws the title, and below the title the subtitle, wrapped to the image's width.
  Canvas(const std::string& title, const std::string& subtitle);

  /// Adds a key below the header: a colour for each provider, and a dashed line for the limit.
  void legend(std::span<const std::string> providers, bool with_limit);

  /// The y coordinate at which the header ends.
  [[nodiscard]] double top() const { return top_; }

  /// Draws a line of text whose vertical middle is at `at.y`.
  void text(Point at, std::string_view words, Anchor anchor, std::string_view color = kMuted);
  void line(std::span<const Point> points, std::string_view color, double thickness);
  void line(Point from, Point to, std::string_view color) { line(std::vector{from, to}, color, 1); }
  void limit_line(std::span<const Point> points);
  void band(std::span<const Point> outline, std::string_view color);
  void dot(Point at, std::string_view color, std::string_view tooltip);
  void box(Point corner, Point size, std::string_view color, std::string_view tooltip = {});

  /// The image, both for a file and for use inside a page.
  [[nodiscard]] std::string finish(double height) const;

  /// Whether `svg` opens as the output of finish() does.
  [[nodiscard]] static bool is_image(std::string_view svg);

  /// The width of `words` in pixels. The estimate errs on the wide side, since the reader's font is unknown.
  [[nodiscard]] static double width_of(std::string_view words);

  /// `words`, cut with an ellipsis if wider than `width`.
  [[nodiscard]] static std::string shorten(std::string words, double width);

  /// `text`, broken between words into lines of at most `width`.
  [[nodiscard]] static std::vector<std::string> wrap(const std::string& text, double width);

 private:
  std::string description_;
  std::string body_;
  double top_ = 0;
};

}  // namespace fusekit::report

#include "report/canvas.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <sstream>

#include "results/text.h"

namespace fusekit::report {
namespace {

using results::escape_xml;

constexpr double kLineHeight = 16;
constexpr double kCharacterWidth = 6.6;
constexpr double kInnerWidth = Canvas::kWidth - 2 * Canvas::kMargin;

std::string coordinates(std::span<const Point> points) {
  std::string text;
  for (const auto& [x, y] : points) text += fmt::format("{}{:.1f},{:.1f}", text.empty() ? "" : " ", x, y);
  return text;
}

std::string tooltip_element(std::string_view tooltip) {
  return tooltip.empty() ? "" : fmt::format("<title>{}</title>", escape_xml(tooltip));
}

}  // namespace

std::string_view series_color(std::span<const std::string> providers, std::size_t index) {
  // The usual providers' colours stay distinct for readers with a colour deficiency.
  static const std::map<std::string, std::string_view> usual = {
      {"fused", "#0072b2"}, {"torch", "#e69f00"}, {"aten", "#009e73"}, {"cublaslt", "#cc79a7"}};
  constexpr std::array kOthers = {"#56b4e9", "#d55e00", "#7a5195", "#8c8c2a", "#8c564b", "#7f7f7f"};
  if (usual.contains(providers[index])) return usual.at(providers[index]);
  const auto others_before =
      std::ranges::count_if(providers.first(index), [](const std::string& name) { return !usual.contains(name); });
  return kOthers.at(static_cast<std::size_t>(others_before) % kOthers.size());
}

std::vector<std::string> Canvas::wrap(const std::string& text, double width) {
  std::vector<std::string> lines;
  std::istringstream paragraphs(text);
  for (std::string paragraph; std::getline(paragraphs, paragraph);) {
    const std::size_t first = lines.size();
    std::istringstream words(paragraph);
    for (std::string word; words >> word;) {
      if (lines.size() == first || width_of(lines.back() + ' ' + word) > width) {
        lines.push_back(shorten(word, width));
      } else {
        lines.back() += ' ' + word;
      }
    }
  }
  return lines;
}

Canvas::Canvas(const std::string& title, const std::string& subtitle) : description_(title + ", " + subtitle) {
  top_ = kMargin + kLineHeight;
  body_ = fmt::format(R"(<text x="{}" y="{}" font-size="15" font-weight="600" fill="{}">{}</text>)", kMargin, top_ - 3,
                      kInk, escape_xml(shorten(title, kInnerWidth * 0.75)));
  for (const std::string& words : wrap(subtitle, kInnerWidth)) {
    text({kMargin, top_ + kLineHeight / 2 + 2}, words, Anchor::kStart);
    top_ += kLineHeight;
  }
  top_ += 6;
}

void Canvas::legend(std::span<const std::string> providers, bool with_limit) {
  constexpr double kKeyWidth = 18;
  Point at{kMargin, top_ + kLineHeight / 2};
  // Writes a provider's name, and returns the position for the colour sample in front of the name.
  const auto place = [&](const std::string& name) {
    const double width = kKeyWidth + 5 + width_of(name);
    if (at.x > kMargin && at.x + width > kWidth - kMargin) at = {kMargin, at.y + kLineHeight};
    const Point key = at;
    text({at.x + kKeyWidth + 5, at.y}, name, Anchor::kStart, kInk);
    at.x += width + 12;
    return key;
  };
  for (std::size_t i = 0; i < providers.size(); ++i) {
    const Point key = place(shorten(providers[i], kInnerWidth / 2));
    box({key.x, key.y - 3}, {kKeyWidth, 6}, series_color(providers, i));
  }
  if (with_limit) {
    const Point key = place("limit");
    limit_line(std::array{key, Point{key.x + kKeyWidth, key.y}});
  }
  top_ = at.y + kLineHeight;
}

void Canvas::text(Point at, std::string_view words, Anchor anchor, std::string_view color) {
  constexpr std::array kAnchors = {"", R"( text-anchor="middle")", R"( text-anchor="end")"};
  body_ += fmt::format("\n<text x=\"{:.1f}\" y=\"{:.1f}\" fill=\"{}\"{}>{}</text>", at.x, at.y + 4, color,
                       kAnchors.at(static_cast<std::size_t>(anchor)), escape_xml(words));
}

void Canvas::line(std::span<const Point> points, std::string_view color, double thickness) {
  body_ += fmt::format("\n<polyline points=\"{}\" fill=\"none\" stroke=\"{}\" stroke-width=\"{}\"/>",
                       coordinates(points), color, thickness);
}

void Canvas::limit_line(std::span<const Point> points) {
  body_ += fmt::format("\n<polyline points=\"{}\" fill=\"none\" stroke=\"{}\" stroke-dasharray=\"4 3\"/>",
                       coordinates(points), kInk);
}

void Canvas::band(std::span<const Point> outline, std::string_view color) {
  body_ += fmt::format("\n<polygon points=\"{}\" fill=\"{}\" fill-opacity=\"0.2\"/>", coordinates(outline), color);
}

void Canvas::dot(Point at, std::string_view color, std::string_view tooltip) {
  body_ += fmt::format("\n<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"3\" fill=\"{}\">{}</circle>", at.x, at.y, color,
                       tooltip_element(tooltip));
}

void Canvas::box(Point corner, Point size, std::string_view color, std::string_view tooltip) {
  body_ += fmt::format("\n<rect x=\"{:.1f}\" y=\"{:.1f}\" width=\"{:.1f}\" height=\"{:.1f}\" fill=\"{}\">{}</rect>",
                       corner.x, corner.y, size.x, size.y, color, tooltip_element(tooltip));
}

// The white ground keeps a plot readable on a dark page.
std::string Canvas::finish(double height) const {
  return fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {0} {1:.0f}\" width=\"{0}\" height=\"{1:.0f}\" "
      "font-family=\"Helvetica, Arial, sans-serif\" font-size=\"12\" role=\"img\" aria-label=\"{2}\">\n"
      "<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{3}\n</svg>\n",
      kWidth, height, escape_xml(description_), body_);
}

bool Canvas::is_image(std::string_view svg) {
  const std::string_view tag = svg.substr(0, svg.find('>'));
  return tag.starts_with(R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 480 )") &&
         tag.find(R"(sans-serif" font-size="12" role="img" aria-label=")") != std::string_view::npos;
}

double Canvas::width_of(std::string_view words) {
  return static_cast<double>(results::text_width(words)) * kCharacterWidth;
}

std::string Canvas::shorten(std::string words, double width) {
  if (width_of(words) <= width) return words;
  std::size_t end = 0;
  while (width_of(std::string_view(words).substr(0, end + 1)) + kCharacterWidth <= width) ++end;
  return words.erase(end).append("…");
}

}  // namespace fusekit::report

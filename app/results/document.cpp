#include "results/document.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "log/printable.h"
#include "results/text.h"

namespace fusekit::results {
namespace {

using logging::printable;

// The two arrays are indexed by Tone.
constexpr std::array<std::string_view, 4> kTerminalColors = {"", "32", "31", "33"};
constexpr std::array<std::string_view, 4> kHtmlClasses = {"", "good", "bad", "caution"};
constexpr std::string_view kTerminalBold = "1";

std::string paint(const std::string& text, std::string_view code, bool color) {
  return color && !code.empty() && !text.empty() ? fmt::format("\x1b[{}m{}\x1b[0m", code, text) : text;
}

std::string for_terminal(const Text& text, bool color) {
  return paint(printable(text.text), kTerminalColors.at(static_cast<std::size_t>(text.tone)), color);
}

std::string for_markdown(const Text& text) {
  const std::string escaped = escape_markdown(text.text);
  return text.tone == Tone::kBad && !escaped.empty() ? "**" + escaped + "**" : escaped;
}

std::string for_html(std::string_view tag, const Text& text, Align align) {
  std::string classes(kHtmlClasses.at(static_cast<std::size_t>(text.tone)));
  if (align == Align::kRight) classes += classes.empty() ? "right" : " right";
  std::string html = escape_xml(text.text);
  if (!text.anchor.empty()) html = fmt::format("<a href=\"#{}\">{}</a>", escape_xml(text.anchor), html);
  return fmt::format("<{0}{1}>{2}</{0}>", tag, classes.empty() ? "" : " class=\"" + classes + '"', html);
}

struct ShownColumn {
  std::size_t index;
  std::size_t width;
  Align align;
};

std::vector<ShownColumn> shown_columns(const Grid& grid) {
  std::vector<ShownColumn> shown;
  for (std::size_t index = 0; index < grid.columns.size(); ++index) {
    std::size_t width = 0;
    for (const auto& line : grid.lines) width = std::max(width, text_width(line.at(index).text));
    const Column& column = grid.columns[index];
    if (width > 0) shown.push_back({index, std::max(width, text_width(column.title)), column.align});
  }
  return shown;
}

std::vector<Text> titles(const Grid& grid) {
  std::vector<Text> line;
  line.reserve(grid.columns.size());
  for (const Column& column : grid.columns) line.emplace_back(column.title);
  return line;
}

std::string grid_to_text(const Grid& grid, bool color) {
  const std::vector<ShownColumn> shown = shown_columns(grid);
  const auto aligned = [&](const std::vector<Text>& line) {
    std::string text;
    for (const auto& [index, width, align] : shown) {
      const std::string padding(width - text_width(line[index].text), ' ');
      const std::string cell = for_terminal(line[index], color);
      text.append("  ").append(align == Align::kRight ? padding + cell : cell + padding);
    }
    return text.erase(text.find_last_not_of(' ') + 1);
  };
  std::string text = paint(aligned(titles(grid)), kTerminalBold, color) + '\n';
  for (const auto& line : grid.lines) text += aligned(line) + '\n';
  return text;
}

// Cells are not padded: one longer figure would otherwise change every line of a committed file.
std::string grid_to_markdown(const Grid& grid) {
  const std::vector<ShownColumn> shown = shown_columns(grid);
  const auto joined = [&](const std::vector<Text>& line) {
    std::string text = "|";
    for (const ShownColumn& column : shown) text += ' ' + for_markdown(line[column.index]) + " |";
    return text + '\n';
  };
  std::string text = joined(titles(grid)) + '|';
  for (const ShownColumn& column : shown) text += column.align == Align::kRight ? "--:|" : "---|";
  text += '\n';
  for (const auto& line : grid.lines) text += joined(line);
  return text;
}

std::string grid_to_html(const Grid& grid) {
  const std::vector<ShownColumn> shown = shown_columns(grid);
  const auto joined = [&](std::string_view tag, const std::vector<Text>& line) {
    std::string text = "<tr>";
    for (const ShownColumn& column : shown) text += for_html(tag, line[column.index], column.align);
    return text + "</tr>\n";
  };
  std::string text = "<div class=\"grid\"><table>\n<thead>" + joined("th", titles(grid)) + "</thead><tbody>\n";
  for (const auto& line : grid.lines) text += joined("td", line);
  return text + "</tbody></table></div>\n";
}

}  // namespace

std::string to_text(const std::vector<Section>& sections, bool color) {
  std::string text;
  for (const auto& [heading, grid, notes] : sections) {
    if (!text.empty()) text += '\n';
    if (!heading.empty()) text += paint(printable(heading), kTerminalBold, color) + '\n';
    if (!grid.lines.empty()) text += grid_to_text(grid, color);
    for (const Text& note : notes) text += (heading.empty() ? "" : "  ") + for_terminal(note, color) + '\n';
  }
  return text;
}

std::string to_markdown(const std::vector<Section>& sections) {
  std::vector<std::string> blocks;
  for (const auto& [heading, grid, notes] : sections) {
    if (!heading.empty()) blocks.push_back("## " + escape_markdown(heading) + '\n');
    if (!grid.lines.empty()) blocks.push_back(grid_to_markdown(grid));
    if (!notes.empty()) blocks.emplace_back();
    for (const Text& note : notes) blocks.back() += (notes.size() > 1 ? "- " : "") + for_markdown(note) + '\n';
  }
  return fmt::format("{}", fmt::join(blocks, "\n"));
}

std::string to_html(const std::vector<Section>& sections) {
  std::string text;
  for (const auto& [heading, grid, notes] : sections) {
    if (!heading.empty()) text += for_html("h3", heading, Align::kLeft) + '\n';
    if (!grid.lines.empty()) text += grid_to_html(grid);
    for (const Text& note : notes) text += for_html("p", note, Align::kLeft) + '\n';
  }
  return text;
}

}  // namespace fusekit::results

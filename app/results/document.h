// Headings, sentences and grids of plain text, and their forms for a terminal, Markdown and HTML. The three writers
// escape all text, so code that builds a document never has to.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace fusekit::results {

enum class Tone : std::uint8_t { kPlain, kGood, kBad, kCaution };

struct Text {
  Text(std::string words = {}, Tone mood = Tone::kPlain)  // NOLINT(google-explicit-constructor): most text is plain
      : text(std::move(words)), tone(mood) {}

  std::string text;
  Tone tone;
  std::string anchor;  ///< in HTML, the id of an element that the text links to
};

enum class Align : std::uint8_t { kLeft, kRight };

struct Column {
  std::string title;
  Align align = Align::kLeft;
};

/// Each line has a cell for each column. A column whose cells are all empty is left out.
struct Grid {
  std::vector<Column> columns;
  std::vector<std::vector<Text>> lines;
};

/// A heading, a grid and notes, any of which may be empty.
struct Section {
  std::string heading;
  Grid grid;
  std::vector<Text> notes;  ///< below the grid
};

[[nodiscard]] std::string to_text(const std::vector<Section>& sections, bool color);
[[nodiscard]] std::string to_markdown(const std::vector<Section>& sections);
[[nodiscard]] std::string to_html(const std::vector<Section>& sections);

}  // namespace fusekit::results

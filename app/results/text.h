// Numbers for people, and names that stay text in every format.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace fusekit::results {

/// A number with three significant digits, or all of the whole part: "0.123", "12.3", "12345". Empty for no value.
[[nodiscard]] std::string format_figure(std::optional<double> value);

/// "1.25x"
[[nodiscard]] std::string format_ratio(std::optional<double> ratio);

/// "93%" for 0.93
[[nodiscard]] std::string format_share(std::optional<double> fraction);

/// "1.7e-03"
[[nodiscard]] std::string format_error(std::optional<double> error);

/// The number of characters in UTF-8 text.
[[nodiscard]] std::size_t text_width(std::string_view text);

[[nodiscard]] std::string escape_markdown(std::string_view text);

/// Escapes text for HTML and SVG, to stand between tags or in a quoted attribute.
[[nodiscard]] std::string escape_xml(std::string_view text);

/// A CSV field. Text that a spreadsheet would run as a formula gets an apostrophe in front.
[[nodiscard]] std::string escape_csv(std::string_view text);

}  // namespace fusekit::results

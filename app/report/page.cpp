#include "report/page.h"

#include <algorithm>
#include <string_view>

#include "report/losses.h"
#include "report/script.h"
#include "results/group.h"
#include "results/overview.h"
#include "results/text.h"

namespace fusekit::report {
namespace {

using results::escape_xml;
using results::Section;

constexpr std::size_t kOpenPlots = 6;  // shown for each op; further plots are folded away

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>fusekit results</title>
<style>
body { font: 15px/1.5 system-ui, Helvetica, Arial, sans-serif; color: #1f2328; background: #fff;
       max-width: 1400px; margin: 0 auto; padding: 8px clamp(10px, 3vw, 40px) 48px; overflow-wrap: anywhere; }
h2 { margin: 40px 0 8px; padding-bottom: 4px; border-bottom: 1px solid #d1d9e0; }
h2 small { font-weight: normal; color: #59636e; }
h3 { margin: 24px 0 8px; font-size: 16px; }
p { margin: 2px 0; color: #59636e; }
a, summary { color: #0072b2; }
nav { display: flex; flex-wrap: wrap; gap: 4px 20px; margin-top: 20px; }
summary { cursor: pointer; margin: 10px 0; }
.grid { overflow-x: auto; margin-bottom: 8px; }
table { border-collapse: collapse; white-space: nowrap; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { padding: 3px 10px; text-align: left; border-bottom: 1px solid #e4e7eb; }
th { position: sticky; top: 0; background: #fff; }
th button { all: unset; cursor: pointer; }
th button:focus-visible { outline: auto; }
th[aria-sort=ascending] button::after { content: " ▲"; }
th[aria-sort=descending] button::after { content: " ▼"; }
input { font: inherit; margin: 0 10px 6px 0; padding: 2px 8px; }
#losses .grid { max-height: 60vh; overflow-y: auto; }
#losses td:has(a) { white-space: normal; min-width: 24em; }
tr:hover td { background: #f6f8fa; }
.right { text-align: right; }
.good { color: #0072b2; }
.caution { color: #b04e00; }
.bad { color: #cf222e; font-weight: 600; }
.plots { display: grid; gap: 12px; margin-top: 12px; align-items: start;
         grid-template-columns: repeat(auto-fill, minmax(min(100%, 400px), 1fr)); }
.plots svg { width: 100%; max-width: 600px; height: auto; box-sizing: border-box; border: 1px solid #e4e7eb;
             border-radius: 6px; }
.plots :target svg { outline: 3px solid #b04e00; }
.plots > div { scroll-margin-top: 16px; }
@media (max-width: 480px) { th, td { padding: 3px 5px; font-size: 12px; } }
</style>
</head>
<body>
<h1>fusekit results</h1>
)";

// Wraps `html` in a tag. Nothing is escaped here, so text from a table must be escaped already.
std::string element(const std::string& tag, const std::string& html, const std::string& attributes = "") {
  return '<' + tag + (attributes.empty() ? "" : " ") + attributes + '>' + html + "</" + tag + ">\n";
}

std::string folded(const std::string& summary, const std::string& html) {
  return element("details", element("summary", escape_xml(summary)) + html);
}

std::string gallery(std::span<const Figure> figures) {
  std::string html;
  for (const Figure& figure : figures) html += element("div", figure.svg, "id=\"" + figure.file_name + '"');
  return element("div", html, "class=\"plots\"");
}

std::string plots_of_op(std::vector<Figure> figures) {
  const auto slices = std::ranges::stable_partition(figures, [](const Figure& figure) { return !figure.is_slice; });
  const std::size_t overviews = figures.size() - slices.size();
  const std::size_t open = std::min(kOpenPlots, overviews == 0 ? figures.size() : overviews);
  std::string html = gallery(std::span(figures).first(open));
  if (open < figures.size()) {
    html +=
        folded("More plots (" + std::to_string(figures.size() - open) + ")", gallery(std::span(figures).subspan(open)));
  }
  return html;
}

// The summaries of all tables in one grid. The name and the device take a column only if they tell lines apart.
Section overall_summary(std::span<const Chapter> chapters) {
  const auto differ = [&](std::string results::Meta::*field) {
    return std::ranges::any_of(chapters, [&](const Chapter& chapter) {
      return chapter.table->meta.*field != chapters.front().table->meta.*field;
    });
  };
  const bool names = differ(&results::Meta::name);
  const bool devices = differ(&results::Meta::device);
  Section all = results::summary({});
  all.grid.columns.insert(all.grid.columns.end(), {{"table"}, {"device"}});
  for (const Chapter& chapter : chapters) {
    const auto& [meta, rows] = *chapter.table;
    Section own = summary(rows);
    for (auto& line : own.grid.lines) {
      line.insert(line.end(), {names ? meta.name : "", devices ? meta.device : ""});
      all.grid.lines.push_back(std::move(line));
    }
  }
  return all;
}

}  // namespace

std::string make_page(std::span<const Chapter> chapters) {
  std::string links;
  std::string body;
  for (std::size_t i = 0; i < chapters.size(); ++i) {
    const auto& [meta, rows] = *chapters[i].table;
    const std::string anchor = "table-" + std::to_string(i + 1);
    links += element("a", escape_xml(meta.name), "href=\"#" + anchor + '"');
    body +=
        element("h2", escape_xml(meta.name) + ' ' + element("small", escape_xml(meta.device)), "id=\"" + anchor + '"');
    body += results::to_html({circumstances(meta)});
    for (auto& figures : results::group_by(chapters[i].figures, &Figure::op)) {
      const bool heading_says_it = figures.front().op == meta.name && figures.size() == chapters[i].figures.size();
      if (!heading_says_it) body += element("h3", escape_xml(figures.front().op));
      body += plots_of_op(std::move(figures));
    }
    body += folded("Table of all cases", to_html(case_sections(rows)));
  }
  return std::string(kHead) + element("section", results::to_html({losses(chapters)}), "id=\"losses\"") +
         results::to_html({overall_summary(chapters)}) + (chapters.size() > 1 ? element("nav", links) : "") + body +
         std::string(kScript) + "</body>\n</html>\n";
}

bool is_page(std::string_view html) {
  const std::string_view head = html.substr(0, html.find("<style>"));
  return head.starts_with("<!DOCTYPE html>") && head.find("<title>fusekit results</title>") != std::string_view::npos &&
         html.find("<h1>fusekit results</h1>") != std::string_view::npos;
}

}  // namespace fusekit::report

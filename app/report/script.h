// The page's script: sorting and filtering for every table, and unfolding of a linked plot. The page reads without it.
#pragma once

#include <string_view>

namespace fusekit::report {

inline constexpr std::string_view kScript = R"js(<script>
"use strict";
const collator = new Intl.Collator("en", {numeric: true});

// In a column of figures, a failure is the least value, and any other cell without a figure is last in both directions.
function compareCells(a, b, direction) {
  if (!a.classList.contains("right")) return direction * collator.compare(a.textContent, b.textContent);
  const figure = cell => {
    const value = parseFloat(cell.textContent);
    return isNaN(value) && cell.classList.contains("bad") ? -1 : value;
  };
  const [x, y] = [figure(a), figure(b)];
  return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : direction * (x - y);
}

function addSorting(table) {
  const titles = [...table.tHead.rows[0].cells];
  const body = table.tBodies[0];
  titles.forEach((title, column) => {
    const button = document.createElement("button");
    button.append(...title.childNodes);
    title.append(button);
    button.onclick = () => {
      const direction = title.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of titles) other.removeAttribute("aria-sort");
      title.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
      const sorted = [...body.rows].sort((a, b) => compareCells(a.cells[column], b.cells[column], direction));
      for (const row of sorted) body.append(row);
    };
  });
}

// As with --filter, a line must hold every word, and a word with "=" must match a whole value.
function addFilter(table) {
  const titles = [...table.tHead.rows[0].cells].map(title => title.textContent);
  const lines = [...table.tBodies[0].rows].map(row => {
    const cells = [...row.cells].map(cell => cell.textContent);
    const pairs = cells.map((text, column) => titles[column] + "=" + text);
    return {row, text: cells.join(" ").toLowerCase(), words: ` ${cells.concat(pairs).join(" ")} `.toLowerCase()};
  });
  const input = Object.assign(document.createElement("input"), {type: "search", placeholder: "Filter"});
  input.setAttribute("aria-label", "Filter the table");
  const count = document.createElement("output");
  input.oninput = () => {
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    const holds = (line, word) => word.includes("=") ? line.words.includes(` ${word} `) : line.text.includes(word);
    for (const line of lines) line.row.hidden = !words.every(word => holds(line, word));
    count.value = words.length === 0 ? "" : `${lines.filter(line => !line.row.hidden).length} of ${lines.length}`;
  };
  table.parentNode.before(input, count);
}

function unfold(hash) {
  const plot = document.getElementById(hash.slice(1));
  const fold = plot?.closest("details");
  if (!fold) return;
  fold.open = true;
  plot.scrollIntoView();
}

for (const table of document.querySelectorAll("table")) {
  if (table.tBodies[0].rows.length < 2) continue;
  addFilter(table);
  addSorting(table);
}
addEventListener("click", event => unfold(event.target.closest("a")?.hash ?? ""));
unfold(location.hash);
</script>
)js";

}  // namespace fusekit::report

"""Draws the table of patched_models.py as bars: each model's step time and peak memory."""

import argparse
import csv
from html import escape
from pathlib import Path

PANELS = {"step_ms": "time of a step, ms", "peak_gib": "peak memory, GiB"}
WIDTH, MARGIN, LABELS, PANEL, LONGEST_BAR = 720, 16, 112, 300, 232
TOP, HEADING, ROW, BAR = 84, 30, 21, 15
INK, MUTED, OURS, OTHERS = "#1f2328", "#59636e", "#0072b2", "#afb8c1"


def text(x: float, y: float, words: str, fill: str = INK, bold: bool = False, size: int = 13) -> str:
    weight = ' font-weight="600"' if bold else ""
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{fill}" font-size="{size}"{weight}>{escape(words)}</text>'


def draw(rows: list[dict[str, str]]) -> str:
    first = rows[0]
    title = "A training step of a Hugging Face model"
    setting = f"{first['batch']} x {first['length']} tokens, bf16, AdamW, {first['device']}; shorter is better"
    shapes = [text(MARGIN, 28, title, bold=True, size=16), text(MARGIN, 47, setting, MUTED)]
    lefts = {column: LABELS + place * PANEL for place, column in enumerate(PANELS)}
    shapes += [text(lefts[column], TOP - 8, heading, MUTED) for column, heading in PANELS.items()]
    y = TOP - 14
    for model in dict.fromkeys(row["model"] for row in rows):
        y += HEADING
        shapes.append(text(MARGIN, y - 2, model, bold=True))
        for row in (row for row in rows if row["model"] == model):
            y += ROW
            is_ours = row["variant"] == "fusekit"
            shapes.append(text(MARGIN, y - 3, row["variant"], OURS if is_ours else INK, is_ours))
            for column, left in lefts.items():
                length = LONGEST_BAR * float(row[column]) / max(float(other[column]) for other in rows)
                fill = OURS if is_ours else OTHERS
                shapes.append(f'<rect x="{left}" y="{y - BAR}" width="{length:.1f}" height="{BAR}" fill="{fill}"/>')
                shapes.append(text(left + length + 6, y - 3, f"{float(row[column]):.1f}", bold=is_ours))
    height = y + MARGIN
    # The picture brings its own background, so that it reads on a dark page too.
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" height="{height}" '
            f'font-family="Helvetica, Arial, sans-serif" role="img" aria-label="{title}: {escape(setting)}">',
            '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("svg", type=Path)
    args = parser.parse_args()
    with args.table.open(newline="") as file:
        args.svg.write_text(draw(list(csv.DictReader(file))))


if __name__ == "__main__":
    main()

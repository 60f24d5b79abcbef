"""A run's files: the CSV of times and, beside it, the notes that say what ran and what did not."""

import csv
import math
from pathlib import Path
from typing import NamedTuple

COLUMNS = ("op", "case", "dtype", "pass", "provider", "us", "GB/s", "TFLOP/s")


class TableError(Exception):
    """The file is not a table of times."""


class Key(NamedTuple):
    op: str
    case: str
    dtype: str
    pass_name: str


Times = dict[Key, dict[str, float]]  # microseconds by provider


def notes_path(table: Path) -> Path:
    return table.with_suffix(".txt")


class Writer:
    """Appends to both files at once, so that a run which is cut short keeps what it measured."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._noted: set[str] = set()
        path.write_text(",".join(COLUMNS) + "\n")
        notes_path(path).write_text("")

    def add(self, key: Key, times: dict[str, float], moved_bytes: int, flops: int | None) -> None:
        with self._path.open("a", newline="") as file:
            rows = csv.writer(file, lineterminator="\n")
            for provider, us in times.items():
                tflops = f"{flops / us / 1e6:.0f}" if flops else ""
                rows.writerow([*key, provider, f"{us:.2f}", f"{moved_bytes / us / 1e3:.0f}", tflops])
        print(*key, *(f"{provider}={us:.1f}" for provider, us in times.items()), flush=True)

    def note(self, text: str) -> None:
        """Records one line, once."""
        line = " ".join(text.split())
        if line not in self._noted:
            self._noted.add(line)
            with notes_path(self._path).open("a") as file:
                print(line, file=file)
            print(line, flush=True)


def read_times(path: Path) -> Times:
    times: Times = {}
    with path.open(newline="", errors="replace") as file:
        rows = csv.reader(file)
        if tuple(next(rows, ())) != COLUMNS:
            raise TableError(f"{path}: the first line must be {','.join(COLUMNS)}")
        for row in filter(None, rows):
            try:
                op, case, dtype, pass_name, provider, text, _, _ = row
                us = float(text)
            except ValueError as error:
                raise TableError(f"{path}:{rows.line_num}: {error}") from None
            if not 0 < us < math.inf:
                raise TableError(f"{path}:{rows.line_num}: {text} is not a time")
            times.setdefault(Key(op, case, dtype, pass_name), {})[provider] = us
    return times


def read_notes(table: Path) -> list[str]:
    path = notes_path(table)
    return path.read_text().splitlines() if path.exists() else []

"""What `patch` did."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple


class Entry(NamedTuple):
    module: str  # its name in the model
    fused: str | None  # the ops that it runs on
    left: str | None  # why it, or a part of it, runs as before


def _section(title: str, texts: dict[str, str]) -> list[str]:
    """Modules that differ only in their layer's number share a line."""
    groups = defaultdict(list)
    for name, text in texts.items():
        groups[re.sub(r"(?<![^.])\d+(?![^.])", "*", name), text].append(name or "the model")
    labels = [names[0] if len(names) == 1 else f"{pattern} ({len(names)})" for (pattern, _), names in groups.items()]
    width = max(map(len, labels), default=0)
    lines = [f"  {label:{width}}  {text}" for label, (_, text) in zip(labels, groups, strict=True)]
    return [f"{title}:", *lines] if lines else [f"{title}: nothing"]


@dataclass(frozen=True)
class Report:
    """The state of a model when it was patched. A module is in both `replaced` and `left` if a part of it is fused."""

    entries: tuple[Entry, ...]

    @property
    def replaced(self) -> dict[str, str]:
        """The ops that each module runs on, by the module's name."""
        return {entry.module: entry.fused for entry in self.entries if entry.fused}

    @property
    def left(self) -> dict[str, str]:
        """The reason that each module was left alone, wholly or in part, by the module's name."""
        return {entry.module: entry.left for entry in self.entries if entry.left}

    def __repr__(self) -> str:
        return "\n".join(_section("replaced", self.replaced) + _section("left", self.left))

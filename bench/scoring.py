"""Turns a table of times into ratios, and the ratios into Markdown."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .table import Key, Times


@dataclass(frozen=True)
class Comparison:
    key: Key
    peer: str
    peer_us: float
    fusekit_us: float

    @property
    def ratio(self) -> float:
        """Above 1, fusekit is the faster."""
        return self.peer_us / self.fusekit_us


def is_ours(provider: str) -> bool:
    return provider.startswith("fusekit")


def compare(key: Key, times: dict[str, float]) -> Comparison | None:
    """The fastest peer against fusekit's fastest form, or None if either side has no time."""
    ours = [us for name, us in times.items() if is_ours(name)]
    peers = [(us, name) for name, us in times.items() if not is_ours(name)]
    if not ours or not peers:
        return None
    peer_us, peer = min(peers)
    return Comparison(key, peer, peer_us, min(ours))


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def group_row(group: Times) -> list[str]:
    first = next(iter(group))
    found = [comparison for key, times in group.items() if (comparison := compare(key, times))]
    count = str(len(group)) if len(found) == len(group) else f"{len(found)} of {len(group)}"
    figures = ["not measured", ""]
    if found:
        worst = min(found, key=lambda comparison: comparison.ratio)
        mean = statistics.geometric_mean(comparison.ratio for comparison in found)
        figures = [f"{mean:.2f}", f"{worst.ratio:.2f} at {worst.key.case}"]
    peers = sorted({name.partition("#")[0] for times in group.values() for name in times if not is_ours(name)})
    return [first.op, first.dtype, first.pass_name, count, *figures, ", ".join(peers)]


def loss_row(loss: Comparison) -> list[str]:
    return [*loss.key, f"{loss.fusekit_us:.2f}", loss.peer, f"{loss.peer_us:.2f}", f"{loss.ratio:.3f}"]


def summary(times: Times, notes: Sequence[str]) -> str:
    groups: dict[tuple[str, str, str], Times] = {}
    for key, providers in times.items():
        groups.setdefault((key.op, key.dtype, key.pass_name), {})[key] = providers
    header = ("op", "dtype", "pass", "cases", "geometric mean", "worst case", "peers")
    parts = ["### Fastest peer's time over fusekit's", markdown_table(header, map(group_row, groups.values()))]

    comparisons = {key: compare(key, providers) for key, providers in times.items()}
    found = sorted(filter(None, comparisons.values()), key=lambda comparison: comparison.ratio)
    losses = [loss_row(comparison) for comparison in found if comparison.ratio < 1]
    parts.append(f"### Cases that fusekit loses: {len(losses)} of {len(found)}")
    if losses:
        parts.append(
            markdown_table(("op", "case", "dtype", "pass", "fusekit, us", "peer", "peer, us", "ratio"), losses)
        )
    if missing := [key for key, comparison in comparisons.items() if comparison is None]:
        parts += ["### Cases that lack fusekit or a peer", markdown_table(("op", "case", "dtype", "pass"), missing)]
    if notes:
        parts += ["### The run", "\n".join(f"- {note}" for note in notes)]
    return "\n\n".join(parts)

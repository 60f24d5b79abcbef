#!/usr/bin/env python3
"""Shows that `fusekit diff`, with no flag, passes equal builds and catches a slower one.

The script runs diff_noise.json in ten processes of one build, and compares all ordered pairs of the runs. Any
regression among those is a false alarm.

No slower kernel is built. A slowdown is planted in a copy of the new side's table, by multiplying every sample of the
chosen rows, with their median and percentiles. The rows keep the noise that was measured, and `diff` judges each case
on its own, so one comparison tries every case. A really slower kernel would also draw another amount of power, which
a planted one does not show.

The exit status is 1 if there is a false alarm, or if a kind of slowdown is caught less than 95% of the time.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CONFIG = HERE / "diff_noise.json"
TABLE = "noise.json"
PROCESSES = 10
LEAST_CAUGHT = 0.95

Json = dict[str, Any]


@dataclass(frozen=True)
class Plant:
    title: str
    op: str
    factor: float
    baselines_too: bool = False

    def apply(self, table: Json) -> None:
        for row in table["rows"]:
            if row["op"] == self.op and row["status"] == "ok" and (is_ours(row) or self.baselines_too):
                row["samples_us"] = [self.factor * sample for sample in row["samples_us"]]
                for key in ("median_us", "p20_us", "p80_us"):
                    row[key] *= self.factor
                for key in ("gb_per_s", "tflop_per_s", "limit_fraction"):
                    row[key] = row[key] and row[key] / self.factor


PLANTS = (
    Plant("a product 10% slower", "linear", 1.10),
    Plant("a product and its baselines 40% slower", "linear", 1.40, baselines_too=True),
    Plant("a norm and its baselines 10% slower", "rms_norm", 1.10, baselines_too=True),
)


def is_ours(row: Json) -> bool:
    return bool(row["provider"].startswith("fused"))


def take_runs(driver: Path, folder: Path) -> None:
    for number in range(1, PROCESSES + 1):
        command = [str(driver), "run", str(CONFIG), "--device", "cuda", "--out", str(folder / f"run{number}")]
        if subprocess.run(command, stdout=subprocess.DEVNULL).returncode != 0:
            sys.exit(f"run {number} failed")


def judged_rows(driver: Path, old: Path, new: Path) -> list[Json]:
    """Our rows, as `fusekit diff OLD NEW` judges them."""
    done = subprocess.run([str(driver), "diff", str(old), str(new), "--format", "json"], stdout=subprocess.PIPE)
    if done.returncode not in (0, 1):
        sys.exit(f"cannot compare {old} with {new}")
    return [row for row in json.loads(done.stdout)["rows"] if is_ours(row)]


def count_false_alarms(driver: Path, tables: list[Path]) -> int:
    pairs = [judged_rows(driver, old, new) for old, new in itertools.permutations(tables, 2)]
    alarms = sum(any(row["regression"] for row in rows) for rows in pairs)
    rows = [row for rows in pairs for row in rows]
    print(f"equal builds: an alarm in {alarms} of {len(pairs)} ordered pairs ({len(rows)} rows)")
    print(f"  largest change of a median: {max(row['new'] / row['old'] for row in rows) - 1:.1%}")
    print(f"  largest change as judged: {max(row['slowdown'] for row in rows) - 1:.1%}")
    return alarms


def share_caught(driver: Path, tables: list[Path], plant: Plant, scratch: Path) -> float:
    verdicts: list[bool] = []
    for new in tables:
        slowed = json.loads(new.read_text())
        plant.apply(slowed)
        scratch.write_text(json.dumps(slowed))
        for old in tables:
            if old != new:
                verdicts += [row["regression"] for row in judged_rows(driver, old, scratch) if row["op"] == plant.op]
    share = sum(verdicts) / len(verdicts)
    print(f"{plant.title}: caught in {sum(verdicts)} of {len(verdicts)} rows ({share:.1%})")
    return share


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path, help=f"a folder with */{TABLE}; if it has none, the runs are taken")
    parser.add_argument("--driver", type=Path, default=HERE.parent / "build/fusekit", help="default: build/fusekit")
    options = parser.parse_args()
    driver = options.driver.resolve()
    if not driver.is_file():
        parser.error(f"there is no driver at {driver}; build it with scripts/run, or pass --driver")

    if not any(options.runs.glob(f"*/{TABLE}")):
        take_runs(driver, options.runs)
    tables = sorted(options.runs.glob(f"*/{TABLE}"))
    if len(tables) < 2:
        parser.error(f"{options.runs} has only one run")
    print(f"{len(tables)} runs on {json.loads(tables[0].read_text())['meta']['device']}")

    alarms = count_false_alarms(driver, tables)
    with tempfile.TemporaryDirectory() as scratch:
        shares = [share_caught(driver, tables, plant, Path(scratch) / TABLE) for plant in PLANTS]
    return 0 if alarms == 0 and min(shares) >= LEAST_CAUGHT else 1


if __name__ == "__main__":
    sys.exit(main())

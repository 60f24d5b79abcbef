#!/usr/bin/env python3
"""Shows that `fusekit compare` passes a build against itself, catches a small slowdown, and is quick.

No slower kernel is built. The slowdown is planted by a relay in front of the new side's worker, which multiplies each
sample as it passes. The samples keep the noise that was measured, and each case is judged on its own, so one comparison
tries every case. A really slower kernel would also draw another amount of power, which a planted one does not show.

Starting a comparison takes as long as its trials, so several start at once, and take turns at the device. The first
comparison runs alone, and shows how long a trial takes.

The exit status is 1 if there is a false alarm, if a case's slowdown is caught less than 95% of the time, or if a
case's trial takes over a second on average.
"""

import argparse
import fcntl
import json
import os
import re
import shlex
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

HERE = Path(__file__).resolve().parent
LEAST_CAUGHT = 0.95
WORKER_SOCKET, WORKER_PULSE = 3, 4  # as in app/run/worker/protocol.h


def framed(field: bytes) -> bytes:
    return struct.pack("I", len(field)) + field


def read_frame(stream: BinaryIO) -> bytes:
    header = stream.read(4)
    return stream.read(struct.unpack("I", header)[0]) if header else b""


def relay(factor: float, turn: BinaryIO | None, command: list[str]) -> None:
    """Stands in for a worker, and passes on each request and its reply. The first case waits for `turn`."""
    driver = socket.socket(fileno=os.dup(WORKER_SOCKET))
    worker, theirs = socket.socketpair()
    os.dup2(theirs.fileno(), WORKER_SOCKET)
    with subprocess.Popen(command, pass_fds=(WORKER_SOCKET, WORKER_PULSE)), worker.makefile("rb") as replies:
        os.close(WORKER_SOCKET)
        theirs.close()
        requests = driver.makefile("rb")
        driver.sendall(framed(read_frame(replies)))  # the greeting
        sample = framed(b"sample")
        while reply := read_frame(replies):
            if reply.startswith(sample) and reply != sample:
                reply = sample + framed(repr(float(reply[len(sample) + 4 :]) * factor).encode())
            driver.sendall(framed(reply))
            request = read_frame(requests) or framed(b"exit")
            if turn and request.startswith(framed(b"enter")):
                fcntl.flock(turn, fcntl.LOCK_EX)
            if turn and request.startswith(framed(b"exit")):
                fcntl.flock(turn, fcntl.LOCK_UN)  # a worker that is ending times nothing
            worker.sendall(framed(request))


def relayed_build(folder: Path, build: Path, factor: float, takes_turns: bool = False) -> Path:
    folder.mkdir()
    turn = str(folder / "turn") if takes_turns else ""
    words = [sys.executable, str(Path(__file__).resolve()), "relay", str(factor), turn, str(build / "fusekit")]
    (folder / "fusekit").write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    (folder / "fusekit").chmod(0o755)
    return folder


class Series:
    """Many comparisons of the same two builds."""

    def __init__(self, options: argparse.Namespace, factor: float, count: int) -> None:
        self.rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
            old = relayed_build(Path(scratch) / "old", options.build, 1, takes_turns=True)
            new = relayed_build(Path(scratch) / "new", options.build, factor)
            call = [options.build / "fusekit", "compare", old, new, options.config, "--format", "json"]
            call += ["--threshold", options.threshold] if options.threshold else []

            def compare(number: int) -> subprocess.CompletedProcess[str]:
                done = subprocess.run(call, capture_output=True, text=True, env=os.environ | {"SPDLOG_LEVEL": "debug"})
                print(f"comparison {number + 1} of {count} exits with {done.returncode}", file=sys.stderr, flush=True)
                return done

            runs = [compare(0), *pool.map(compare, range(1, count))]
        self.trial_seconds = [int(ms) / 1000 for ms in re.findall(r"trial \d in (\d+) ms", runs[0].stderr)]
        self.alarms = sum(done.returncode for done in runs)
        for done in runs:
            if done.returncode not in (0, 1):
                sys.exit(done.stderr)
            for row in json.loads(done.stdout)["rows"]:
                if row["slowdown"] is None:
                    sys.exit(f"a row was not timed: {row}")
                sizes = [f"{name}={value}" for name, value in row["params"].items() if type(value) is int]
                self.rows[" ".join([row["op"], *sizes, row["dtype"], row["pass"]])].append(row)

    def print_cases(self) -> None:
        for case, rows in self.rows.items():
            changes = [100 * (row["slowdown"] - 1) for row in rows]
            print(
                f"  {case} ({statistics.median(row['old'] for row in rows):.4g} µs):",
                f"{min(changes):+.2f}% to {max(changes):+.2f}%,",
                f"caught in {sum(row['regression'] for row in rows)} of {len(rows)}",
                flush=True,
            )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--build", type=Path, default=HERE.parent / "build", help="default: build/")
    parser.add_argument("--config", type=Path, default=HERE / "compare_noise.json")
    parser.add_argument("--equal", type=int, default=100, help="comparisons of equal builds (default: 100)")
    parser.add_argument("--planted", type=int, default=20, help="comparisons with a slowdown (default: 20)")
    parser.add_argument("--slowdown", type=float, default=3, help="in percent (default: 3)")
    parser.add_argument("--threshold", help="default: that of `compare`")
    parser.add_argument("--jobs", type=int, default=3, help="comparisons that start at once (default: 3)")
    options = parser.parse_args()
    options.build = options.build.resolve()
    passed = True

    if options.equal > 0:
        equal = Series(options, 1, options.equal)
        seconds = statistics.mean(equal.trial_seconds)
        print(f"Equal builds: an alarm in {equal.alarms} of {options.equal} comparisons")
        print(f"  a case's trial takes {seconds:.2f} s")
        equal.print_cases()
        passed = equal.alarms == 0 and seconds <= 1

    if options.planted > 0:
        planted = Series(options, 1 + options.slowdown / 100, options.planted)
        print(f"A slowdown of {options.slowdown:g}%:")
        planted.print_cases()
        shares = [statistics.mean(row["regression"] for row in rows) for rows in planted.rows.values()]
        passed = passed and min(shares) >= LEAST_CAUGHT
    return 0 if passed else 1


if __name__ == "__main__":
    if sys.argv[1:2] == ["relay"]:
        relay(float(sys.argv[2]), Path(sys.argv[3]).open("wb") if sys.argv[3] else None, sys.argv[4:])  # noqa: SIM115
    else:
        sys.exit(main())

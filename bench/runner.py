"""A whole run: the warm-up, then every case, with a note for each provider that is missing from the table."""

import contextlib
import functools
import importlib.metadata
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import torch

from . import peers, scoring, timing, warmup
from .cases import Call, Case, cases_of
from .table import Key, Writer


class Runner:
    def __init__(self, writer: Writer, left_out: set[str]) -> None:
        self._writer = writer
        self._left_out = left_out
        self._ran: set[tuple[str, str, str]] = set()  # op, pass and provider
        self._given_up: set[tuple[str, str, str]] = set()
        self.fusekit_failed = False

    def import_peers(self, case: Case) -> None:
        for provider in peers.providers_of(case):
            if provider.name in peers.PACKAGES:
                try:
                    provider.load()
                    self._writer.note(peers.describe(provider.name))
                except Exception as error:  # importing a peer runs its code, which may raise anything
                    self._writer.note(f"{provider.name} did not run on {case.op}: {peers.explain(error)}")
                    self._given_up |= {(case.op, pass_name, provider.name) for pass_name in case.elements}

    def time_case(self, case: Case) -> None:
        for pass_name, elements in case.elements.items():
            key = Key(case.op, case.label, str(case.dtype).removeprefix("torch."), pass_name)
            times = timing.measure(case, pass_name, self._load(case, key), functools.partial(self._fail, key))
            self._ran |= {(case.op, pass_name, name) for name in times}
            self._writer.add(key, times, elements * case.dtype.itemsize, case.flops.get(pass_name))
        torch.compiler.reset()

    def _load(self, case: Case, key: Key) -> dict[str, Call]:
        calls = {}
        for provider in peers.providers_of(case):
            wanted = provider.name not in self._left_out and provider.runs(key.pass_name)
            if wanted and (key.op, key.pass_name, provider.name) not in self._given_up:
                try:
                    calls[provider.name] = provider.load()
                except Exception as error:
                    self._fail(key, provider.name, error)
        return calls

    def _fail(self, key: Key, name: str, error: Exception) -> None:
        self.fusekit_failed |= scoring.is_ours(name)
        self._writer.note(f"{name} failed on {' '.join(key)}: {peers.explain(error)}")
        # A peer whose build is broken would spend as long on failing again for every case.
        if name in peers.PACKAGES and (key.op, key.pass_name, name) not in self._ran:
            self._given_up.add((key.op, key.pass_name, name))
            self._writer.note(f"{name} did not run on {key.op} {key.pass_name}, as its first case failed")


def run(
    ops: Sequence[str], with_compile: bool, library: Path | None, out: Path, jobs: int, warm_up_limit_s: int
) -> int:
    """Returns the exit status."""
    if not torch.cuda.is_available():
        print("error: PyTorch finds no GPU", file=sys.stderr)
        return 2
    start = time.monotonic()
    if library:
        torch.ops.load_library(str(library))
    writer = Writer(out)
    versions = f"PyTorch {torch.__version__}, CUDA {torch.version.cuda}, Triton {importlib.metadata.version('triton')}"
    writer.note(f"{torch.cuda.get_device_name()}, {versions}")
    left_out = set() if library else {"fusekit", "fusekit in place"}
    if not with_compile:
        left_out.add("compile")
        writer.note("compile did not run: --no-compile")

    runner = Runner(writer, left_out)
    tasks = warmup.plan(ops, left_out) if jobs > 1 else []
    with warmup.in_background(tasks, jobs, warm_up_limit_s) if tasks else contextlib.nullcontext():
        for op in ops:
            runner.import_peers(cases_of(op)[0])

    timing.set_up_device()
    for op in ops:
        print(f"timing {op} at {time.monotonic() - start:.0f} s", flush=True)
        for case in cases_of(op):
            runner.time_case(case)
    writer.note(f"Timed every case of {', '.join(ops)} in {time.monotonic() - start:.0f} s")
    return 1 if runner.fusekit_failed else 0

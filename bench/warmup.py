"""Fills the peers' compile caches from several processes, before one process times the peers.

A peer that tunes itself on a shared GPU could keep a slower kernel, which would flatter fusekit. So Triton's
autotuner only compiles here and tunes later, in the process that times. Inductor stores its choice with the code,
so it does tune here, under a lock that also covers the making of operands. All that the other processes run
meanwhile is a single call of what they have just compiled, and Inductor keeps the least of many timings.
"""

import contextlib
import fcntl
import functools
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from . import peers, timing
from .cases import Call, Case, cases_of

# Cases with the same value share compiled code, so one process takes all such cases and none waits for another's
# compiler. The slowest tasks come first. A provider that is not listed compiles in the process that times.
SHARED_CODE: dict[str, Callable[[Case], Hashable]] = {
    "flashinfer": lambda case: None,
    "fla": lambda case: case.op,
    "sglang": lambda case: (case.op, case.shapes[0][-1]),
    "quack": lambda case: (case.op, case.shapes[0][-1]),
    "liger": lambda case: case.op,
    "compile": lambda case: (case.op, case.label, case.dtype),
}


@dataclass
class Task:
    provider: str
    cases: list[tuple[str, int]]  # the op, and the position among its cases


def plan(ops: Iterable[str], left_out: set[str]) -> list[Task]:
    # Of the cases that torch.compile builds, matmul's take longest, as Inductor tries many templates for each.
    cases = [(i, case) for op in sorted(ops, key=lambda op: op != "matmul") for i, case in enumerate(cases_of(op))]
    tasks: dict[Hashable, Task] = {}
    for name, code_of in SHARED_CODE.items():
        for i, case in cases:
            if name not in left_out and any(provider.name == name for provider in peers.providers_of(case)):
                tasks.setdefault((name, code_of(case)), Task(name, [])).cases.append((case.op, i))
    return list(tasks.values())


@contextlib.contextmanager
def gpu_alone(lock_path: str) -> Iterator[None]:
    # A file lock is released even if its holder dies.
    with open(lock_path) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
        torch.cuda.synchronize()


def compile_without_timing(kernel_call: Call, quantiles: tuple[float, ...]) -> list[float]:
    kernel_call()
    return [0.0] * len(quantiles)


@functools.cache
def set_up_worker(lock_path: str) -> None:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    from torch._inductor import config
    from torch._inductor.runtime.benchmarking import benchmarker
    from triton.runtime.autotuner import Autotuner

    config.compile_threads = 1  # the other cores have their own workers
    timing.set_up_device()
    benchmark_gpu = benchmarker.benchmark_gpu

    def benchmark_alone(call: Call, *args: Any, **kwargs: Any) -> Any:
        with gpu_alone(lock_path):
            return benchmark_gpu(call, *args, **kwargs)

    benchmarker.benchmark_gpu = benchmark_alone
    Autotuner.do_bench = staticmethod(compile_without_timing)
    Autotuner.check_disk_cache = lambda self, key, configs, tune: tune()  # stores no choice


def warm_case(case: Case, name: str, lock_path: str) -> None:
    provider = next(provider for provider in peers.providers_of(case) if provider.name == name)
    call = provider.load()
    for pass_name in filter(provider.runs, case.elements):
        with gpu_alone(lock_path):
            operands = timing.Operands(case, pass_name, sets=1)
        operands.step(call, 0)
        torch.cuda.synchronize()
        del operands
        torch.cuda.empty_cache()
    torch.compiler.reset()


def perform(lock_path: str, task: Task) -> str:
    """Returns a line for the log. A failure is only logged here; timing the case meets it again and notes it."""
    start, outcome = time.monotonic(), "ready"
    try:
        set_up_worker(lock_path)
        for op, i in task.cases:
            warm_case(cases_of(op)[i], task.provider, lock_path)
    except Exception as error:
        outcome = f"failed ({peers.explain(error)})"
    op, i = task.cases[0]
    return f"{task.provider} {op} {cases_of(op)[i].label}: {outcome} after {time.monotonic() - start:.0f} s"


@contextlib.contextmanager
def in_background(tasks: list[Task], jobs: int, limit_s: float) -> Iterator[None]:
    """Works on the tasks while the body runs. On leaving, waits until the tasks are done and no worker is left."""
    start = time.monotonic()
    with (
        tempfile.NamedTemporaryFile() as lock,
        multiprocessing.get_context("spawn").Pool(min(jobs, len(tasks))) as pool,
    ):
        lines = pool.imap_unordered(functools.partial(perform, lock.name), tasks)
        yield
        for done in range(len(tasks)):
            try:
                line = lines.next(timeout=max(0.0, start + limit_s - time.monotonic()))
            except multiprocessing.TimeoutError:
                print(f"warm-up: out of time; {len(tasks) - done} tasks are left to the timing process", flush=True)
                break
            print(f"warm-up {done + 1}/{len(tasks)} at {time.monotonic() - start:.0f} s: {line}", flush=True)

"""Fills the peers' compile caches from several processes, before the driver times the peers in one.

    python3 bench/warm_up.py --jobs 16 configs/peers_rows.json

A peer that tunes itself on a shared GPU could keep a slower kernel, which would flatter fusekit. So Triton's
autotuner only compiles here and tunes later, in the process that times. Inductor stores its choice with the code,
so it does tune here, under a lock that also covers the making of operands. All that the other processes run
meanwhile is a single call of what they have just compiled, and Inductor keeps the least of many timings.
"""

import argparse
import contextlib
import fcntl
import functools
import importlib
import multiprocessing
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any

import torch

from fusekit.driver import Case, _host
from fusekit.driver._binding import Binding

# Cases with the same value share compiled code, so one process takes all such cases and none waits for another's
# compiler. The slowest peers come first.
SHARED_CODE: dict[str, Callable[[Case], Hashable]] = {
    "flashinfer": lambda case: None,
    "fla": lambda case: (case.op, case.params.get("heads")),
    "sglang": lambda case: (case.op, case.params["hidden"]),
    "quack": lambda case: (case.op, case.params["hidden"]),
    "liger": lambda case: case.op,
    "compile": lambda case: (case.op, case.dtype, *case.params.values()),
}
# These have compile workers of their own, and tune as they compile.
COMPILES_IN_PARALLEL = {("quack", "linear"), ("quack", "mlp"), ("quack", "linear_cross_entropy")}


def plan(arguments: list[str]) -> list[list[int]]:
    """The tasks, each as places in `_host.bindings`. A dry run binds every peer to every case that it takes."""
    os.environ["FUSEKIT_PEERS_WARM_UP"] = "1"
    if status := _host.execute(["run", "--dry-run", "--plugin", str(Path(__file__).with_name("peers.py")), *arguments]):
        sys.exit(status)
    tasks = defaultdict(list)
    for name, code_of in SHARED_CODE.items():
        # Of the cases that torch.compile builds, matmul's take longest, as Inductor tries many templates for each.
        for place, binding in sorted(enumerate(_host.bindings), key=lambda entry: entry[1].case.op != "matmul"):
            if binding.provider.name == name and (name, binding.case.op) not in COMPILES_IN_PARALLEL:
                tasks[name, code_of(binding.case)].append(place)
    return list(tasks.values())


@contextlib.contextmanager
def gpu_alone(lock_path: str) -> Iterator[None]:
    # A file lock is released even if its holder dies.
    with open(lock_path) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
        torch.cuda.synchronize()


def compile_without_timing(kernel_call: Callable[[], object], quantiles: tuple[float, ...]) -> list[float]:
    kernel_call()
    return [0.0] * len(quantiles)


def set_up_worker(lock_path: str, arguments: list[str]) -> None:
    os.environ.update(TORCHINDUCTOR_COMPILE_THREADS="1", SPDLOG_LEVEL="error")  # the other cores have their own workers
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    plan(arguments)
    benchmarker = importlib.import_module("torch._inductor.runtime.benchmarking").benchmarker
    autotuner = importlib.import_module("triton.runtime.autotuner").Autotuner
    benchmark_gpu = benchmarker.benchmark_gpu

    def benchmark_alone(*args: Any, **kwargs: Any) -> Any:
        with gpu_alone(lock_path):
            return benchmark_gpu(*args, **kwargs)

    benchmarker.benchmark_gpu = benchmark_alone
    autotuner.do_bench = staticmethod(compile_without_timing)
    autotuner.check_disk_cache = lambda self, key, configs, tune: tune()  # stores no choice


def warm(binding: Binding, backward: bool, lock_path: str) -> None:
    torch.backends.cuda.matmul.allow_tf32 = binding.case.params.get("tf32", False)
    with gpu_alone(lock_path):
        inputs = [torch.zeros_like(spec.model, device="cuda") for spec in binding.inputs]
        for tensor, spec in zip(inputs, binding.inputs, strict=True):
            if tensor.is_floating_point():
                tensor.normal_().requires_grad_(backward and spec.differentiable)
    outputs = binding(inputs)
    if backward:
        torch.autograd.backward(outputs, [output.detach() for output in outputs])
    torch.cuda.synchronize()


def perform(lock_path: str, task: list[int]) -> str:
    """Returns a line for the log. A failure is only logged here; the driver meets it again, and records it."""
    start, outcome = time.monotonic(), "ready"
    bindings = [_host.bindings[place] for place in task]
    try:
        for binding in bindings:
            warm(binding, False, lock_path)
            if not binding.provider.forward_only and any(spec.differentiable for spec in binding.inputs):
                warm(binding, True, lock_path)
            torch.cuda.empty_cache()
    except Exception as error:  # a peer may raise anything
        outcome = f"failed ({error!r:.300})"
    return f"{bindings[0].provider.name} {bindings[0].case.op}: {outcome} after {time.monotonic() - start:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        usage="%(prog)s [--jobs N] [--limit SECONDS] CONFIG... [--filter TEXT] [--set AXIS=V,V]",
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes, each with a CUDA context")
    parser.add_argument("--limit", type=float, default=600, help="seconds after which the rest is left to the driver")
    args, arguments = parser.parse_known_args()
    start = time.monotonic()
    tasks = plan(arguments)
    with (
        tempfile.NamedTemporaryFile() as lock,
        multiprocessing.get_context("spawn").Pool(args.jobs, set_up_worker, (lock.name, arguments)) as pool,
    ):
        lines = pool.imap_unordered(functools.partial(perform, lock.name), tasks)
        for done in range(len(tasks)):
            try:
                line = lines.next(timeout=max(0.0, start + args.limit - time.monotonic()))
            except multiprocessing.TimeoutError:
                print(f"out of time; {len(tasks) - done} tasks are left to the driver", file=sys.stderr)
                break
            print(f"{done + 1}/{len(tasks)} at {time.monotonic() - start:.0f} s: {line}", file=sys.stderr)


if __name__ == "__main__":
    main()

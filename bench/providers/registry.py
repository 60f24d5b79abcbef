"""Which peers are installed and chosen, and how one becomes a baseline."""

import functools
import importlib
import importlib.metadata
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from fusekit.driver import Case, provider

PACKAGES = {
    "compile": "torch",
    "fla": "fla-core",
    "liger": "liger-kernel",
    "flashinfer": "flashinfer-python",
    "sglang": "sglang",
    "quack": "quack-kernels",
}
CHOSEN = os.environ.get("FUSEKIT_PEERS", ",".join(PACKAGES)).split(",")
if unknown := set(CHOSEN) - set(PACKAGES):
    raise ValueError(f"FUSEKIT_PEERS has {unknown.pop()!r}; the peers are {', '.join(PACKAGES)}")
WARMS_UP = "FUSEKIT_PEERS_WARM_UP" in os.environ  # warm_up.py takes its cases from a dry run, which has no GPU

# Importing SGLang would move these caches, which all processes must share.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fusekit/peers"
for variable in (
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "FLASHINFER_WORKSPACE_BASE",
    "QUACK_CACHE_DIR",
    "SGLANG_CACHE_DIR",
    "SGLANG_JIT_CACHE_DIR",
):
    os.environ[variable] = str(CACHE / variable.partition("_")[0].lower())

Function = Callable[..., Any]


@functools.cache
def release(name: str) -> str | None:
    if name not in CHOSEN:
        return None
    # FlashInfer falls back without a word, and its two sets of kernels differ in speed.
    lacks_dsl = name == "flashinfer" and importlib.util.find_spec("cutlass") is None
    try:
        return f"{PACKAGES[name]} {importlib.metadata.version(PACKAGES[name])}" + " without CuTe DSL" * lacks_dsl
    except importlib.metadata.PackageNotFoundError:
        print(f"{name} is left out, as {PACKAGES[name]} is not installed", file=sys.stderr)
        return None


@functools.cache
def load(path: str) -> Any:
    """The object at a dotted path. A peer takes seconds to import, so it is imported when it first runs."""
    module, _, member = path.rpartition(".")
    return getattr(importlib.import_module(module), member)


@functools.cache
def fla(path: str) -> Any:
    """`load` from FLA. It has a thousand configurations to time, so Triton's autotuner gives each 10 ms, not 100."""
    timer = functools.partial(load("triton.testing.do_bench"), warmup=2, rep=10)
    load("triton.runtime.driver").active.get_benchmarker = lambda: timer
    return load(f"fla.{path}")


def peer(
    op: str, name: str, function: Function, when: Callable[[Case], bool] = lambda case: True, backward: bool = True
) -> None:
    def takes(case: Case) -> bool:
        return (name == "compile" or case.device.type == "cuda" or WARMS_UP) and when(case)

    if path := release(name):
        provider(op, name, role="baseline", forward_only=not backward, when=takes, path=path)(function)


def compiled(function: Function, **options: Any) -> Function:
    @functools.cache
    def compile_once() -> Function:
        torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = sys.maxsize
        torch._functorch.config.donated_buffer = False  # the pass `bwd` retains the graph
        return torch.compile(function, dynamic=False, fullgraph=True, options=options or None)

    return functools.wraps(function)(lambda *args, **kwargs: compile_once()(*args, **kwargs))

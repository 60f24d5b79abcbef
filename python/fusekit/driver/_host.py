"""Runs the C++ driver in this process, and answers the three ops that app/run/python_plugins.cpp calls."""

import contextlib
import ctypes
import functools
import importlib.util
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .._library import PREFIX
from . import Case, declared
from ._binding import Argument, Binding, Input, bind

_NO_DRIVER = """\
error: this fusekit was built without its driver, which needs CLI11, fmt, spdlog, nlohmann_json and RapidJSON.
Install those and then fusekit again. On Debian and Ubuntu:
  apt-get install libcli11-dev libfmt-dev libspdlog-dev nlohmann-json3-dev rapidjson-dev"""

bindings: list[Binding] = []
_loaded: set[Path] = set()
_have_raised: set[str] = set()


def _load(file: str) -> list[str]:
    """Returns the op of each provider that the file declares."""
    path, before = Path(file).resolve(), len(declared)
    if path in _loaded:
        return []
    _loaded.add(path)
    # Triton and torch.compile look a function's module up by its name.
    name = f"fusekit_plugin_{len(_loaded)}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            spec.loader.exec_module(sys.modules[name])
    except Exception:
        traceback.print_exc()
        raise
    return [provider.op for provider in declared[before:]]


def _offer(number: int, description: Any) -> Any:
    op, dtype, device, params, inputs, arguments = description
    provider, case = declared[number], Case(op, dtype, device, dict(params))
    if provider.when is not None and not provider.when(case):
        return None
    binding = bind(provider, case, [Input(*spec) for spec in inputs], [Argument(*spec) for spec in arguments])
    if binding is None:
        return None
    bindings.append(binding)
    flags = (provider.role == "baseline", bool(provider.forward_only), bool(provider.repeatable))
    return len(bindings) - 1, provider.name, provider.path, *flags


def _call(number: int, tensors: list[Tensor]) -> list[Tensor]:
    try:
        return bindings[number](tensors)
    except Exception:
        # A row has only the exception's first line.
        if (name := bindings[number].provider.name) not in _have_raised:
            _have_raised.add(name)
            traceback.print_exc()
        raise


@functools.cache
def _host_ops() -> Any:
    library: Any = torch.library.Library("fusekit_host", "DEF")  # type: ignore[no-untyped-call]
    for schema, kernel in {
        "load(str file) -> str[]": _load,
        "offer(int provider, Any description) -> Any": _offer,
        "call(int binding, Tensor[] inputs) -> Tensor[]": _call,
    }.items():
        library.impl(library.define(schema), kernel, "CompositeImplicitAutograd")
    return library


def execute(arguments: Sequence[str]) -> int:
    """Carries out `fusekit ARGUMENTS`, and returns the exit status."""
    driver = PREFIX / "lib/libfusekit_driver.so"
    if not driver.exists():
        print(_NO_DRIVER, file=sys.stderr)
        return 2
    _host_ops()
    os.environ.update(FUSEKIT_PYTHON=sys.executable, FUSEKIT_PYTHON_PATH=os.pathsep.join(sys.path))
    words = [os.fsencode(word) for word in (str(PREFIX / "bin/worker"), *arguments)]
    # ctypes releases the GIL for the call, as autograd's engine demands.
    return int(ctypes.CDLL(str(driver)).fusekit_main(len(words), (ctypes.c_char_p * len(words))(*words)))


def main() -> int:
    # Python would handle these two only after the driver has returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return execute(sys.argv[1:])

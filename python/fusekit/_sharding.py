"""Sends calls with DTensors to `_dtensor`, before autocast and autograd see them.

The kernels sit on a dispatch key that only tensor subclasses and dispatch modes have, so plain calls never meet them.
"""

import functools
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from ._axes import RULES
from ._library import ops

_KEY = "PythonTLSSnapshot"
_registrations = torch.library.Library("fusekit", "IMPL")  # type: ignore[no-untyped-call]


def _kernel(name: str, usual: Any, keys: torch.DispatchKeySet, /, *args: Any, **kwargs: Any) -> Any:
    if not any(hasattr(value, "device_mesh") for value in tree_leaves((args, kwargs))):
        return usual.call_boxed(keys, *args, **kwargs)
    from . import _dtensor  # takes seconds, and needs a PyTorch with torch.distributed

    return _dtensor.call(name, *args, **kwargs)


def register() -> None:
    for name in RULES:
        kernel = functools.partial(_kernel, name, torch.library.get_kernel(getattr(ops, name).default, _KEY))
        _registrations.impl(name, kernel, _KEY, with_keyset=True)  # type: ignore[no-untyped-call]

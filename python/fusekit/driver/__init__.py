"""For a plug-in of the driver: `fusekit run CONFIG --plugin kernels.py`.

from fusekit.driver import provider

@provider("rms_norm")
def mine(x, weight, eps):
    ...
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import torch

__all__ = ["Case", "provider"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Case:
    """One point of a config's sweep."""

    op: str
    dtype: str  # "bf16", "fp16" or "fp32"
    device: torch.device  # the CPU while the driver only vets a config
    params: Mapping[str, Any]  # the axes and options


@dataclass(frozen=True)
class Provider:
    op: str
    name: str
    function: Callable[..., Any]
    role: str
    forward_only: bool
    repeatable: bool
    when: Callable[[Case], bool] | None
    path: str


declared: list[Provider] = []


def provider(
    op: str,
    name: str | None = None,
    *,
    role: Literal["candidate", "baseline"] = "candidate",
    forward_only: bool = False,
    repeatable: bool = True,
    when: Callable[[Case], bool] | None = None,
    path: str = "Python",
) -> Callable[[_Function], _Function]:
    """Makes the decorated function a provider of the workload `op`, by default under the function's name.

    The function is called as `fusekit.OP` would be, and returns what that would. It may leave out arguments that have
    defaults, and then has no rows in the cases that need them. It also has none where `when` returns false.

    Gradients come from autograd; a function without them must say `forward_only`. `repeatable=False` allows different
    bits from run to run, as from atomics. `path` is what the tables say that it runs.
    """
    if not isinstance(op, str):
        raise TypeError('provider takes the name of an op, as in @provider("rms_norm")')
    if role not in ("candidate", "baseline"):
        raise ValueError(f"role must be 'candidate' or 'baseline', got {role!r}")

    def declare(function: _Function) -> _Function:
        declared.append(Provider(op, name or function.__name__, function, role, forward_only, repeatable, when, path))
        return function

    return declare

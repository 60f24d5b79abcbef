"""Whether a fused op may stand in for a call of a submodule.

Fused forwards ask on every call, because adapters and hooks can arrive at any time.
"""

import torch
from torch import nn
from torch._subclasses import FakeTensor
from torch.nn.modules import module as every_module

PATCHED = "_fusekit_patched"
"""The attribute that marks a patched module. It holds the `forward` that the module was given."""


def class_name(module: nn.Module) -> str:
    return f"{type(module).__module__}.{type(module).__name__}"


def has_foreign_forward(module: nn.Module) -> bool:
    """Whether someone other than `patch` has given this instance a `forward`, as Accelerate's hooks do."""
    if "forward" not in module.__dict__:
        return False
    forward = module.__dict__["forward"]
    return (
        forward is not module.__dict__.get(PATCHED) and getattr(forward, "__func__", None) is not type(module).forward
    )


def has_plain_parameters(module: nn.Module) -> bool:
    for parameter in module._parameters.values():
        if parameter is None:
            continue
        is_dense = type(parameter) in (nn.Parameter, torch.Tensor, FakeTensor) or hasattr(parameter, "device_mesh")
        if not (is_dense and parameter.is_floating_point() and parameter.layout == torch.strided):
            return False
    return True


def obstacle(module: nn.Module, is_known: bool) -> str | None:
    """Why `module` must really be called, or None. `is_known` says whether the fused op does what its class does."""
    if not is_known:
        return f"is a {class_name(module)}"
    if module._forward_pre_hooks or module._forward_hooks or module._backward_pre_hooks or module._backward_hooks:
        return "has a hook"
    if every_module._has_any_global_hook():  # type: ignore[no-untyped-call]
        return "has a global hook"
    if has_foreign_forward(module):
        return "has a forward of its own"
    return None if has_plain_parameters(module) else "has a quantised weight"


def linear_obstacle(module: nn.Module) -> str | None:
    return obstacle(module, type(module) is nn.Linear)

"""`patch` and `unpatch`. A module is patched by giving that one instance a `forward`."""

import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any

from torch import nn

from .._inspect import PATCHED, class_name, has_foreign_forward
from .._library import HAS_KERNELS
from . import attention, head, layers, mlp, norms
from .common import FAMILIES, Fusion, own_class
from .report import Entry, Report

__all__ = ["Report", "patch", "unpatch"]

_FUSIONS = norms.FUSIONS | mlp.FUSIONS | attention.FUSIONS | layers.FUSIONS | head.FUSIONS
_REPLICATE = "_replicate_for_data_parallel"


@functools.cache
def _forward_of(cls: Any, original: Callable[..., Any], fusion: Fusion) -> Callable[..., Any]:
    fused = fusion.make_forward(cls)

    def forward(self: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        # `unpatch` cannot take this function out of a wrapper that someone has put around it, as Trainer does.
        # Nor may the function hide a forward that the module's class has been given since.
        if PATCHED in self.__dict__ and type(self).forward is original:
            return fused(self, *args, **kwargs)
        return type(self).forward(self, *args, **kwargs)

    # Trainer and `generate` choose the arguments that they pass by the signature.
    forward.__dict__["__signature__"] = inspect.signature(cls.forward)
    return forward


def _replicate_for_data_parallel(module: nn.Module) -> nn.Module:
    """A replica would otherwise keep the `forward` that is bound to the original, and to its weights."""
    replica: nn.Module = type(module)._replicate_for_data_parallel(module)  # type: ignore[no-untyped-call]
    if isinstance(module.forward, MethodType):
        replica.forward = MethodType(module.forward.__func__, replica)
        if not has_foreign_forward(module):
            replica.__dict__[PATCHED] = replica.forward
    return replica


def _wraps_patch(module: nn.Module) -> bool:
    """Whether the module's `forward` is someone's wrapper around one that `patch` gave it."""
    return _REPLICATE in module.__dict__


def _reason_to_leave(module: nn.Module, cls: type[nn.Module], fusion: Fusion) -> str | None:
    if has_foreign_forward(module) and not _wraps_patch(module):
        return "it has a forward of its own"
    function = inspect.unwrap(cls.forward)
    if function.__globals__.get("__name__") != cls.__module__:
        return "another library has replaced its class's forward"
    return None if fusion.fits(function) else "this version of Transformers computes it in another way"


def _fusion_of(module: nn.Module) -> Fusion | None:
    cls = own_class(module)
    return _FUSIONS.get(f"{cls.__module__}.{cls.__name__}")


def _patch_module(module: nn.Module, fusion: Fusion | None) -> tuple[str | None, str | None]:
    """Returns the ops that the module now runs on, and what it leaves."""
    cls: Any = own_class(module)
    if fusion is None:
        is_model = hasattr(module, "base_model_prefix") and cls.__module__.startswith("transformers.models.")
        is_unknown = is_model and cls.__module__.split(".")[2] not in FAMILIES
        return None, f"{class_name(module)} is of no family that fusekit knows" if is_unknown else None
    if reason := _reason_to_leave(module, cls, fusion):
        return None, reason
    forward = MethodType(_forward_of(cls, cls.forward, fusion), module)
    if not has_foreign_forward(module):
        module.__dict__.update({"forward": forward, _REPLICATE: MethodType(_replicate_for_data_parallel, module)})
    module.__dict__[PATCHED] = forward
    if not HAS_KERNELS and any(parameter.is_cuda for parameter in module.parameters()):
        return None, "it is on a GPU, and this build of fusekit has no CUDA kernels"
    return fusion.describe(module)


def patch(model: nn.Module) -> Report:
    """Makes one model run on the fused ops, in place. `print` the result to see what was replaced and what was left.

    In Hugging Face's Llama, Mistral, Qwen2, Qwen3, Gemma 2 and GPT-2, that is the norms, the MLPs, the rotary embedding
    and, when `labels` are given, the loss. In any model it is `torch.nn.RMSNorm` and `torch.nn.LayerNorm`.

    No class, parameter or state dict changes. A layer with an adapter, a hook or a quantised weight is still called,
    even if it gets that later. Patching again is harmless, and gives a fresh report.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"patch takes a torch.nn.Module, got {type(model).__name__}")
    fusions = {module: _fusion_of(module) for module in model.modules()}
    for parent in [module for module, fusion in fusions.items() if fusion is attention.ATTENTION]:
        fusions |= {child: attention.PROJECTION for child in parent.children() if own_class(child) is nn.Linear}
    # What a module can fuse depends on its submodules, so those go first.
    named = reversed(list(model.named_modules()))
    entries = [Entry(name, *_patch_module(module, fusions[module])) for name, module in named]
    return Report(tuple(entry for entry in reversed(entries) if entry.fused or entry.left))


def unpatch(model: nn.Module) -> None:
    """Undoes `patch`."""
    for module in model.modules():
        if PATCHED in module.__dict__:
            for name in (PATCHED,) if has_foreign_forward(module) else (PATCHED, _REPLICATE, "forward"):
                module.__dict__.pop(name, None)

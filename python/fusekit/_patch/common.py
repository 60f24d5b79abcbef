"""What the fusions share."""

from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn

from .._library import HAS_KERNELS

FAMILIES = {
    "llama": "Llama",
    "mistral": "Mistral",
    "qwen2": "Qwen2",
    "qwen3": "Qwen3",
    "gemma2": "Gemma2",
    "gpt2": "GPT2",
}
LLAMA_LIKE = ("llama", "mistral", "qwen2", "qwen3")

Forward = Callable[..., Any]
Description = tuple[str | None, str | None]


@dataclass(frozen=True)
class Fusion:
    """How the modules of one class are patched."""

    make_forward: Callable[[Any], Forward]  # from the class
    describe: Callable[[Any], Description]  # the ops that a module runs on, and what it leaves
    fits: Callable[[FunctionType], bool] = lambda forward: True  # whether the class's forward is one that is known


def classes(suffix: str, *families: str) -> list[str]:
    """The full names of Transformers' classes. They are known by name, so that fusekit need not import them."""
    return [f"transformers.models.{family}.modeling_{family}.{FAMILIES[family]}{suffix}" for family in families]


def own_class(module: nn.Module) -> type[nn.Module]:
    """The module's class, less the subclass that `fully_shard` has made of it."""
    return next(cls for cls in type(module).__mro__ if not cls.__module__.startswith("torch.distributed."))


def uses_only(*names: str) -> Callable[[FunctionType], bool]:
    """For a forward that a fusion restates: it uses no attribute or global that the fusion does not know."""
    return lambda forward: set(forward.__code__.co_names) <= set(names)


def uses(*names: str) -> Callable[[FunctionType], bool]:
    """For a forward that a fusion runs: it uses the attributes and globals that the fusion replaces."""
    return lambda forward: set(forward.__code__.co_names) >= set(names)


def can_run(x: Tensor) -> bool:
    """Whether the ops have a kernel for this tensor."""
    on_gpu = x.is_cuda and HAS_KERNELS and x.dtype != torch.float64
    return (on_gpu or x.is_cpu) and x.layout == torch.strided and not x.is_nested


def reasons(**obstacles: str | None) -> str | None:
    """The obstacles of some submodules, by their names, as one reason."""
    return "; ".join(f"{name} {obstacle}" for name, obstacle in obstacles.items() if obstacle) or None


class StandIn:
    """An object with some attributes replaced. As the `self` of a class's own forward, it changes a few of the steps,
    and leaves the rest to whichever version of Transformers is installed."""

    def __init__(self, original: object, **replaced: object) -> None:
        self._original = original
        for name, value in replaced.items():
            setattr(self, name, value)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

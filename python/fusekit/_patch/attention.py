"""Attention's projections, and the rotary embedding with Qwen3's norm of each head.

An attention module calls the global function `apply_rotary_pos_emb`, which all instances share. So a patched instance
runs a copy of its class's forward, in whose globals that name means the fused op.
"""

import functools
import inspect
from types import CellType, FunctionType
from typing import Any, NamedTuple

from torch import Tensor

from .. import functional
from .._inspect import has_plain_parameters
from . import norms
from .common import LLAMA_LIKE, Description, Forward, Fusion, StandIn, can_run, classes, reasons, uses

_ROTARY = "apply_rotary_pos_emb"


class Angles(NamedTuple):
    """`cos` and `sin` straight from a known rotary module, so the two halves of each are equal."""

    cos: Tensor
    sin: Tensor


class _BeforeNorm:
    """Heads whose norm is left to `rope`."""

    def __init__(self, norm: Any, heads: Tensor) -> None:
        self.norm, self.heads = norm, heads

    def transpose(self, first: int, second: int) -> "_BeforeNorm":
        return _BeforeNorm(self.norm, self.heads.transpose(first, second))


def _turn(q: Any, k: Any, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    """`apply_rotary_pos_emb`, on heads of `[B, H, T, D]`."""
    options: dict[str, Any] = {}
    if isinstance(q, _BeforeNorm):
        options = {"q_norm_weight": q.norm.weight, "k_norm_weight": k.norm.weight, "eps": q.norm.variance_epsilon}
        q, k = q.heads, k.heads
    pairs = cos.shape[-1] // 2
    cos, sin = cos[..., :pairs], sin[..., :pairs]
    if cos.dtype != q.dtype:
        cos, sin = cos.float(), sin.float()
    q, k = functional.rope(q.transpose(1, 2), k.transpose(1, 2), cos, sin, **options)
    return q.transpose(1, 2), k.transpose(1, 2)


def _with_fused_turn(function: Any) -> FunctionType:
    """A copy of a function, inside copies of its decorators."""
    names, closure = function.__globals__, function.__closure__
    if inner := getattr(function, "__wrapped__", None):
        closure = tuple(CellType(_with_fused_turn(inner)) if cell.cell_contents is inner else cell for cell in closure)
    else:
        # torch.compile would look for the globals in the module of that `__name__`.
        names = {name: value for name, value in names.items() if name != "__name__"} | {_ROTARY: _turn}
    copy = FunctionType(function.__code__.replace(), names, function.__name__, function.__defaults__, closure)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _norms_obstacle(attention: Any) -> str | None:
    q_norm, k_norm = attention.q_norm, attention.k_norm
    if reason := reasons(q_norm=norms.merge_obstacle(q_norm), k_norm=norms.merge_obstacle(k_norm)):
        return reason
    eps = getattr(q_norm, "variance_epsilon", None)
    return None if eps is not None and eps == getattr(k_norm, "variance_epsilon", None) else "its two norms differ"


def _make_attention(cls: Any) -> Forward:
    fused = _with_fused_turn(cls.forward)
    has_norms = "q_norm" in inspect.unwrap(cls.forward).__code__.co_names

    def forward(attention: Any, *args: Any, **kwargs: Any) -> Any:
        angles = kwargs.get("position_embeddings")
        if not isinstance(angles, Angles) or not can_run(angles.cos) or angles.cos.requires_grad:
            return cls.forward(attention, *args, **kwargs)
        if has_norms and _norms_obstacle(attention) is None:
            q_norm, k_norm = (functools.partial(_BeforeNorm, norm) for norm in (attention.q_norm, attention.k_norm))
            attention = StandIn(attention, q_norm=q_norm, k_norm=k_norm)
        return fused(attention, *args, **kwargs)

    return forward


def _describe_attention(attention: Any) -> Description:
    if not hasattr(attention, "q_norm"):
        return "rope", None
    left = _norms_obstacle(attention)
    return "rope" if left else "rope, with q_norm and k_norm", left


def _calls_known_turn(forward: FunctionType) -> bool:
    """Hub kernels wrap the function, and keep its meaning."""
    home = getattr(forward.__globals__.get(_ROTARY), "__module__", "").partition(".")[0]
    return uses(_ROTARY)(forward) and home in ("transformers", "kernels")


def _make_rotary(cls: Any) -> Forward:
    return lambda rotary, *args, **kwargs: Angles(*cls.forward(rotary, *args, **kwargs))


def _describe_rotary(rotary: Any) -> Description:
    return None, "it has a hook, and angles that a hook returns do not go to rope" if rotary._forward_hooks else None


def _project(layer: Any, input: Tensor) -> Any:  # the names are torch.nn.Linear's
    if can_run(input) and has_plain_parameters(layer):
        return functional.linear(input, layer.weight, layer.bias)
    return type(layer).forward(layer, input)


def _describe_projection(layer: Any) -> Description:
    return ("linear", None) if has_plain_parameters(layer) else (None, "it has a quantised weight")


ATTENTION = Fusion(_make_attention, _describe_attention, _calls_known_turn)
PROJECTION = Fusion(lambda cls: _project, _describe_projection)
FUSIONS = dict.fromkeys(classes("Attention", *LLAMA_LIKE, "gemma2"), ATTENTION) | dict.fromkeys(
    classes("RotaryEmbedding", *LLAMA_LIKE, "gemma2"), Fusion(_make_rotary, _describe_rotary)
)

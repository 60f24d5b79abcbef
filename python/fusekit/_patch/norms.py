"""The norms, alone or with the sum before them."""

from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from .. import functional
from .._inspect import PATCHED, class_name, has_plain_parameters, obstacle
from ..nn import LayerNorm, RMSNorm, default_rms_eps
from .common import LLAMA_LIKE, Description, Forward, Fusion, StandIn, can_run, classes

_LAYER_NORM = "torch.nn.modules.normalization.LayerNorm"
_RMS_NORM = "torch.nn.modules.normalization.RMSNorm"
_NORMS = (_LAYER_NORM, _RMS_NORM, *classes("RMSNorm", *LLAMA_LIKE, "gemma2"))


class RmsOptions(NamedTuple):
    eps: float
    weight_offset: float


def rms_options(norm: Any, x: Tensor) -> RmsOptions:
    if isinstance(norm, torch.nn.RMSNorm):
        return RmsOptions(default_rms_eps(x) if norm.eps is None else norm.eps, 0.0)
    is_gemma = type(norm).__name__.endswith("Gemma2RMSNorm")
    return RmsOptions(norm.eps, 1.0) if is_gemma else RmsOptions(norm.variance_epsilon, 0.0)


def merge_obstacle(norm: Any) -> str | None:
    """Why the norm cannot become a part of another op, or None."""
    if reason := obstacle(norm, class_name(norm) in _NORMS):
        return reason
    return None if PATCHED in norm.__dict__ and norm.weight is not None and norm.weight.ndim == 1 else "is not fused"


def _keeps_dtype(norm: Any, x: Tensor) -> bool:
    """Whether the class's result has `x`'s dtype, as the op's has. With mixed dtypes, each class has its own rule."""
    if isinstance(norm, torch.nn.LayerNorm) and x.is_cuda and torch.is_autocast_enabled("cuda"):
        return x.dtype == torch.float32
    return norm.weight is None or norm.weight.dtype == x.dtype


def add_and_norm(norm: Any, x: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
    """`norm(residual + x)`, which goes to a product, and that sum."""
    if can_run(x) and merge_obstacle(norm) is None and norm.weight.dtype == residual.dtype:
        under_autocast = residual.dtype == torch.float32 and torch.is_autocast_enabled(x.device.type)
        if x.dtype == residual.dtype or under_autocast:
            if isinstance(norm, torch.nn.LayerNorm):
                return functional.add_layer_norm(x, residual, norm.weight, norm.bias, norm.eps)
            eps, offset = rms_options(norm, x)
            return functional.add_rms_norm(x, residual, norm.weight, eps, weight_offset=offset)
    total = residual + x
    return norm(total), total


def _make_forward(cls: Any) -> Forward:
    def forward(norm: Any, *args: Tensor, **kwargs: Tensor) -> Any:
        (x,) = (*args, *kwargs.values())
        if not (can_run(x) and has_plain_parameters(norm) and _keeps_dtype(norm, x)):
            return cls.forward(norm, x)
        if cls is torch.nn.LayerNorm:
            return LayerNorm.forward(norm, x)
        if cls is torch.nn.RMSNorm:
            return RMSNorm.forward(cast(RMSNorm, StandIn(norm, weight_offset=0.0)), x)
        eps, offset = rms_options(norm, x)
        return functional.rms_norm(x, norm.weight, eps, weight_offset=offset)

    return forward


def _describe(norm: Any) -> Description:
    if not has_plain_parameters(norm):
        return None, "it has a quantised weight"
    return "layer_norm" if isinstance(norm, torch.nn.LayerNorm) else "rms_norm", None


FUSIONS = dict.fromkeys(_NORMS, Fusion(_make_forward, _describe))

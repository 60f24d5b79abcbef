"""Modules on the fused ops.

Each has the parameters of its counterpart in `torch.nn` and draws the same initial values from the same seed, so each
loads the other's state dict.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from . import functional
from ._inspect import linear_obstacle
from ._rwkv7_time_mix import Rwkv7State, Rwkv7TimeMix
from .functional import Activation, Reduction

__all__ = ["MLP", "LayerNorm", "Linear", "LinearCrossEntropy", "RMSNorm", "Rwkv7State", "Rwkv7TimeMix"]

_Device = torch.device | str | int | None


class _Projection(torch.nn.Module):
    """The parameters of a `torch.nn.Linear`. It is no subclass of that, because libraries for adapters and for
    quantisation would take it for a bare product, and drop what it fuses."""

    bias: torch.nn.Parameter | None

    def __init__(self, in_features: int, out_features: int, bias: bool, device: _Device, dtype: torch.dtype | None):
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.weight = torch.nn.Parameter(torch.empty(out_features, in_features, device=device, dtype=dtype))
        self.register_parameter("bias", torch.nn.Parameter(self.weight.new_empty(out_features)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        torch.nn.init.kaiming_uniform_(self.weight, a=math.sqrt(5))
        if self.bias is not None:
            bound = 1 / math.sqrt(self.in_features) if self.in_features > 0 else 0
            torch.nn.init.uniform_(self.bias, -bound, bound)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"


class Linear(_Projection):
    """`torch.nn.Linear`, then an activation, then the sum with a `residual` if the call gives one."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: _Device = None,
        dtype: torch.dtype | None = None,
        *,
        activation: Activation = "none",
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype)
        self.activation: Activation = activation

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return functional.linear(x, self.weight, self.bias, self.activation, residual=residual)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, activation={self.activation}"


class LinearCrossEntropy(_Projection):
    """An output layer, with the parameters of a `torch.nn.Linear`, and its loss. See `linear_cross_entropy`."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: _Device = None,
        dtype: torch.dtype | None = None,
        *,
        reduction: Reduction = "mean",
        ignore_index: int = -100,
        label_smoothing: float = 0.0,
        logit_scale: float = 1.0,
        softcap: float | None = None,
        z_loss: float = 0.0,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype)
        self.reduction: Reduction = reduction
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing
        self.logit_scale, self.softcap, self.z_loss = logit_scale, softcap, z_loss

    def forward(self, x: Tensor, target: Tensor) -> Tensor:
        return functional.linear_cross_entropy(
            x,
            self.weight,
            target,
            bias=self.bias,
            reduction=self.reduction,
            ignore_index=self.ignore_index,
            label_smoothing=self.label_smoothing,
            logit_scale=self.logit_scale,
            softcap=self.softcap,
            z_loss=self.z_loss,
        )


class MLP(torch.nn.Module):
    """`mlp`, with its parameters in the `torch.nn.Linear`s `gate_proj`, `up_proj` and `down_proj`, as in Llama.

    If one of those gets an adapter or a hook, all three are called, and only the activation is fused.
    """

    def __init__(
        self,
        width: int,
        hidden: int,
        activation: Activation,
        *,
        gated: bool = False,
        bias: bool = False,
        recompute: bool = False,
        device: _Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.activation: Activation = activation
        self.recompute = recompute
        self.gate_proj = torch.nn.Linear(width, hidden, bias, device, dtype) if gated else None
        self.up_proj = torch.nn.Linear(width, hidden, bias, device, dtype)
        self.down_proj = torch.nn.Linear(hidden, width, bias, device, dtype)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        gate, up, down = self.gate_proj, self.up_proj, self.down_proj
        if not (linear_obstacle(up) or linear_obstacle(down) or (gate is not None and linear_obstacle(gate))):
            return functional.mlp(
                x,
                up.weight,
                down.weight,
                self.activation,
                gate_weight=None if gate is None else gate.weight,
                up_bias=up.bias,
                gate_bias=None if gate is None else gate.bias,
                down_bias=down.bias,
                residual=residual,
                recompute=self.recompute,
            )
        z = up(x) if gate is None else gate(x)
        y: Tensor = down(functional.gated_activation(z, torch.ones_like(z) if gate is None else up(x), self.activation))
        return y if residual is None else y + residual

    def extra_repr(self) -> str:
        return f"activation={self.activation}, recompute={self.recompute}"


def _merged(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """`tensor` with the normalised dimensions merged into one."""
    if tuple(tensor.shape[-len(shape) :]) != tuple(shape):
        raise RuntimeError(f"the input's shape must end in {list(shape)}, got {list(tensor.shape)}")
    return tensor.flatten(-len(shape))


def _flat(parameter: Tensor | None) -> Tensor | None:
    return None if parameter is None else parameter.flatten()


def _restored(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    return tensor if len(shape) == 1 else torch.unflatten(tensor, -1, shape)


def default_rms_eps(x: Tensor) -> float:
    """What `eps=None` means to `torch.nn.RMSNorm`: the precision of its arithmetic."""
    return torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps


class RMSNorm(torch.nn.RMSNorm):
    """`torch.nn.RMSNorm`. A call with a `residual` returns the norm of `x + residual`, and that sum.

    `weight_offset` is added to the weight, which starts at `1 - weight_offset`.
    """

    def __init__(
        self,
        normalized_shape: int | list[int] | torch.Size,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: _Device = None,
        dtype: torch.dtype | None = None,
        *,
        weight_offset: float = 0.0,
    ) -> None:
        self.weight_offset = weight_offset
        super().__init__(normalized_shape, eps, elementwise_affine, device, dtype)

    def reset_parameters(self) -> None:
        if self.elementwise_affine:
            torch.nn.init.constant_(self.weight, 1 - self.weight_offset)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor | tuple[Tensor, Tensor]:  # type: ignore[override]
        shape, weight, offset = self.normalized_shape, _flat(self.weight), self.weight_offset
        eps = default_rms_eps(x) if self.eps is None else self.eps
        if residual is None:
            return _restored(functional.rms_norm(_merged(x, shape), weight, eps, weight_offset=offset), shape)
        y, total = functional.add_rms_norm(
            _merged(x, shape), _merged(residual, shape), weight, eps, weight_offset=offset
        )
        return _restored(y, shape), _restored(total, shape)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, weight_offset={self.weight_offset}"


class LayerNorm(torch.nn.LayerNorm):
    """`torch.nn.LayerNorm`. A call with a `residual` returns the norm of `x + residual`, and that sum."""

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor | tuple[Tensor, Tensor]:  # type: ignore[override]
        shape, weight, bias = self.normalized_shape, _flat(self.weight), _flat(self.bias)
        if residual is None:
            return _restored(functional.layer_norm(_merged(x, shape), weight, bias, self.eps), shape)
        y, total = functional.add_layer_norm(_merged(x, shape), _merged(residual, shape), weight, bias, self.eps)
        return _restored(y, shape), _restored(total, shape)

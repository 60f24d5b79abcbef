"""The feed-forward blocks: gated, as in Llama, and GPT-2's."""

from typing import Any

import torch
from torch import Tensor, nn

from .. import functional
from .._inspect import PATCHED, class_name, linear_obstacle, obstacle
from ..functional import Activation
from .common import LLAMA_LIKE, Description, Fusion, can_run, classes, reasons, uses_only

_GATED = classes("MLP", *LLAMA_LIKE, "gemma2")
_GPT2 = classes("MLP", "gpt2")

_ACTIVATIONS: dict[str, Activation] = {
    "torch.nn.modules.activation.ReLU": "relu",
    "torch.nn.modules.activation.SiLU": "silu",
    "transformers.activations.AccurateGELUActivation": "gelu_tanh",
    "transformers.activations.FastGELUActivation": "gelu_tanh",
    "transformers.activations.GELUActivation": "gelu",
    "transformers.activations.GELUTanh": "gelu_tanh",
    "transformers.activations.LinearActivation": "none",
    "transformers.activations.NewGELUActivation": "gelu_tanh",
    "transformers.activations.ReLUSquaredActivation": "squared_relu",
    "transformers.activations.SiLUActivation": "silu",
}


def _activation(module: nn.Module) -> Activation | None:
    if type(module) is nn.GELU:
        return "gelu_tanh" if module.approximate == "tanh" else "gelu"
    if type(module) is nn.LeakyReLU and module.negative_slope == 0.01:
        return "leaky_relu"
    return _ACTIVATIONS.get(class_name(module))


def _activation_obstacle(module: nn.Module) -> str | None:
    return obstacle(module, _activation(module) is not None)


def _fusable_activation(module: nn.Module, x: Tensor) -> Activation | None:
    return _activation(module) if can_run(x) and _activation_obstacle(module) is None else None


def _conv1d_obstacle(module: nn.Module) -> str | None:
    return obstacle(module, class_name(module) == "transformers.pytorch_utils.Conv1D")


def _plus(residual: Tensor | None, y: Tensor) -> Tensor:
    return y if residual is None else residual + y


def _gated(mlp: Any, x: Tensor, residual: Tensor | None = None) -> Tensor:
    gate, up, down = mlp.gate_proj, mlp.up_proj, mlp.down_proj
    activation = _fusable_activation(mlp.act_fn, x)
    if activation is None:
        return _plus(residual, type(mlp).forward(mlp, x))
    if linear_obstacle(gate) or linear_obstacle(up) or linear_obstacle(down):
        z, factor = gate(x), up(x)
        h = functional.gated_activation(z, factor, activation) if z.dtype == factor.dtype else mlp.act_fn(z) * factor
        return _plus(residual, down(h))
    return functional.mlp(
        x,
        up.weight,
        down.weight,
        activation,
        gate_weight=gate.weight,
        up_bias=up.bias,
        gate_bias=gate.bias,
        down_bias=down.bias,
        residual=residual,
    )


def _describe_gated(mlp: Any) -> Description:
    if reason := reasons(act_fn=_activation_obstacle(mlp.act_fn)):
        return None, reason
    left = reasons(**{name: linear_obstacle(getattr(mlp, name)) for name in ("gate_proj", "up_proj", "down_proj")})
    return "gated_activation" if left else "mlp", left


def _gpt2(mlp: Any, hidden_states: Tensor, residual: Tensor | None = None) -> Tensor:
    x, up, down, dropout = hidden_states, mlp.c_fc, mlp.c_proj, mlp.dropout
    activation = _fusable_activation(mlp.act, x)
    if activation is None or _conv1d_obstacle(up):
        return _plus(residual, type(mlp).forward(mlp, x))
    if _conv1d_obstacle(down):
        return _plus(residual, dropout(down(functional.linear(x, up.weight.t(), up.bias, activation))))
    drops = obstacle(dropout, type(dropout) is nn.Dropout) or (dropout.training and dropout.p > 0)
    fused = None if drops else residual
    y = functional.mlp(
        x, up.weight.t(), down.weight.t(), activation, up_bias=up.bias, down_bias=down.bias, residual=fused
    )
    return _plus(residual, dropout(y)) if drops else y


def _describe_gpt2(mlp: Any) -> Description:
    if reason := reasons(c_fc=_conv1d_obstacle(mlp.c_fc), act=_activation_obstacle(mlp.act)):
        return None, reason
    left = reasons(c_proj=_conv1d_obstacle(mlp.c_proj))
    return "linear" if left else "mlp", left


def merge_obstacle(mlp: nn.Module) -> str | None:
    """Why the block cannot take a residual, or None."""
    known = class_name(mlp) in _GATED or class_name(mlp) in _GPT2
    return obstacle(mlp, known) or (None if PATCHED in mlp.__dict__ else "is not fused")


def mlp_and_add(mlp: nn.Module, x: Tensor, residual: Tensor) -> Tensor:
    """`residual + mlp(x)`."""
    if merge_obstacle(mlp) or residual.dtype not in (x.dtype, torch.float32):
        return _plus(residual, mlp(x))
    return _gpt2(mlp, x, residual) if class_name(mlp) in _GPT2 else _gated(mlp, x, residual)


FUSIONS = dict.fromkeys(
    _GATED, Fusion(lambda cls: _gated, _describe_gated, uses_only("gate_proj", "up_proj", "down_proj", "act_fn"))
) | dict.fromkeys(_GPT2, Fusion(lambda cls: _gpt2, _describe_gpt2, uses_only("c_fc", "act", "c_proj", "dropout")))

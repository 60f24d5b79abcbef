"""The axes along which each op's work may be split between ranks.

A rule takes the op's arguments by name, and labels the dimensions of its tensors as an einsum would. A dimension with
the label None must be whole, as must every tensor that the rule leaves out. An output that lacks a label is the sum
over that label's shards.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

Labels = tuple[Hashable, ...]


class Axes(NamedTuple):
    inputs: dict[str, Labels]
    outputs: list[tuple[Labels, Sequence[int]]]  # each with its global shape


def _rows(x: Tensor, last: Hashable = None) -> Labels:
    return (*range(x.ndim - 1), last)


def _broadcast(tensor: Tensor | None, labels: Labels, shape: Sequence[int]) -> Labels:
    """The labels of a tensor that broadcasts to one with these labels and this shape."""
    dims = range(-min(tensor.ndim, len(shape)), 0) if tensor is not None else ()
    return tuple(labels[dim] if tensor is not None and tensor.shape[dim] == shape[dim] else None for dim in dims)


def _norm(x: Tensor, **_: Any) -> Axes:
    return Axes(dict.fromkeys(("x", "residual", "out"), _rows(x)), [(_rows(x), x.shape)] * 2)


def _gated_activation(gate: Tensor, **_: Any) -> Axes:
    labels = _rows(gate, "width")
    return Axes({"gate": labels, "up": labels}, [(labels, gate.shape)])


def _k_update(k: Tensor, ka: Tensor, **_: Any) -> Axes:
    labels = _rows(k, "width")
    return Axes({"k": labels, "a": labels, "ka": (None,) * (ka.ndim - 1) + ("width",)}, [(labels, k.shape)])


def _cumsum(x: Tensor, dim: int, **_: Any) -> Axes:
    labels = tuple(None if dim in (axis, axis - x.ndim) else axis for axis in range(x.ndim))
    return Axes({"x": labels}, [(labels, x.shape)])


def _rope(q: Tensor, k: Tensor, cos: Tensor, **_: Any) -> Axes:
    heads = ("batch", "time", "head", None)
    angles = _broadcast(cos, ("batch", "time", None), (*q.shape[:2], 0))
    return Axes({"q": heads, "k": heads, "cos": angles, "sin": angles}, [(heads, q.shape), (heads, k.shape)])


def _token_mix(x: Tensor, mixes: list[Tensor], cu_seqlens: Tensor | None, **_: Any) -> Axes:
    batch = "batch" if cu_seqlens is None else None
    return Axes({"x": (batch, None, None), "previous": (batch, None)}, [((batch, None, None), x.shape)] * len(mixes))


def _rwkv7(r: Tensor, cu_seqlens: Tensor | None, **arguments: Any) -> Axes:
    batch, sequences = ("batch", r.shape[0]) if cu_seqlens is None else (None, cu_seqlens.shape[0] - 1)
    parameters = [name for name in ("k_k", "k_a", "r_k", "norm_weight", "norm_bias") if name in arguments]
    # The shards of a flat parameter need not end where heads do.
    head = "head" if all(arguments[name].ndim == 2 for name in parameters) else None
    tokens, state = (batch, None, head, None), (batch, head, None, None)
    inputs: dict[str, Labels] = dict.fromkeys("rwkvabg", tokens)
    inputs |= dict.fromkeys(parameters, (head, None)) | {"state": state}
    return Axes(inputs, [(tokens, r.shape), (state, (sequences, *r.shape[2:], r.shape[-1]))])


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str, residual: Tensor | None) -> Axes:
    k = "k" if bias is None and residual is None and activation == "none" else None
    y = _rows(x, "n")
    inputs = {"x": _rows(x, k), "weight": ("n", k), "bias": ("n",), "residual": y}
    return Axes(inputs, [(y, (*x.shape[:-1], weight.shape[0]))])


def _matmul(a: Tensor, b: Tensor, addend: Tensor | None, activation: str) -> Axes:
    k = "k" if addend is None and activation == "none" else None
    y, shape = ("m", "n"), (a.shape[0], b.shape[-1])
    return Axes({"a": ("m", k), "b": (k, "n"), "addend": _broadcast(addend, y, shape)}, [(y, shape)])


def _mlp(x: Tensor, down_weight: Tensor, down_bias: Tensor | None, residual: Tensor | None, **_: Any) -> Axes:
    hidden = "hidden" if down_bias is None and residual is None else None
    inputs: dict[str, Labels] = {"x": _rows(x), "residual": _rows(x), "down_weight": (None, hidden)}
    inputs |= {"up_weight": (hidden, None), "gate_weight": (hidden, None), "up_bias": (hidden,), "gate_bias": (hidden,)}
    return Axes(inputs, [(_rows(x), (*x.shape[:-1], down_weight.shape[0]))])


def _linear_cross_entropy(x: Tensor, target: Tensor, reduction: str, **_: Any) -> Axes:
    tokens = _rows(x)[:-1]
    return Axes({"x": _rows(x), "target": tokens}, [(tokens, target.shape) if reduction == "none" else ((), ())])


RULES: dict[str, Callable[..., Axes]] = {
    "rms_norm": _norm,
    "rms_norm_out": _norm,
    "add_rms_norm": _norm,
    "add_rms_norm_": _norm,
    "layer_norm": _norm,
    "add_layer_norm": _norm,
    "gated_activation": _gated_activation,
    "k_update": _k_update,
    "cumsum": _cumsum,
    "rope": _rope,
    "token_mix": _token_mix,
    "wkv7": _rwkv7,
    "rwkv7_mix": _rwkv7,
    "linear": _linear,
    "matmul": _matmul,
    "mlp": _mlp,
    "linear_cross_entropy": _linear_cross_entropy,
}

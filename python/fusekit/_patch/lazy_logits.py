"""Logits that are computed when something first reads their values.

They are a tensor, and not a property of the model's output, because Accelerate, DDP and FSDP all walk that output and
cast, copy or hook what they find.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten


def soft_capped(logits: Tensor, softcap: float | None) -> Tensor:
    return logits if softcap is None else torch.tanh(logits / softcap) * softcap


def _logits(hidden: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, softcap: float | None) -> Tensor:
    with torch.autocast(hidden.device.type, enabled=False):
        product = torch.nn.functional.linear(
            hidden.to(dtype), weight.to(dtype), bias if bias is None else bias.to(dtype)
        )
        return soft_capped(product, softcap)


def _version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


class _Operands:
    """The hidden states and the layer's parameters, as they were in the forward."""

    def __init__(self, hidden: Tensor, layer: Any, dtype: torch.dtype, softcap: float | None) -> None:
        self.hidden, self.dtype, self.softcap = hidden.detach(), dtype, softcap
        self.hold([None if tensor is None else tensor.detach() for tensor in (layer.weight, layer.bias)])

    def hold(self, parameters: list[Any]) -> None:
        self.parameters = parameters
        self.versions = self.current_versions()

    def current_versions(self) -> list[int]:
        return [_version(tensor) for tensor in (self.hidden, *self.parameters) if tensor is not None]

    def compute(self) -> Tensor:
        if self.current_versions() != self.versions:
            raise RuntimeError(
                "a model patched by fusekit computes its logits when they are first read, but the output layer or its "
                "input has been overwritten since the forward; read them sooner"
            )
        return _logits(self.hidden, self.parameters[0], self.parameters[1], self.dtype, self.softcap)


# For each output layer, the operands that still share its parameters' memory.
_sharing: weakref.WeakKeyDictionary[Any, weakref.WeakSet[_Operands]] = weakref.WeakKeyDictionary()


def _stop_sharing(layer: Any) -> None:
    """Gives one copy of the parameters to all of the layer's logits that are alive and unread."""
    copies = None
    for operands in _sharing.pop(layer, ()):
        if operands.current_versions() == operands.versions:
            copies = copies or [None if tensor is None else tensor.clone() for tensor in operands.parameters]
            operands.hold(copies)


def _is_trained(layer: Any) -> bool:
    return any(parameter.requires_grad for parameter in layer.parameters())


@functools.cache
def _keep_readable_after_steps() -> None:
    """A fused optimiser changes a parameter and not its version, so `compute` could not even notice."""

    def before_step(*_: object) -> None:
        if not torch.compiler.is_compiling():
            for layer in [layer for layer in _sharing if _is_trained(layer)]:
                _stop_sharing(layer)

    register_optimizer_step_pre_hook(before_step)


def keep_readable_after_backward(loss: Tensor, layer: Any) -> None:
    """For updates by hand, which follow the backward. By its end, the activations have made room for a copy."""
    if loss.requires_grad and _is_trained(layer):
        engine = torch.autograd.Variable._execution_engine
        loss.register_hook(lambda _: engine.queue_callback(lambda: _stop_sharing(layer)))  # type: ignore[no-untyped-call]


class _Cell:
    """Values that are computed once. All aliases of a lazy tensor share its cell."""

    def __init__(self, compute: Callable[[], Tensor]) -> None:
        self.content: Tensor | Callable[[], Tensor] = compute

    def read(self) -> Tensor:
        if not isinstance(self.content, Tensor):
            with torch.inference_mode(False), torch.no_grad():
                self.content = self.content()
        return self.content


class LazyLogits(Tensor):
    cell: _Cell

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __new__(cls, cell: _Cell, shape: torch.Size, dtype: torch.dtype, device: torch.device) -> "LazyLogits":
        self = Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device=device)
        self.cell = cell
        return self

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        kwargs = kwargs or {}
        if op in (aten.detach.default, aten.alias.default):
            return cls(args[0].cell, args[0].shape, args[0].dtype, args[0].device)
        if op in (aten.clone.default, aten._to_copy.default):
            self, dtype = args[0], kwargs.get("dtype") or args[0].dtype
            compute = self.cell.content
            if not isinstance(compute, Tensor) and kwargs.get("device") in (None, self.device):
                return cls(_Cell(lambda: compute().to(dtype)), self.shape, dtype, self.device)
        if torch.Tag.inplace_view in op.tags and isinstance(args[0], cls):
            raise RuntimeError(f"{op} cannot change the shape of a patched model's logits in place")
        args, kwargs = tree_map_only(cls, lambda lazy: lazy.cell.read(), (args, kwargs))
        return op(*args, **kwargs)


def _from_values(name: str) -> Callable[..., Any]:
    def method(self: LazyLogits, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.cell.read().detach().requires_grad_(self.requires_grad), name)(*args, **kwargs)

    return method


# These methods read a tensor's memory without the dispatcher.
for _name in (
    "numpy",
    "tolist",
    "data_ptr",
    "untyped_storage",
    "__dlpack__",
    "__deepcopy__",
    "__reduce_ex__",
    "__repr__",
):
    setattr(LazyLogits, _name, _from_values(_name))


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, operands: _Operands, hidden: Tensor, weight: Tensor, bias: Tensor | None) -> LazyLogits:
        context.save_for_backward(hidden, weight, bias)
        context.set_materialize_grads(False)
        context.logits = functools.partial(_logits, dtype=operands.dtype, softcap=None)
        context.softcap = operands.softcap
        shape = torch.Size((*hidden.shape[:-1], weight.shape[0]))
        return LazyLogits(_Cell(operands.compute), shape, operands.dtype, hidden.device)

    @staticmethod
    def backward(context: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return None, None, None, None
        hidden, weight, bias = context.saved_tensors
        if context.softcap is not None:
            grad = grad * (1 - torch.tanh(context.logits(hidden, weight, bias) / context.softcap).square())
        _, wants_hidden, wants_weight, wants_bias = context.needs_input_grad
        rows = grad.flatten(0, -2)
        return (
            None,
            grad @ weight.to(grad.dtype) if wants_hidden else None,
            rows.T @ hidden.flatten(0, -2).to(grad.dtype) if wants_weight else None,
            rows.sum(0) if wants_bias else None,
        )


def lazy_logits(hidden: Tensor, layer: Any, softcap: float | None) -> Tensor:
    """`soft_capped(layer(hidden))`, for a plain `torch.nn.Linear`."""
    autocasts = torch.is_autocast_enabled(hidden.device.type) and hidden.dtype != torch.float64
    operands = _Operands(
        hidden, layer, torch.get_autocast_dtype(hidden.device.type) if autocasts else hidden.dtype, softcap
    )
    _sharing.setdefault(layer, weakref.WeakSet()).add(operands)
    _keep_readable_after_steps()
    if getattr(layer, "_is_fsdp_managed_module", False):
        _stop_sharing(layer)  # FSDP frees the parameters between their uses
    logits: Tensor = _Project.apply(operands, hidden, layer.weight, layer.bias)  # type: ignore[no-untyped-call]
    return logits

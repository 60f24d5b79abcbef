"""The internal ops that hold matrix products, for FlopCounterMode and selective checkpointing.

Like PyTorch, this counts 2MNK for a product and nothing for the rest. A formula gets shapes in place of tensors.
"""

from typing import Any

from torch import Size
from torch.utils.flop_counter import register_flop_formula

from ._library import ops

PRODUCT_OPS = frozenset(
    getattr(ops, name).default for name in ("_gemm", "_gemm_and_preactivation", "_mlp_hidden", "_linear_cross_entropy")
)
"""The ops that a selective checkpointing policy must save, so that none of fusekit's products is recomputed."""


def _gemm(a: Size, b: Size, *_: Any, **__: Any) -> int:
    return 2 * a[0] * a[1] * b[1]


def _gemm_backward(dz: Size, a: Size | None, b: Size | None, *_: Any, **__: Any) -> int:
    return 2 * dz[0] * dz[1] * ((a[1] if a else 0) + (b[0] if b else 0))


def _mlp_hidden(x: Size, z_weight: Size, up_weight: Size | None, *_: Any, **__: Any) -> int:
    return 2 * x[0] * x[1] * z_weight[0] * (2 if up_weight else 1)


def _mlp_hidden_backward(
    dy: Size, down_weight: Size, z: Size, up: Size | None, activation: str, wanted: list[bool], *_: Any, **__: Any
) -> int:
    return _gemm(dy, down_weight) if wanted[0] else 0


def _mlp_gated_gradient(dz: Size, dup: Size, operand: Size, *_: Any, **__: Any) -> int:
    return 2 * _gemm(dz, operand)


def _loss(x: Size, weight: Size, *rest: Any, out_shape: tuple[Size, ...]) -> int:
    """The forward has every product but the last chunk's wgrad."""
    wants_x, wants_weight, _ = rest[-1]
    last_x = out_shape[6]
    rows: int = x[0] * (1 + wants_x) + (x[0] - last_x[0] if wants_weight else 0)
    return 2 * rows * weight[0] * weight[1]


def _loss_backward(*arguments: Any, **__: Any) -> int:
    last_dlogits, last_x = arguments[5:7]
    return _gemm(last_dlogits, last_x) if last_x else 0


def register() -> None:
    register_flop_formula([ops._gemm, ops._gemm_and_preactivation])(_gemm)
    register_flop_formula([ops._gemm_backward, ops._gemm_and_bias_backward])(_gemm_backward)
    register_flop_formula(ops._mlp_hidden)(_mlp_hidden)
    register_flop_formula(ops._mlp_hidden_backward)(_mlp_hidden_backward)
    register_flop_formula([ops._mlp_gated_dgrad, ops._mlp_gated_wgrad])(_mlp_gated_gradient)
    register_flop_formula(ops._linear_cross_entropy)(_loss)
    register_flop_formula(ops._linear_cross_entropy_backward)(_loss_backward)

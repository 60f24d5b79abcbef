"""Peers of the ops that memory bounds: k_update, cumsum, the norms and rope."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fusekit.driver import Case

from .registry import compiled, fla, load, peer

# k_update and cumsum


def k_update(k: Tensor, a: Tensor, ka: Tensor) -> Tensor:
    return k.addcmul(k * (a - 1), ka)


def cumsum(x: Tensor, dim: int) -> Tensor:
    return x.float().cumsum(dim).to(x.dtype)


@functools.cache
def fla_scan_tuned_by_length() -> Any:
    """FLA tunes once for all lengths, so the shortest case would choose the kernel for the longest."""
    tuner = fla("ops.utils.cumsum.chunk_global_cumsum_vector_kernel").fn
    tuner.keys = [*tuner.keys, "T"]
    return fla("ops.utils.cumsum.chunk_global_cumsum")


def fla_scan(x: Tensor, reverse: bool) -> Any:
    """FLA sums along the second of four dimensions, so each head of `x` goes in as a batch entry."""
    b, h, t, d = x.shape
    scan = fla_scan_tuned_by_length()
    return scan(x.view(b * h, t, 1, d), reverse=reverse, output_dtype=x.dtype).view(x.shape)


class FlaCumsum(torch.autograd.Function):
    """FLA's scan has no backward, so this Function takes the gradient with FLA's reverse scan."""

    @staticmethod
    def forward(context: Any, x: Tensor, dim: int) -> Any:
        return fla_scan(x, reverse=False)

    @staticmethod
    def backward(context: Any, *grads: Tensor) -> Any:
        return fla_scan(grads[0], reverse=True), None


def fla_cumsum(x: Tensor, dim: int) -> Any:
    return FlaCumsum.apply(x, dim)  # type: ignore[no-untyped-call]


peer("k_update", "compile", compiled(k_update))
peer("k_update", "fla", lambda k, a, ka: fla("ops.rwkv7.fused_k_update.fused_k_rwkv7")(k, a, ka))
peer("cumsum", "compile", compiled(cumsum), backward=False)
peer("cumsum", "fla", fla_cumsum, lambda case: case.params["layout"] == "bhtd")


# The norms


def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return F.rms_norm(x, weight.shape, weight, eps)


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    total = x + residual
    return F.rms_norm(total, weight.shape, weight, eps), total


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor | None, eps: float) -> Tensor:
    return F.layer_norm(x, weight.shape, weight, bias, eps)


def liger_rms_norm(x: Tensor, weight: Tensor, eps: float) -> Any:
    return load("liger_kernel.ops.rms_norm.LigerRMSNormFunction").apply(x, weight, eps, 0.0, "gemma", False)


def liger_add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> Any:
    function = load("liger_kernel.ops.fused_add_rms_norm.LigerFusedAddRMSNormFunction")
    return function.apply(x, residual, weight, eps, 0.0, "gemma", False)


def liger_layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Any:
    return load("liger_kernel.ops.layer_norm.LigerLayerNormFunction").apply(x, weight, bias, eps)


def quack_add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> Any:
    return load("quack.rmsnorm.rmsnorm")(x, weight, residual=residual, eps=eps, prenorm=True)


def flashinfer_rms_norm(x: Tensor, weight: Tensor, eps: float) -> Any:
    return load("flashinfer.norm.rmsnorm")(x, weight, eps, enable_pdl=True)


def flashinfer_add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> None:
    load("flashinfer.norm.fused_add_rmsnorm")(x, residual, weight, eps, enable_pdl=True)


def sglang_rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    out = torch.empty_like(x)
    load("sglang.kernels.ops.layernorm.norm.rmsnorm")(x, weight, out, eps)
    return out


def sglang_add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> None:
    load("sglang.kernels.ops.layernorm.norm.fused_add_rmsnorm")(x, residual, weight, eps)


def in_place(case: Case) -> bool:
    return bool(case.params["in_place"])


def out_of_place(case: Case) -> bool:
    return not case.params["in_place"] and not case.params.get("fp32_residual")


def writes_16_bits(case: Case) -> bool:
    return in_place(case) and case.dtype != "fp32" and not case.params.get("fp32_residual")


def has_one_dtype(case: Case) -> bool:
    return not case.params["mixed_precision"]


peer("rms_norm", "compile", compiled(rms_norm), out_of_place)
peer("rms_norm", "liger", liger_rms_norm, out_of_place)
peer("rms_norm", "quack", lambda x, weight, eps: load("quack.rmsnorm.rmsnorm")(x, weight, eps=eps), out_of_place)
peer("rms_norm", "flashinfer", flashinfer_rms_norm, lambda case: case.dtype != "fp32", backward=False)
peer("rms_norm", "sglang", sglang_rms_norm, lambda case: case.dtype != "fp32", backward=False)
peer("add_rms_norm", "compile", compiled(add_rms_norm), out_of_place)
peer("add_rms_norm", "liger", liger_add_rms_norm, out_of_place)
peer("add_rms_norm", "quack", quack_add_rms_norm, out_of_place)
peer("add_rms_norm", "flashinfer", flashinfer_add_rms_norm, writes_16_bits, backward=False)
peer("add_rms_norm", "sglang", sglang_add_rms_norm, writes_16_bits, backward=False)
peer("layer_norm", "compile", compiled(layer_norm), has_one_dtype)
peer("layer_norm", "liger", liger_layer_norm, lambda case: has_one_dtype(case) and case.params["bias"])


# rope


def rope(
    q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, *, q_norm_weight: Tensor | None, k_norm_weight: Tensor | None
) -> tuple[Tensor, Tensor]:
    def turn(x: Tensor, weight: Tensor | None) -> Tensor:
        a, b = (x if weight is None else rms_norm(x, weight, 1e-6)).chunk(2, -1)
        c, s = cos[:, None].to(x.dtype), sin[:, None].to(x.dtype)
        return torch.cat([a * c - b * s, b * c + a * s], -1)

    return turn(q, q_norm_weight), turn(k, k_norm_weight)


peer("rope", "compile", compiled(rope), lambda case: case.params["rotary_dim"] in (0, case.params["dim"]))

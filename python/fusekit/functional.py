"""The ops as typed functions. Each calls the dispatcher op of its name, `torch.ops.fusekit.NAME`.

All take bf16, fp16 or fp32 on a GPU, and fp64 too on the CPU. They compute in fp32 and round once, give the same bits
on every run, and can be captured in a CUDA graph. A wrong argument raises a RuntimeError that names it.
"""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from ._library import ops

Activation = Literal["none", "relu", "leaky_relu", "gelu", "gelu_tanh", "squared_relu", "star_relu", "smelu", "silu"]
Reduction = Literal["mean", "sum", "none"]


def rms_norm(x: Tensor, weight: Tensor | None = None, eps: float = 1e-6, *, weight_offset: float = 0.0) -> Tensor:
    """`x * rsqrt(mean(x^2) + eps) * (weight + weight_offset)` over the last dimension.

    `weight` has `x`'s dtype or fp32. Without one the last factor is 1. `weight_offset=1` gives Gemma's form.
    """
    return ops.rms_norm.default(x, weight, eps, weight_offset=weight_offset)


def rms_norm_out(
    out: Tensor, x: Tensor, weight: Tensor | None = None, eps: float = 1e-6, *, weight_offset: float = 0.0
) -> None:
    """`rms_norm` into `out`, which may be `x`. Refuses tensors that need a gradient."""
    ops.rms_norm_out.default(out, x, weight, eps, weight_offset=weight_offset)


def add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor | None = None, eps: float = 1e-6, *, weight_offset: float = 0.0
) -> tuple[Tensor, Tensor]:
    """`(rms_norm(s), s)` with `s = x + residual`.

    `residual` has `x`'s dtype or fp32. `s` has `residual`'s dtype, and the norm has `x`'s.
    """
    return ops.add_rms_norm.default(x, residual, weight, eps, weight_offset=weight_offset)


def add_rms_norm_(
    x: Tensor, residual: Tensor, weight: Tensor | None = None, eps: float = 1e-6, *, weight_offset: float = 0.0
) -> None:
    """`add_rms_norm` in place: `x` gets the norm and `residual` the sum. Refuses tensors that need a gradient."""
    ops.add_rms_norm_.default(x, residual, weight, eps, weight_offset=weight_offset)


def layer_norm(x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5) -> Tensor:
    """`(x - mean(x)) * rsqrt(variance(x) + eps) * weight + bias` over the last dimension.

    `weight` and `bias` have `x`'s dtype or fp32.
    """
    return ops.layer_norm.default(x, weight, bias, eps)


def add_layer_norm(
    x: Tensor, residual: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> tuple[Tensor, Tensor]:
    """`(layer_norm(s), s)` with `s = x + residual`, under the rules of `add_rms_norm`."""
    return ops.add_layer_norm.default(x, residual, weight, bias, eps)


def rope(
    q: Tensor,
    k: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: bool = False,
    q_norm_weight: Tensor | None = None,
    k_norm_weight: Tensor | None = None,
    eps: float = 1e-6,
) -> tuple[Tensor, Tensor]:
    """Rotary position embedding of `q`, `[B, T, Hq, D]`, and `k`, `[B, T, Hk, D]`.

    `cos` and `sin` are `[T, R/2]`, `[1, T, R/2]` or `[B, T, R/2]`, and get no gradient. Pair `i` of a head is channels
    `(i, i + R/2)`, or with `interleaved` `(2i, 2i + 1)`, and channels from `R` on pass. A norm weight, `[D]`, first
    applies `rms_norm` to each head of its side.
    """
    return ops.rope.default(
        q, k, cos, sin, interleaved=interleaved, q_norm_weight=q_norm_weight, k_norm_weight=k_norm_weight, eps=eps
    )


def k_update(k: Tensor, a: Tensor, ka: Tensor) -> Tensor:
    """RWKV-7's key update, `k * (1 + (a - 1) * ka)`. `k` and `a` are `[..., D]`; `ka` is `[D]` or `[1, ..., 1, D]`."""
    return ops.k_update.default(k, a, ka)


def token_mix(
    x: Tensor, mixes: Sequence[Tensor], *, previous: Tensor | None = None, cu_seqlens: Tensor | None = None
) -> list[Tensor]:
    """`x + (shifted - x) * mix` for each of one to eight mixes. `x` is `[B, T, C]`, and a mix is `[C]` or `[1, 1, C]`.

    `shifted` is the token before. For a sequence's first token it is that sequence's row of `previous`, `[N, C]`, or 0.
    With `cu_seqlens`, B is 1 and T holds N packed sequences; otherwise N is B.
    """
    return ops.token_mix.default(x, list(mixes), previous=previous, cu_seqlens=cu_seqlens)


def wkv7(
    r: Tensor,
    w: Tensor,
    k: Tensor,
    v: Tensor,
    a: Tensor,
    b: Tensor,
    *,
    state: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """RWKV-7's recurrence of each head, on six tensors of `[B, T, H, D]`. Returns `y` and the last state.

        S_t = diag(exp(w_t)) S_(t-1) + b_t (a_t^T S_(t-1)) + k_t v_t^T        y_t = r_t^T S_t

    `w` is at most 0. `state` is fp32 `[N, H, D, D]`, key by value, and 0 if left out. N is as for `token_mix`.
    """
    return ops.wkv7.default(r, w, k, v, a, b, state=state, cu_seqlens=cu_seqlens)


def rwkv7_mix(
    r: Tensor,
    w: Tensor,
    k: Tensor,
    v: Tensor,
    a: Tensor,
    g: Tensor,
    k_k: Tensor,
    k_a: Tensor,
    r_k: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor,
    *,
    state: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    eps: float = 64e-5,
) -> tuple[Tensor, Tensor]:
    """All between a time-mixing block's projections and its output projection. Returns `out` and the last state.

        kk = k * k_k / max(norm(k * k_k), 1e-12)        k' = k_update(k, a, k_a)
        y, S = wkv7(r, w, k', v, -kk, kk * a)
        out = (layer_norm(y, norm_weight, norm_bias, eps) + sum(r * k' * r_k) * v) * g

    Norms and sums run over a head. Each of the five parameters is `[H, D]` or `[H * D]`.
    """
    return ops.rwkv7_mix.default(
        r, w, k, v, a, g, k_k, k_a, r_k, norm_weight, norm_bias, state=state, cu_seqlens=cu_seqlens, eps=eps
    )


def cumsum(
    x: Tensor,
    dim: int,
    *,
    reverse: bool = False,
    exclusive: bool = False,
    chunk_size: int | None = None,
    cu_seqlens: Tensor | None = None,
    scale: float | None = None,
    out_dtype: torch.dtype | None = None,
    algorithm: Literal["auto", "scan", "matmul"] = "auto",
) -> Tensor:
    """The running sum of `x` along `dim`, times `scale`.

    `reverse` sums from the far end, and `exclusive` leaves out each position's own value. The sum restarts at each
    offset in `cu_seqlens`, and every `chunk_size` positions from there. Positions that no sequence covers are 0.
    """
    return ops.cumsum.default(
        x,
        dim,
        reverse=reverse,
        exclusive=exclusive,
        chunk_size=chunk_size,
        cu_seqlens=cu_seqlens,
        scale=scale,
        out_dtype=out_dtype,
        algorithm=algorithm,
    )


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: Activation = "none",
    *,
    residual: Tensor | None = None,
) -> Tensor:
    """`activation(x @ weight.T + bias) + residual`, with `x` of `[..., K]` and `weight` of `[N, K]`.

    An fp32 `residual` beside a 16-bit `x` makes the result fp32.
    """
    return ops.linear.default(x, weight, bias, activation, residual=residual)


def matmul(a: Tensor, b: Tensor, addend: Tensor | None = None, activation: Activation = "none") -> Tensor:
    """`activation(a @ b + addend)`, with `a` of `[M, K]`, `b` of `[K, N]`, and an `addend` that broadcasts."""
    return ops.matmul.default(a, b, addend, activation)


def gated_activation(gate: Tensor, up: Tensor, activation: Activation = "silu") -> Tensor:
    """`activation(gate) * up`. The two have one shape, and may be the halves of one tensor."""
    return ops.gated_activation.default(gate, up, activation)


def mlp(
    x: Tensor,
    up_weight: Tensor,
    down_weight: Tensor,
    activation: Activation,
    *,
    gate_weight: Tensor | None = None,
    up_bias: Tensor | None = None,
    gate_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    residual: Tensor | None = None,
    recompute: bool = False,
) -> Tensor:
    """A feed-forward block, `linear(h, down_weight, down_bias) + residual`.

    `h` is `activation(linear(x, up_weight, up_bias))`, or with a gate
    `activation(linear(x, gate_weight, gate_bias)) * linear(x, up_weight, up_bias)`. The backward keeps `x` and the
    pre-activations, or with `recompute` only `x`.
    """
    return ops.mlp.default(
        x,
        up_weight,
        down_weight,
        activation,
        gate_weight=gate_weight,
        up_bias=up_bias,
        gate_bias=gate_bias,
        down_bias=down_bias,
        residual=residual,
        recompute=recompute,
    )


def linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    target: Tensor,
    *,
    bias: Tensor | None = None,
    reduction: Reduction = "mean",
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    logit_scale: float = 1.0,
    softcap: float | None = None,
    z_loss: float = 0.0,
) -> Tensor:
    """The cross entropy of `logit_scale * linear(x, weight, bias)`, whose logits never exist whole.

    `x` is `[..., D]`, `weight` is `[V, D]` and `target` is `[...]`. `softcap` bounds the logits by a tanh, and `z_loss`
    weighs the square of their log-sum-exp. The result is fp32, or fp64 for fp64. A forward whose inputs need gradients
    does most of the backward's work, so evaluate under `torch.no_grad()`.
    """
    return ops.linear_cross_entropy.default(
        x,
        weight,
        target,
        bias=bias,
        reduction=reduction,
        ignore_index=ignore_index,
        label_smoothing=label_smoothing,
        logit_scale=logit_scale,
        softcap=softcap,
        z_loss=z_loss,
    )

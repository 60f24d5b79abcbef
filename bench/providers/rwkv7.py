"""Peers of RWKV-7's time mixing."""

import math
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from fusekit.driver import Case

from .registry import compiled, fla, peer

LEAST_W = -math.exp(-0.5)  # of the workloads' data. With this promise, FLA takes its fastest kernels.


def token_mix(x: Tensor, mixes: list[Tensor]) -> list[Tensor]:
    delta = F.pad(x, (0, 0, 1, -1)) - x
    return [x + delta * mix for mix in mixes]


def fla_token_mix(x: Tensor, mixes: list[Tensor]) -> Any:
    delta = fla("modules.token_shift.token_shift")(x)
    return fla("ops.rwkv7.fused_addcmul.fused_addcmul_rwkv7")(x, delta, *mixes)


def fla_wkv7(r: Tensor, w: Tensor, k: Tensor, v: Tensor, a: Tensor, b: Tensor, *, state: Tensor | None) -> Any:
    fastest = {"safe_gate": True, "lower_bound": LEAST_W, "chunk_size": 64}
    return fla("ops.rwkv7.chunk_rwkv7")(r, w, k, v, a, b, initial_state=state, output_final_state=True, **fastest)


def fla_rwkv7_mix(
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
    state: Tensor | None,
    eps: float,
) -> tuple[Tensor, Tensor]:
    kk = fla("modules.norm.l2norm.l2norm")(k * k_k)
    k = fla("ops.rwkv7.fused_k_update.fused_k_rwkv7")(k.flatten(2), a.flatten(2), k_a.flatten()).view_as(r)
    y, last_state = fla_wkv7(r, w, k, v, -kk, kk * a, state=state)
    group_norm = fla("modules.norm.layernorm.group_norm")
    y = group_norm(y.flatten(2), norm_weight.flatten(), norm_bias.flatten(), eps=eps, num_groups=r.size(2))
    out = fla("ops.rwkv7.gate_output_correction.gate_output_correction")(y, r, k, r_k, v, g.flatten(2))
    return out.view_as(r), last_state


def has_16_bits(case: Case) -> bool:
    return case.dtype != "fp32" and not case.params["mixed_precision"]


def takes_chunks(case: Case) -> bool:
    return has_16_bits(case) and case.params["seq_len"] > 1


peer("token_mix", "compile", compiled(token_mix), lambda case: not case.params["mixed_precision"])
peer("token_mix", "fla", fla_token_mix, lambda case: has_16_bits(case) and case.params["mixes"] == 6)
peer("wkv7", "fla", fla_wkv7, takes_chunks)
peer("rwkv7_mix", "fla", fla_rwkv7_mix, takes_chunks)

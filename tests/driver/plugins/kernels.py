"""Providers in Python, right and wrong."""

import os

import torch

from fusekit.driver import provider

print("a plug-in may print")


def norm(x, weight, eps):
    return torch.rms_norm(x.float(), weight.shape, weight.float(), eps).to(x.dtype)


@provider("rms_norm")
def mine(x, w):
    return norm(x, w, 1e-6)


@provider("rms_norm", "rival", role="baseline", forward_only=True, when=lambda case: case.params["hidden"] == 8)
def with_options(x, weight, eps, *, weight_offset):
    return norm(x, weight.float() + weight_offset, eps)


@provider("add_rms_norm", forward_only=True, when=lambda case: case.params["in_place"])
def in_place(x, residual, weight, eps):
    total = x.float() + residual
    x.copy_(norm(total, weight, eps))
    residual.copy_(total)


@provider("cumsum")
def scan(x, dim, *, out_dtype):
    return x.float().cumsum(dim).to(out_dtype or x.dtype)


@torch.library.custom_op("kernels::rms_norm", mutates_args=())
def as_op(x: torch.Tensor, weight: torch.Tensor | None, eps: float) -> torch.Tensor:
    return norm(x, weight, eps)


def update(k, a, ka):
    return (k.float() * (1 + (a.float() - 1) * ka)).to(k.dtype)


@provider("k_update")
def bad_backward(k, a, ka):
    result = update(k, a, ka)
    if result.requires_grad:
        result.register_hook(lambda grad: [][0])
    return result


provider("k_update", "after_it")(update)
provider("k_update", "wrong")(lambda k, a, ka: k * a)
provider("k_update", "raises")(lambda k, a, ka: 1 / 0)
provider("k_update", "crashes", forward_only=True)(lambda k, a, ka: os.abort())

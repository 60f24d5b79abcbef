"""A plug-in that adds the peers which exist only in Python, as baselines. See docs/peers.md.

fusekit run configs/peers_rows.json --plugin bench/peers.py
"""

import functools
import importlib
import importlib.metadata
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fusekit.driver import Case, provider

PACKAGES = {
    "compile": "torch",
    "fla": "fla-core",
    "liger": "liger-kernel",
    "flashinfer": "flashinfer-python",
    "sglang": "sglang",
    "quack": "quack-kernels",
}
CHOSEN = os.environ.get("FUSEKIT_PEERS", ",".join(PACKAGES)).split(",")
if unknown := set(CHOSEN) - set(PACKAGES):
    raise ValueError(f"FUSEKIT_PEERS has {unknown.pop()!r}; the peers are {', '.join(PACKAGES)}")
WARMS_UP = "FUSEKIT_PEERS_WARM_UP" in os.environ  # warm_up.py takes its cases from a dry run, which has no GPU

# Importing SGLang would move these caches, which all processes must share.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fusekit/peers"
for variable in (
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "FLASHINFER_WORKSPACE_BASE",
    "QUACK_CACHE_DIR",
    "SGLANG_CACHE_DIR",
    "SGLANG_JIT_CACHE_DIR",
):
    os.environ[variable] = str(CACHE / variable.partition("_")[0].lower())

Function = Callable[..., Any]


@functools.cache
def release(name: str) -> str | None:
    if name not in CHOSEN:
        return None
    # FlashInfer falls back without a word, and its two sets of kernels differ in speed.
    lacks_dsl = name == "flashinfer" and importlib.util.find_spec("cutlass") is None
    try:
        return f"{PACKAGES[name]} {importlib.metadata.version(PACKAGES[name])}" + " without CuTe DSL" * lacks_dsl
    except importlib.metadata.PackageNotFoundError:
        print(f"{name} is left out, as {PACKAGES[name]} is not installed", file=sys.stderr)
        return None


@functools.cache
def load(path: str) -> Any:
    """The object at a dotted path. A peer takes seconds to import, so it is imported when it first runs."""
    module, _, member = path.rpartition(".")
    return getattr(importlib.import_module(module), member)


def peer(
    op: str, name: str, function: Function, when: Callable[[Case], bool] = lambda case: True, backward: bool = True
) -> None:
    def takes(case: Case) -> bool:
        return (name == "compile" or case.device.type == "cuda" or WARMS_UP) and when(case)

    if path := release(name):
        provider(op, name, role="baseline", forward_only=not backward, when=takes, path=path)(function)


def compiled(function: Function, **options: Any) -> Function:
    @functools.cache
    def compile_once() -> Function:
        torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = sys.maxsize
        torch._functorch.config.donated_buffer = False  # the pass `bwd` retains the graph
        return torch.compile(function, dynamic=False, fullgraph=True, options=options or None)

    return functools.wraps(function)(lambda *args, **kwargs: compile_once()(*args, **kwargs))


def in_place(case: Case) -> bool:
    return bool(case.params["in_place"])


def out_of_place(case: Case) -> bool:
    return not case.params["in_place"] and not case.params.get("fp32_residual")


# k_update and cumsum


def k_update(k: Tensor, a: Tensor, ka: Tensor) -> Tensor:
    return k.addcmul(k * (a - 1), ka)


def cumsum(x: Tensor, dim: int) -> Tensor:
    return x.float().cumsum(dim).to(x.dtype)


def fla_scan(x: Tensor, reverse: bool) -> Any:
    """FLA sums along the second of four dimensions, so each head of `x` goes in as a batch entry."""
    b, h, t, d = x.shape
    scan = load("fla.ops.utils.cumsum.chunk_global_cumsum")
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
peer("k_update", "fla", lambda k, a, ka: load("fla.ops.rwkv7.fused_k_update.fused_k_rwkv7")(k, a, ka))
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


# The products. The driver brings cuBLASLt itself.

ACTIVATIONS: dict[str, Function] = {
    "none": lambda z: z,
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": functools.partial(F.gelu, approximate="tanh"),
    "squared_relu": lambda z: F.relu(z).square(),
    "silu": F.silu,
}


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str) -> Any:
    return ACTIVATIONS[activation](F.linear(x, weight, bias))


def matmul(a: Tensor, b: Tensor, addend: Tensor | None, activation: str) -> Any:
    return ACTIVATIONS[activation](a @ b if addend is None else a @ b + addend)


def mlp(
    x: Tensor,
    up_weight: Tensor,
    down_weight: Tensor,
    activation: str,
    *,
    gate_weight: Tensor | None,
    up_bias: Tensor | None,
    gate_bias: Tensor | None,
    down_bias: Tensor | None,
) -> Tensor:
    if gate_weight is None:
        return F.linear(linear(x, up_weight, up_bias, activation), down_weight, down_bias)
    h = linear(x, gate_weight, gate_bias, activation) * F.linear(x, up_weight, up_bias)
    return F.linear(h, down_weight, down_bias)


def linear_cross_entropy(x: Tensor, weight: Tensor, target: Tensor) -> Tensor:
    return F.cross_entropy(F.linear(x, weight).float(), target)


def is_known(case: Case) -> bool:
    return case.params["activation"] in ACTIVATIONS


peer("linear", "compile", compiled(linear), lambda case: is_known(case) and case.params["activation"] != "none")
# Tuning over Triton's templates is most of a run's compile time, so one dtype stands for both.
tuned_matmul = compiled(matmul, max_autotune=True, max_autotune_gemm_backends="TRITON")
peer("matmul", "compile", tuned_matmul, lambda case: is_known(case) and case.dtype == "fp16", backward=False)
peer("mlp", "compile", compiled(mlp), is_known)
peer("linear_cross_entropy", "compile", compiled(linear_cross_entropy))

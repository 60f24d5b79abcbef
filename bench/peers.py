"""Who is timed on each op, and how each is called."""

import functools
import importlib
import importlib.metadata
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from . import cublaslt
from .cases import BOTH, EPS, Call, Case

# The distribution of each peer that PyTorch does not bring.
PACKAGES = {
    "fla": "fla-core",
    "liger": "liger-kernel",
    "flashinfer": "flashinfer-python",
    "sglang": "sglang",
    "quack": "quack-kernels",
}
SGLANG_NORM = "sglang.kernels.ops.layernorm.norm"
CUBLASLT_CHOICES = 3


@dataclass(frozen=True)
class Provider:
    name: str
    load: Callable[[], Call]  # imports and prepares; raises if the provider cannot run
    has_backward: bool = True

    def runs(self, pass_name: str) -> bool:
        return self.has_backward or pass_name != BOTH


def imported(name: str, path: str, call: Call, has_backward: bool = True) -> Provider:
    """`call` takes the object at the dotted `path`, then the case's inputs."""
    module, _, member = path.rpartition(".")
    return Provider(
        name, lambda: functools.partial(call, getattr(importlib.import_module(module), member)), has_backward
    )


def ours(op: str, call: Call, name: str = "fusekit", has_backward: bool = True) -> Provider:
    """`call` takes fusekit's op, then the case's inputs."""
    return Provider(name, lambda: functools.partial(call, getattr(torch.ops.fusekit, op)), has_backward)


def compiled(case: Case, has_backward: bool = True, options: dict[str, Any] | None = None) -> Provider:
    return Provider(
        "compile", lambda: torch.compile(case.eager, dynamic=False, fullgraph=True, options=options), has_backward
    )


def k_update_providers(case: Case) -> Iterator[Provider]:
    yield compiled(case)
    yield imported("fla", "fla.ops.rwkv7.fused_k_update.fused_k_rwkv7", lambda f, k, a, ka: f(k, a, ka))
    yield ours("k_update", lambda f, k, a, ka: f(k, a, ka))


def fla_scan(scan: Call, x: torch.Tensor, reverse: bool) -> torch.Tensor:
    """FLA sums along the second of four dimensions, so each head of `x` goes in as a batch entry."""
    b, h, t, d = x.shape
    return scan(x.view(b * h, t, 1, d), reverse=reverse, output_dtype=x.dtype).view(x.shape)


class FlaCumsum(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    """FLA's scan has no backward, so this Function takes the gradient with FLA's reverse scan."""

    @staticmethod
    def forward(context: Any, scan: Call, x: torch.Tensor) -> torch.Tensor:
        context.scan = scan
        return fla_scan(scan, x, reverse=False)

    @staticmethod
    def backward(context: Any, grad: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, fla_scan(context.scan, grad, reverse=True)


def cumsum_providers(case: Case) -> Iterator[Provider]:
    yield ours("cumsum", lambda f, x: f(x, 2))
    yield compiled(case, has_backward=False)
    yield imported("fla", "fla.ops.utils.cumsum.chunk_global_cumsum", FlaCumsum.apply)


def sglang_rms_norm(rmsnorm: Call, x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    rmsnorm(x, w, out, EPS)
    return out


def rms_norm_providers(case: Case) -> Iterator[Provider]:
    yield compiled(case)
    yield imported(
        "liger",
        "liger_kernel.ops.rms_norm.LigerRMSNormFunction",
        lambda f, x, w: f.apply(x, w, EPS, 0.0, "gemma", False),
    )
    yield imported("quack", "quack.rmsnorm.rmsnorm", lambda f, x, w: f(x, w, eps=EPS))
    yield ours("rms_norm", lambda f, x, w: f(x, w, EPS))
    yield imported(
        "flashinfer", "flashinfer.norm.rmsnorm", lambda f, x, w: f(x, w, EPS, enable_pdl=True), has_backward=False
    )
    yield imported("sglang", f"{SGLANG_NORM}.rmsnorm", sglang_rms_norm, has_backward=False)


def add_rms_norm_providers(case: Case) -> Iterator[Provider]:
    yield compiled(case)
    yield imported(
        "liger",
        "liger_kernel.ops.fused_add_rms_norm.LigerFusedAddRMSNormFunction",
        lambda f, x, r, w: f.apply(x, r, w, EPS, 0.0, "gemma", False),
    )
    yield imported("quack", "quack.rmsnorm.rmsnorm", lambda f, x, r, w: f(x, w, residual=r, eps=EPS, prenorm=True))
    yield ours("add_rms_norm", lambda f, x, r, w: f(x, r, w, EPS))
    # The last three providers work in place.
    yield imported(
        "flashinfer",
        "flashinfer.norm.fused_add_rmsnorm",
        lambda f, x, r, w: f(x, r, w, EPS, enable_pdl=True),
        has_backward=False,
    )
    yield imported("sglang", f"{SGLANG_NORM}.fused_add_rmsnorm", lambda f, x, r, w: f(x, r, w, EPS), has_backward=False)
    yield ours("add_rms_norm_", lambda f, x, r, w: f(x, r, w, EPS), "fusekit in place", has_backward=False)


def cublaslt_providers(case: Case) -> Iterator[Provider]:
    for choice in range(CUBLASLT_CHOICES):
        yield Provider(f"cublaslt#{choice}", functools.partial(cublaslt.product, case, choice), has_backward=False)


def linear_providers(case: Case) -> Iterator[Provider]:
    yield from cublaslt_providers(case)
    if case.activation != "none":
        yield compiled(case)
    yield ours("linear", lambda f, x, w, bias: f(x, w, bias, case.activation))
    if case.activation == "relu":
        yield imported(
            "cublaslt", "torch._addmm_activation", lambda f, x, w, bias: f(bias, x, w.t()), has_backward=False
        )


def matmul_providers(case: Case) -> Iterator[Provider]:
    yield from cublaslt_providers(case)
    # Tuning over Triton's templates is most of a run's compile time, so one dtype stands for both.
    if case.dtype == torch.float16:
        yield compiled(case, options={"max_autotune": True, "max_autotune_gemm_backends": "TRITON"})
    yield ours("matmul", lambda f, a, b, addend=None: f(a, b, addend, case.activation))


PROVIDERS = {
    "k_update": k_update_providers,
    "cumsum": cumsum_providers,
    "rms_norm": rms_norm_providers,
    "add_rms_norm": add_rms_norm_providers,
    "linear": linear_providers,
    "matmul": matmul_providers,
}


def providers_of(case: Case) -> list[Provider]:
    return [Provider("eager", lambda: case.eager), *PROVIDERS[case.op](case)]


def describe(peer: str) -> str:
    """Which release of a loaded peer runs."""
    try:
        release = f"{PACKAGES[peer]} {importlib.metadata.version(PACKAGES[peer])}"
    except importlib.metadata.PackageNotFoundError:
        release = "a source tree"
    # FlashInfer falls back without a word, and its two sets of kernels differ in speed.
    if peer == "flashinfer" and getattr(sys.modules.get("flashinfer.norm"), "_USE_CUDA_NORM", False):
        release += " with its CUDA kernels; its CuTe DSL kernels, which need nvidia-cutlass-dsl, did not run"
    return f"{peer} is {release}"


def explain(error: BaseException) -> str:
    """The error on one line. Of a compiler's long log, the end is kept, as the cause comes last."""
    text = " ".join(f"{type(error).__name__}: {error}".split())
    return text if len(text) <= 600 else f"{text[:200]} ... {text[-400:]}"

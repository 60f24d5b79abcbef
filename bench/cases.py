"""The shapes that are timed, and each op in plain PyTorch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F

EPS = 1e-6
FORWARD, BOTH = "fwd", "fwd+bwd"

Tensors = tuple[torch.Tensor, ...]
Call = Callable[..., Any]

NORM_ROWS = (1, 32, 512, 8192)
NORM_WIDTHS = (1024, 1536, 4096, 7168, 8192)
LINEAR_SHAPES = ((4096, 256), (4096, 512), (2048, 1024), (1024, 2048), (1024, 4096), (1024, 8192))
MATMUL_SHAPES = (
    (128, 9216, 4096),
    (128, 4096, 4096),
    (128, 4096, 1000),
    (2048, 768, 768),
    (2048, 768, 3072),
    (2048, 3072, 768),
    (1024, 768, 768),
    (1024, 768, 3072),
    (1024, 3072, 768),
    (1024, 768, 2304),
)
ACTIVATIONS: dict[str, Call] = {"none": lambda z: z, "relu": F.relu, "gelu": F.gelu}


@dataclass
class Case:
    op: str
    label: str
    dtype: torch.dtype
    shapes: list[tuple[int, ...]]
    eager: Call
    elements: dict[str, int]  # per pass: the fewest elements read and written
    flops: dict[str, int] = field(default_factory=dict)
    activation: str = "none"

    def inputs(self, requires_grad: bool, device: str = "cuda") -> Tensors:
        return tuple(torch.randn(s, device=device, dtype=self.dtype, requires_grad=requires_grad) for s in self.shapes)


def k_update_case(batch: int, t: int, d: int) -> Case:
    def eager(k: torch.Tensor, a: torch.Tensor, ka: torch.Tensor) -> torch.Tensor:
        return k.addcmul(k * (a - 1), ka)

    n = batch * t * d
    shapes: list[tuple[int, ...]] = [(batch, t, d), (batch, t, d), (1, 1, d)]
    return Case("k_update", f"B={batch} T={t} D={d}", torch.bfloat16, shapes, eager, {FORWARD: 3 * n, BOTH: 8 * n})


def cumsum_case(b: int, h: int, t: int, d: int) -> Case:
    def eager(x: torch.Tensor) -> torch.Tensor:
        return x.float().cumsum(2).to(x.dtype)

    n = b * h * t * d
    elements = {FORWARD: 2 * n, BOTH: 4 * n}
    return Case("cumsum", f"B={b} H={h} T={t} D={d}", torch.bfloat16, [(b, h, t, d)], eager, elements)


def rms_norm_case(rows: int, hidden: int) -> Case:
    def eager(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        return F.rms_norm(x, (hidden,), w, EPS)

    n = rows * hidden
    elements = {FORWARD: 2 * n + hidden, BOTH: 5 * n + 3 * hidden}
    return Case(
        "rms_norm", f"rows={rows} hidden={hidden}", torch.bfloat16, [(rows, hidden), (hidden,)], eager, elements
    )


def add_rms_norm_case(rows: int, hidden: int) -> Case:
    def eager(x: torch.Tensor, residual: torch.Tensor, w: torch.Tensor) -> Tensors:
        total = x + residual
        return F.rms_norm(total, (hidden,), w, EPS), total

    n = rows * hidden
    shapes: list[tuple[int, ...]] = [(rows, hidden), (rows, hidden), (hidden,)]
    elements = {FORWARD: 4 * n + hidden, BOTH: 8 * n + 3 * hidden}
    return Case("add_rms_norm", f"rows={rows} hidden={hidden}", torch.bfloat16, shapes, eager, elements)


def linear_case(m: int, k: int, n: int, dtype: torch.dtype, activation: str) -> Case:
    def eager(x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return ACTIVATIONS[activation](F.linear(x, w, bias))

    size = m * k + n * k + m * n
    elements, flops = {FORWARD: size, BOTH: 3 * size}, {FORWARD: 2 * m * n * k, BOTH: 6 * m * n * k}
    label = f"M={m} K={k} N={n} {activation}"
    return Case("linear", label, dtype, [(m, k), (n, k), (n,)], eager, elements, flops, activation)


def matmul_case(m: int, k: int, n: int, dtype: torch.dtype, add_relu: bool) -> Case:
    def eager(a: torch.Tensor, b: torch.Tensor, addend: torch.Tensor | None = None) -> torch.Tensor:
        return torch.relu(torch.mm(a, b) + addend) if add_relu else torch.mm(a, b)

    label = f"M={m} K={k} N={n} {'add_relu' if add_relu else 'none'}"
    shapes: list[tuple[int, ...]] = [(m, k), (k, n), (m, n)] if add_relu else [(m, k), (k, n)]
    elements, flops = {FORWARD: m * k + k * n + (1 + add_relu) * m * n}, {FORWARD: 2 * m * n * k}
    return Case("matmul", label, dtype, shapes, eager, elements, flops, "relu" if add_relu else "none")


def standard_cases() -> Iterator[Case]:
    yield from (k_update_case(8, t, 4096) for t in (128, 512, 2048, 8192, 32768))
    yield from (cumsum_case(8, 4, 128 << i, 256) for i in range(8))
    yield from (rms_norm_case(rows, hidden) for hidden in (*NORM_WIDTHS, 16384) for rows in NORM_ROWS)
    yield from (add_rms_norm_case(rows, hidden) for hidden in NORM_WIDTHS for rows in NORM_ROWS)
    for dtype in (torch.bfloat16, torch.float16, torch.float32):
        yield from (linear_case(m, k, 4 * k, dtype, activation) for activation in ACTIVATIONS for m, k in LINEAR_SHAPES)
    for dtype in (torch.bfloat16, torch.float16):
        yield from (matmul_case(*shape, dtype, add_relu) for shape in MATMUL_SHAPES for add_relu in (False, True))


def cases_of(op: str) -> list[Case]:
    return [case for case in standard_cases() if case.op == op]

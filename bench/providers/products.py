"""Peers of linear, matmul, mlp and the loss. The driver brings cuBLASLt itself."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fusekit.driver import Case

from .registry import Function, compiled, load, peer

ACTIVATIONS: dict[str, Function] = {
    "none": lambda z: z,
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": functools.partial(F.gelu, approximate="tanh"),
    "squared_relu": lambda z: F.relu(z).square(),
    "silu": F.silu,
}
QUACK_ACTIVATIONS = {"relu": "relu", "gelu_tanh": "gelu_tanh_approx", "squared_relu": "relu_sq", "silu": "silu"}
QUACK_CHUNK_TOKENS = 4096  # its loss fails at a width that equals this


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str) -> Any:
    return ACTIVATIONS[activation](F.linear(x, weight, bias))


def matmul(a: Tensor, b: Tensor, addend: Tensor | None, activation: str) -> Any:
    return ACTIVATIONS[activation](a @ b if addend is None else a @ b + addend)


class Merged(torch.autograd.Function):
    """The gate's and the up projection's weights as one tensor, which suits the peers. The driver lays them out so."""

    @staticmethod
    def forward(context: Any, gate: Tensor, up: Tensor) -> Tensor:
        if up.storage_offset() != gate.numel() or up.data_ptr() != gate.data_ptr() + gate.nbytes:
            return torch.cat([gate, up])
        return gate.detach().as_strided((2 * gate.size(0), gate.size(1)), gate.stride())

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        return gradients[0].chunk(2)


def with_merged_weights(block: Function) -> Function:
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
    ) -> Any:
        if gate_weight is not None:
            up_weight = Merged.apply(gate_weight, up_weight)  # type: ignore[no-untyped-call]
        if gate_bias is not None and up_bias is not None:
            up_bias = torch.cat([gate_bias, up_bias])
        return block(x, up_weight, down_weight, activation, up_bias, down_bias)

    return mlp


def plain_mlp(
    x: Tensor, first: Tensor, down: Tensor, activation: str, first_bias: Tensor | None, down_bias: Tensor | None
) -> Tensor:
    if first.size(0) == down.size(1):
        return F.linear(linear(x, first, first_bias, activation), down, down_bias)
    gate, up = F.linear(x, first, first_bias).chunk(2, -1)
    return F.linear(ACTIVATIONS[activation](gate) * up, down, down_bias)


def linear_cross_entropy(x: Tensor, weight: Tensor, target: Tensor) -> Tensor:
    return F.cross_entropy(F.linear(x, weight).float(), target)


def liger_mlp(
    x: Tensor, first: Tensor, down: Tensor, activation: str, first_bias: Tensor | None, down_bias: Tensor | None
) -> Tensor:
    gate = load("liger_kernel.ops.swiglu.LigerFusedGateUpSiLUMulFunction")
    return F.linear(gate.apply(F.linear(x, first, first_bias)), down, down_bias)


@functools.cache
def quack(path: str) -> Any:
    """Loads a function, and has QuACK tune with Triton's timer, which is quicker than its own."""
    timer = functools.partial(load("triton.testing.do_bench"), warmup=5, rep=25)
    load("quack.autotuner.Autotuner")._do_bench = property(lambda self: timer, lambda self, value: None)
    return load(f"quack.{path}")


def quack_linear(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str) -> Any:
    rows, name = x.flatten(0, -2), QUACK_ACTIVATIONS.get(activation)
    y = quack("gemm_interface.gemm_act")(rows, weight.T, bias=bias, activation=name, store_preact=False)[1]
    return y.unflatten(0, x.shape[:-1])


def quack_mlp(
    x: Tensor, first: Tensor, down: Tensor, activation: str, first_bias: Tensor | None, down_bias: Tensor | None
) -> Any:
    gated = first.size(0) != down.size(1)
    name = "swiglu" if gated else QUACK_ACTIVATIONS[activation]
    return quack("mlp.mlp_func")(x, first, down, name, first_bias, down_bias, concat_layout=gated)


def quack_loss(x: Tensor, weight: Tensor, target: Tensor) -> Any:
    return quack("linear_cross_entropy.chunked_linear_cross_entropy")(x, weight, target)


def suits_tma(case: Case, *axes: str) -> bool:
    return case.dtype != "fp32" and all(case.params[axis] % 8 == 0 for axis in axes)


def is_swiglu(case: Case) -> bool:
    return bool(case.params["gated"]) and case.params["activation"] == "silu"


def quack_takes_linear(case: Case) -> bool:
    return case.params["activation"] in ("none", *QUACK_ACTIVATIONS) and suits_tma(case, "in_features", "out_features")


def quack_takes_mlp(case: Case) -> bool:
    known = is_swiglu(case) if case.params["gated"] else case.params["activation"] in QUACK_ACTIVATIONS
    return known and suits_tma(case, "width", "hidden")


def quack_takes_loss(case: Case) -> bool:
    return suits_tma(case, "tokens", "width", "vocabulary") and case.params["width"] != QUACK_CHUNK_TOKENS


def is_known(case: Case) -> bool:
    return case.params["activation"] in ACTIVATIONS


peer("linear", "compile", compiled(linear), lambda case: is_known(case) and case.params["activation"] != "none")
peer("linear", "quack", quack_linear, quack_takes_linear, backward=False)
# Tuning over Triton's templates is most of a run's compile time, so one dtype stands for both.
tuned_matmul = compiled(matmul, max_autotune=True, max_autotune_gemm_backends="TRITON")
peer("matmul", "compile", tuned_matmul, lambda case: is_known(case) and case.dtype == "fp16", backward=False)
peer("mlp", "compile", with_merged_weights(compiled(plain_mlp)), is_known)
peer("mlp", "liger", with_merged_weights(liger_mlp), is_swiglu)
peer("mlp", "quack", with_merged_weights(quack_mlp), quack_takes_mlp)
peer("linear_cross_entropy", "compile", compiled(linear_cross_entropy))
peer("linear_cross_entropy", "quack", quack_loss, quack_takes_loss)

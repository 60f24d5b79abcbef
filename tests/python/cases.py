"""Every op with sample arguments."""

import os
import unittest
from collections.abc import Callable
from dataclasses import dataclass, field

import torch

import fusekit

WIDTH = 64
FEATURES = 48


@dataclass(frozen=True)
class Case:
    """`shapes(rows)` gives the leading tensor arguments, `args` and `kwargs` the rest."""

    op: str
    shapes: Callable[[int], list[tuple[int, ...] | None]]
    args: tuple = ()
    kwargs: dict = field(default_factory=dict)
    in_place: bool = False
    # The names of the last tensors, which the op takes only as keywords.
    keywords: tuple[str, ...] = ()
    # If set, the op takes a class below this number for each row of its first tensor, after the other tensors.
    classes: int = 0
    constants: tuple[int, ...] = ()  # the places of tensors that get no gradient
    listed: int = 0  # how many tensors after the first go in as one list
    negative: tuple[int, ...] = ()  # the places of tensors that must be at most 0

    @property
    def overload(self):
        return getattr(torch.ops.fusekit, self.op).default

    def tensors(self, device, dtype=torch.float32, rows=6):
        generator = torch.Generator().manual_seed(rows)
        tensors = [shape and torch.randn(shape, generator=generator).to(device, dtype) for shape in self.shapes(rows)]
        for place, tensor in enumerate(tensors):
            if place in self.negative:
                tensor.abs_().neg_()
            if tensor is not None and place not in self.constants:
                tensor.requires_grad_(not self.in_place)
        return tensors

    def options(self, device):
        return {name: value.to(device) if torch.is_tensor(value) else value for name, value in self.kwargs.items()}

    def arguments(self, tensors, device):
        """The op's positional and keyword arguments."""
        leading = tensors[: len(tensors) - len(self.keywords)]
        named = dict(zip(self.keywords, tensors[len(leading) :], strict=True))
        if self.listed:
            leading = [leading[0], list(leading[1 : 1 + self.listed]), *leading[1 + self.listed :]]
        targets = [torch.arange(tensors[0].shape[0], device=device) * 5 % self.classes] if self.classes else []
        return (*leading, *targets, *self.args), named | self.options(device)

    def bind(self, device):
        """The op as a function from its tensors to the tuple of those that it returns or writes."""
        op = getattr(fusekit, self.op)

        def call(*tensors):
            args, kwargs = self.arguments(tensors, device)
            result = op(*args, **kwargs)
            if self.in_place:
                return tensors[:2]
            return tuple(result) if isinstance(result, (tuple, list)) else (result,)

        return call


CASES = {
    "k_update": Case("k_update", lambda n: [(2, n, WIDTH), (2, n, WIDTH), (1, 1, WIDTH)]),
    "rms_norm": Case("rms_norm", lambda n: [(n, WIDTH), (WIDTH,)], (1e-5,), {"weight_offset": 1.0}),
    "rms_norm_no_weight": Case("rms_norm", lambda n: [(2, n, WIDTH), None]),
    "rms_norm_out": Case("rms_norm_out", lambda n: [(n, WIDTH), (n, WIDTH), (WIDTH,)], in_place=True),
    "add_rms_norm": Case("add_rms_norm", lambda n: [(n, WIDTH), (n, WIDTH), (WIDTH,)]),
    "add_rms_norm_": Case("add_rms_norm_", lambda n: [(n, WIDTH), (n, WIDTH), (WIDTH,)], in_place=True),
    "layer_norm": Case("layer_norm", lambda n: [(2, n, WIDTH), (WIDTH,), (WIDTH,)], (1e-3,)),
    "add_layer_norm": Case("add_layer_norm", lambda n: [(n, WIDTH), (n, WIDTH), (WIDTH,), (WIDTH,)]),
    "rope": Case("rope", lambda n: [(2, n, 4, WIDTH), (2, n, 3, WIDTH), (n, 32), (n, 32)], constants=(2, 3)),
    "rope_options": Case(
        "rope",
        lambda n: [(2, n, 4, WIDTH), (2, n, 3, WIDTH), (2, n, 16), (2, n, 16)],
        kwargs={"interleaved": True, "k_norm_weight": torch.linspace(0.5, 2, WIDTH), "eps": 1e-5},
        constants=(2, 3),
    ),
    "token_mix": Case(
        "token_mix", lambda n: [(2, n, WIDTH), (WIDTH,), (1, 1, WIDTH), (2, WIDTH)], keywords=("previous",), listed=2
    ),
    "wkv7": Case(
        "wkv7",
        lambda n: [(1, n, 3, 2)] * 6,
        kwargs={"state": torch.ones(2, 3, 2, 2), "cu_seqlens": torch.tensor([0, 3, 5], dtype=torch.int32)},
        negative=(1,),
    ),
    "rwkv7_mix": Case("rwkv7_mix", lambda n: [(2, n, 3, 8)] * 6 + [(3, 8)] * 3 + [(24,)] * 2, negative=(1,)),
    "cumsum": Case("cumsum", lambda n: [(2, n, WIDTH)], (-2,)),
    "cumsum_options": Case(
        "cumsum",
        lambda n: [(1, n, WIDTH)],
        (1,),
        {
            "reverse": True,
            "exclusive": True,
            "chunk_size": 2,
            "cu_seqlens": torch.tensor([0, 3, 5], dtype=torch.int32),
            "scale": 0.5,
            "out_dtype": torch.float32,
            "algorithm": "matmul",
        },
    ),
    "linear": Case("linear", lambda n: [(2, n, WIDTH), (FEATURES, WIDTH), (FEATURES,)], ("gelu",)),
    "linear_plain": Case("linear", lambda n: [(n, WIDTH), (FEATURES, WIDTH)]),
    "matmul": Case("matmul", lambda n: [(n, WIDTH), (WIDTH, FEATURES), (n, FEATURES)], ("relu",)),
    "matmul_broadcast": Case("matmul", lambda n: [(n, WIDTH), (WIDTH, FEATURES), (FEATURES,)], ("silu",)),
    "linear_residual": Case(
        "linear", lambda n: [(n, WIDTH), (FEATURES, WIDTH), (FEATURES,), (n, FEATURES)], keywords=("residual",)
    ),
    "gated_activation": Case("gated_activation", lambda n: [(2, n, WIDTH), (2, n, WIDTH)], ("gelu",)),
    "mlp": Case(
        "mlp",
        lambda n: [(2, n, WIDTH), (FEATURES, WIDTH), (WIDTH, FEATURES), (FEATURES,), (WIDTH,), (2, n, WIDTH)],
        ("gelu_tanh",),
        keywords=("up_bias", "down_bias", "residual"),
    ),
    "mlp_gated": Case(
        "mlp",
        lambda n: [(n, WIDTH), (FEATURES, WIDTH), (WIDTH, FEATURES), (FEATURES, WIDTH)],
        ("silu",),
        keywords=("gate_weight",),
    ),
    "mlp_recompute": Case(
        "mlp",
        lambda n: [(n, WIDTH), (FEATURES, WIDTH), (WIDTH, FEATURES), (FEATURES, WIDTH), (FEATURES,), (FEATURES,)],
        ("gelu",),
        {"recompute": True},
        keywords=("gate_weight", "gate_bias", "up_bias"),
    ),
    "loss": Case(
        "linear_cross_entropy",
        lambda n: [(n, WIDTH), (FEATURES, WIDTH), (FEATURES,)],
        keywords=("bias",),
        classes=FEATURES,
    ),
    "loss_of_each_token": Case(
        "linear_cross_entropy",
        lambda n: [(n, WIDTH), (FEATURES, WIDTH)],
        kwargs={"reduction": "none", "ignore_index": 5, "softcap": 20.0, "z_loss": 1e-3},
        classes=FEATURES,
    ),
}


DIFFERENTIABLE = {name: case for name, case in CASES.items() if not case.in_place}


def outputs_and_gradients(function, tensors):
    """What `function` gives, then the gradient of each tensor that needs one, under fixed random incoming ones."""
    outputs = function(*tensors)
    leaves = [tensor for tensor in tensors if tensor is not None and tensor.requires_grad]
    if not leaves:
        return outputs
    generator = torch.Generator().manual_seed(0)
    incoming = [torch.randn(output.shape, generator=generator).to(output) for output in outputs]
    return (*outputs, *torch.autograd.grad(outputs, leaves, incoming))


class DeviceTest(unittest.TestCase):
    """A test on the device that FUSEKIT_DEVICE names."""

    device = os.environ.get("FUSEKIT_DEVICE", "cpu")

    def setUp(self):
        if self.device == "cpu" or torch.cuda.is_available():
            return
        if os.environ.get("FUSEKIT_REQUIRE_GPU") == "1":
            self.fail("FUSEKIT_REQUIRE_GPU=1, but there is no GPU")
        self.skipTest("needs a GPU")

    def assert_identical(self, actual, expected):
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)

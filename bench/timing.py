"""The one method by which every provider is timed. docs/peers.md describes it."""

import math
import random
import statistics
from collections.abc import Callable

import torch

from .cases import BOTH, FORWARD, Call, Case, Tensors

ROTATION_BYTES = 256 << 20
MAX_SETS = 128
ROUNDS = 15
HEAD_START_CYCLES = 400_000


def set_up_device() -> None:
    torch.backends.cuda.matmul.allow_tf32 = True
    torch.cuda.set_stream(torch.cuda.Stream())  # the default stream cannot be captured


def as_tuple(value: torch.Tensor | Tensors) -> Tensors:
    return value if isinstance(value, tuple) else (value,)


def rotation(case: Case) -> tuple[int, int]:
    """How many sets of inputs there are, and how many calls a graph holds."""
    footprint = case.elements[FORWARD] * case.dtype.itemsize
    sets = min(MAX_SETS, math.ceil(ROTATION_BYTES / footprint))
    return sets, max(sets, 4 if footprint < 1 << 30 else 1)


class Operands:
    """Sets of inputs for one pass, with the output gradients that a backward needs."""

    def __init__(self, case: Case, pass_name: str, sets: int, device: str = "cuda") -> None:
        self._backward = pass_name == BOTH
        self._inputs = [case.inputs(self._backward, device) for _ in range(sets)]
        if self._backward:
            self._grads = [tuple(map(torch.randn_like, as_tuple(case.eager(*inputs)))) for inputs in self._inputs]

    def step(self, call: Call, index: int) -> object:
        index %= len(self._inputs)
        outputs = call(*self._inputs[index])
        if not self._backward:
            return outputs
        return outputs, torch.autograd.grad(as_tuple(outputs), self._inputs[index], self._grads[index])


def capture(call: Call, operands: Operands, calls: int) -> torch.cuda.CUDAGraph:
    for index in range(2):
        operands.step(call, index)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        # Outputs stay alive until the capture ends, so each call writes to memory of its own.
        outputs = [operands.step(call, index) for index in range(calls)]
    del outputs
    return graph


def replay_us(graph: torch.cuda.CUDAGraph) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(HEAD_START_CYCLES)  # the graph is queued before the start event fires
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3


def measure(
    case: Case, pass_name: str, providers: dict[str, Call], on_failure: Callable[[str, Exception], None]
) -> dict[str, float]:
    """Microseconds a call, by provider."""
    sets, calls = rotation(case)
    operands = Operands(case, pass_name, sets)
    graphs = {}
    for name, call in providers.items():
        try:
            graphs[name] = capture(call, operands, calls)
        except Exception as error:  # one provider's failure must not cost the whole table
            on_failure(name, error)
    samples: dict[str, list[float]] = {name: [] for name in graphs}
    for _ in range(ROUNDS):
        for name in random.sample(list(graphs), len(graphs)):
            samples[name].append(replay_us(graphs[name]) / calls)
    return {name: statistics.median(times) for name, times in samples.items()}

#!/usr/bin/env python3
"""Draws new shapes for every op, times them, and lists those on which fusekit is under 0.95 of eager PyTorch.

Two thirds of the shapes have the widths of open models. The others have awkward widths: any number in the same range.
Token counts are log-uniform, and the dtype and the options are drawn too. A shape of over 64 tokens is also timed with
its backward. The same seed draws the same shapes.

The exit status is 1 if a case is listed or fails its check. Further arguments go to `fusekit run`.
"""

import argparse
import json
import math
import random
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean
from typing import Any

HERE = Path(__file__).resolve().parent
LEAST_SPEEDUP = 0.95
EAGER = ("torch", "aten")
LARGEST_TENSOR, MOST_MULTIPLIES = 2**27, 2**38  # for a forward of about a millisecond at most
MOST_DECODED_TOKENS = 64

WIDTHS = (384, 512, 576, 768, 896, 960, 1024, 1152, 1280, 1536, 1600, 2048, 2304, 2560, 3072, 3584, 4096, 5120, 8192)
HIDDEN_WIDTHS = (1536, 2048, 2730, 3072, 3420, 4096, 4304, 4864, 5632, 6144, 8192, 8960, 9216, 11008, 14336, 18944)
VOCABULARIES = (30522, 32000, 32064, 49152, 50257, 50304, 65536, 100352, 128256, 151936, 200019, 256000, 262144)
HEAD_SIZES = (64, 80, 96, 128, 256)
RWKV_HEAD_SIZES = (32, 64, 64, 64, 64, 128)
ACTIVATIONS = ("silu", "gelu", "gelu_tanh", "relu", "squared_relu")
DTYPES = ("bf16", "bf16", "bf16", "bf16", "fp16", "fp32")

Json = dict[str, Any]


class Dice(random.Random):
    awkward = False

    def log_uniform(self, least: int, most: int) -> int:
        return round(math.exp(self.uniform(math.log(least), math.log(most))))

    def tokens(self) -> int:
        return self.log_uniform(1, 32768)

    def sequences(self) -> Json:
        return {"batch": self.log_uniform(1, 64), "seq_len": 1 if self.one_in(6) else self.log_uniform(16, 8192)}

    def size(self, real: Sequence[int]) -> int:
        return self.log_uniform(min(real), max(real)) if self.awkward else self.choice(real)

    def one_in(self, count: int) -> bool:
        return self.randrange(count) == 0


@dataclass
class Drawn:
    shape: Json
    options: Json = field(default_factory=dict)
    is_product: bool = False

    def tokens(self) -> int:
        return math.prod(self.shape.get(axis, 1) for axis in ("rows", "tokens", "m", "batch", "seq_len"))

    def is_affordable(self) -> bool:
        return math.prod(self.shape.values()) <= (MOST_MULTIPLIES if self.is_product else LARGEST_TENSOR)


def norm(dice: Dice) -> Drawn:
    return Drawn({"rows": dice.tokens(), "hidden": dice.size(WIDTHS)})


def layer_norm(dice: Dice) -> Drawn:
    return Drawn(norm(dice).shape, {"bias": not dice.one_in(4)})


def rope(dice: Dice) -> Drawn:
    k_heads, dim = dice.log_uniform(1, 16), dice.size(HEAD_SIZES) // 2 * 2
    shape = dice.sequences() | {"q_heads": k_heads * dice.randint(1, 8), "k_heads": k_heads, "dim": dim}
    turned = dim // dice.choice((4, 8)) * 2 if dice.one_in(5) else 0
    return Drawn(shape, {"norm": dice.one_in(2), "interleaved": dice.one_in(4), "rotary_dim": turned})


def k_update(dice: Dice) -> Drawn:
    return Drawn(dice.sequences() | {"dim": dice.size(WIDTHS)})


def token_mix(dice: Dice) -> Drawn:
    return Drawn(k_update(dice).shape, {"mixes": dice.choice((1, 6)), "previous": dice.one_in(2)})


def recurrence(dice: Dice) -> Drawn:
    shape = dice.sequences() | {"heads": dice.log_uniform(4, 64), "dim": dice.size(RWKV_HEAD_SIZES)}
    return Drawn(shape, {"state": shape["seq_len"] == 1 or dice.one_in(3)})


def cumsum(dice: Dice) -> Drawn:
    shape = dice.sequences() | {"heads": dice.log_uniform(1, 64), "dim": 1 if dice.one_in(3) else dice.size(HEAD_SIZES)}
    return Drawn(shape, {"layout": dice.choice(("bhtd", "bthd", "bhdt")), "reverse": dice.one_in(4)})


def gated_activation(dice: Dice) -> Drawn:
    return Drawn({"rows": dice.tokens(), "hidden": dice.size(HIDDEN_WIDTHS)}, {"activation": dice.choice(ACTIVATIONS)})


def projection(dice: Dice) -> list[int]:
    """The input's and the output's width: of attention's projections, or of an MLP's in either direction."""
    return dice.sample([dice.size(WIDTHS), dice.size(dice.choice((WIDTHS, HIDDEN_WIDTHS)))], 2)


def linear(dice: Dice) -> Drawn:
    k, n = projection(dice)
    options = {"bias": dice.one_in(2), "activation": dice.choice(ACTIVATIONS) if dice.one_in(3) else "none"}
    return Drawn({"batch": 1, "seq_len": dice.tokens(), "in_features": k, "out_features": n}, options, is_product=True)


def matmul(dice: Dice) -> Drawn:
    k, n = projection(dice)
    return Drawn({"m": dice.tokens(), "k": k, "n": n}, {"addend": dice.one_in(3)}, is_product=True)


def mlp(dice: Dice) -> Drawn:
    shape = {"tokens": dice.tokens(), "width": dice.size(WIDTHS), "hidden": dice.size(HIDDEN_WIDTHS)}
    options = {"gated": not dice.one_in(3), "activation": dice.choice(ACTIVATIONS), "bias": dice.one_in(3)}
    return Drawn(shape, options | {"residual": dice.one_in(3)}, is_product=True)


def loss(dice: Dice) -> Drawn:
    shape = {"tokens": dice.tokens(), "width": dice.size(WIDTHS), "vocabulary": dice.size(VOCABULARIES)}
    options = {"ignored": dice.choice((0, 0, 0.5)), "label_smoothing": dice.choice((0, 0, 0, 0.1))}
    return Drawn(shape, options | {"softcap": dice.choice((0, 0, 0, 30))}, is_product=True)


OPS: dict[str, Callable[[Dice], Drawn]] = {
    "add_layer_norm": layer_norm,
    "add_rms_norm": norm,
    "cumsum": cumsum,
    "gated_activation": gated_activation,
    "k_update": k_update,
    "layer_norm": layer_norm,
    "linear": linear,
    "linear_cross_entropy": loss,
    "matmul": matmul,
    "mlp": mlp,
    "rms_norm": norm,
    "rope": rope,
    "rwkv7_mix": recurrence,
    "token_mix": token_mix,
    "wkv7": recurrence,
}


def benchmarks_of(op: str, seed: int, count: int) -> list[Json]:
    dice = Dice(f"{op} {seed}")
    benchmarks: dict[str, Json] = {}
    while len(benchmarks) < count:
        dice.awkward = len(benchmarks) % 3 == 2
        drawn = OPS[op](dice)
        if drawn.is_affordable():
            benchmarks[str(drawn.shape)] = {
                "op": op,
                "dtypes": [dice.choice(DTYPES)],
                "passes": ["fwd", "fwd+bwd"] if drawn.tokens() > MOST_DECODED_TOKENS else ["fwd"],
                "shapes": drawn.shape | {"label": "awkward" if dice.awkward else "real"},
                "options": drawn.options,
            }
    return list(benchmarks.values())


def describe(row: Json) -> str:
    params = (f"{name}={str(value).lower()}" for name, value in row["params"].items())
    return " ".join([row["op"], *params, row["dtype"], row["pass"]])


def speedups_over_eager(rows: list[Json]) -> list[tuple[float, Json]]:
    """Each of our timed rows that eager PyTorch can run too, worst first."""
    timed = [row for row in rows if row["median_us"] is not None]
    eager: dict[str, list[float]] = defaultdict(list)
    for row in timed:
        if row["provider"] in EAGER:
            eager[describe(row)].append(row["median_us"])
    ours = (row for row in timed if row["provider"] == "fused" and describe(row) in eager)
    return sorted(((min(eager[describe(row)]) / row["median_us"], row) for row in ours), key=lambda pair: pair[0])


def count_losses(table: Path) -> int:
    speedups = speedups_over_eager(json.loads(table.read_text())["rows"])
    losses = [(speedup, row) for speedup, row in speedups if speedup < LEAST_SPEEDUP]
    for op in sorted({row["op"] for _, row in speedups}):
        own = [speedup for speedup, row in speedups if row["op"] == op]
        print(f"{op}: {len(own)} cases, {geometric_mean(own):.2f}x in geometric mean, {own[0]:.2f}x at worst")
    print(f"{len(losses)} of {len(speedups)} cases are under {LEAST_SPEEDUP} of eager")
    for speedup, row in losses:
        print(f"  {speedup:.2f}x  {describe(row)}  via {row.get('path')}")
    return len(losses)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, help="a new folder for the config and its table")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: a new one")
    parser.add_argument("--count", type=int, default=100, help="shapes for each op (default: 100)")
    parser.add_argument("--op", action="append", choices=OPS, metavar="OP", help="may be repeated (default: all)")
    parser.add_argument("--driver", type=Path, default=HERE.parent / "build/fusekit", help="default: build/fusekit")
    options, for_driver = parser.parse_known_args()
    driver, config = options.driver.resolve(), options.out / "config.json"
    if not driver.is_file():
        parser.error(f"there is no driver at {driver}; build it with scripts/run, or pass --driver")
    if options.out.exists():
        parser.error(f"{options.out} exists; name a new folder")

    benchmarks = [entry for op in options.op or OPS for entry in benchmarks_of(op, options.seed, options.count)]
    options.out.mkdir(parents=True)
    config.write_text(json.dumps({"name": f"random_shapes_{options.seed}", "benchmarks": benchmarks}, indent=1))
    print(f"{len(benchmarks)} shapes from seed {options.seed}", flush=True)
    done = subprocess.run([driver, "run", config, "--out", options.out, *for_driver], stdout=subprocess.DEVNULL)
    losses = sum(count_losses(table) for table in options.out.glob("random_shapes_*.json"))
    return done.returncode or int(losses > 0)


if __name__ == "__main__":
    sys.exit(main())

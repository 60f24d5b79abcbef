"""Times a training step of Hugging Face models with random weights: unpatched, compiled, and with each patch.

    python3 bench/patched_models.py --out results/h100/patched_models.csv

A step is the forward with its loss, the backward, and fused AdamW, in bf16 with PyTorch's attention. Liger's patch
changes classes, so each variant has a process of its own. They are set up together, and then take the GPU in turns.
"""

import argparse
import csv
import importlib.metadata
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import LlamaForCausalLM, Qwen3ForCausalLM

import fusekit

LLAMA_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500000.0,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
SIZES = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "head_dim")
MODELS: dict[str, tuple[Any, tuple[int, ...], dict[str, Any]]] = {
    "Qwen3-0.6B": (Qwen3ForCausalLM, (151936, 1024, 3072, 28, 16, 128), {"rope_parameters": {"rope_theta": 1e6}}),
    "Llama-3.2-1B": (LlamaForCausalLM, (128256, 2048, 8192, 16, 32, 64), {"rope_parameters": LLAMA_ROPE}),
}
SHARED = {"num_key_value_heads": 8, "tie_word_embeddings": True, "max_position_embeddings": 131072, "use_cache": False}
COMPILED = ("torch.compile", "Liger")
VARIANTS = ("unpatched", *COMPILED, "fusekit")

Row = dict[str, object]


def build(name: str, layers: int | None = None) -> Any:
    cls, sizes, options = MODELS[name]
    shape = dict(zip(SIZES, sizes, strict=True)) | ({"num_hidden_layers": layers} if layers else {})
    torch.manual_seed(0)
    with torch.device("cuda"):
        config = cls.config_class(**shape, **options, **SHARED)
        return cls._from_config(config, dtype=torch.bfloat16, attn_implementation="sdpa").train()


def head_and_loss(hidden: Tensor, weight: Tensor, tokens: Tensor) -> Tensor:
    target = F.pad(tokens[:, 1:], (0, 1), value=-100)
    return F.cross_entropy(F.linear(hidden, weight).float().flatten(0, 1), target.flatten())


def loss_function(model: Any, variant: str) -> Callable[[Tensor], Tensor]:
    if variant == "torch.compile":
        # The layers share one compiled graph, which keeps compiling short.
        for module in (*model.model.layers, model.model.norm):
            module.compile()
        head = torch.compile(head_and_loss)
        return lambda tokens: head(model.model(tokens).last_hidden_state, model.lm_head.weight, tokens)
    if variant == "Liger":
        from liger_kernel.transformers import _apply_liger_kernel_to_instance  # as Trainer's use_liger_kernel does

        _apply_liger_kernel_to_instance(model)
    if variant == "fusekit":
        fusekit.patch(model)
    return lambda tokens: model(input_ids=tokens, labels=tokens).loss


def measure(model: Any, loss_of: Callable[[Tensor], Tensor], tokens: Tensor, steps: int) -> Row:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def step() -> tuple[Tensor, list[torch.Event]]:
        events = [torch.Event("cuda", enable_timing=True) for _ in range(3)]
        events[0].record()
        loss = loss_of(tokens)
        loss.backward()  # type: ignore[no-untyped-call]
        events[1].record()
        optimizer.step()
        optimizer.zero_grad()
        events[2].record()
        return loss.detach(), events

    start = time.perf_counter()
    first_loss = step()[0].item()
    first_step_s = time.perf_counter() - start
    step()
    torch.cuda.reset_peak_memory_stats()
    losses, events = zip(*(step() for _ in range(steps)), strict=True)
    torch.cuda.synchronize()
    return {
        "step_ms": f"{statistics.median(first.elapsed_time(last) for first, _, last in events):.1f}",
        "without_optimizer_ms": f"{statistics.median(first.elapsed_time(middle) for first, middle, _ in events):.1f}",
        "peak_gib": f"{torch.cuda.max_memory_allocated() / 2**30:.2f}",
        "first_step_s": f"{first_step_s:.1f}",
        "first_loss": f"{first_loss:.3f}",
        "last_loss": f"{losses[-1].item():.3f}",
        "device": torch.cuda.get_device_name(),
    }


def serve(parent: Connection, name: str, variant: str, args: argparse.Namespace) -> None:
    cache = args.cache.resolve() / name / variant
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=str(cache / "inductor"), TRITON_CACHE_DIR=str(cache / "triton"))
    model = build(name, layers=1 if args.warm_up else None)  # one layer has every kernel
    loss_of = loss_function(model, variant)
    tokens = torch.randint(model.config.vocab_size, (args.batch, args.length), device="cuda")
    torch.cuda.synchronize()
    if not args.warm_up:
        parent.send("ready")
        parent.recv()
    parent.send({"model": name, "variant": variant} | measure(model, loss_of, tokens, args.steps))


def run_all(args: argparse.Namespace) -> list[Row]:
    # This process never touches the GPU, so it may fork, which saves each child the imports.
    context = multiprocessing.get_context("fork")
    children = []
    for name in MODELS:
        for variant in COMPILED if args.warm_up else VARIANTS:
            ours, theirs = context.Pipe()
            children.append((ours, context.Process(target=serve, args=(theirs, name, variant, args), daemon=True)))
            children[-1][1].start()
            theirs.close()
    for pipe, _ in [] if args.warm_up else children:
        pipe.recv()
    rows = []
    for pipe, child in children:
        if not args.warm_up:
            pipe.send("go")
        rows.append(pipe.recv())
        child.join()
        shown = ("model", "variant", "first_step_s") if args.warm_up else rows[-1]
        print(*(f"{key}={rows[-1][key]}" for key in shown), flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--length", type=int, default=2048)
    parser.add_argument("--steps", type=int, default=10, help="how many steps the medians are of")
    parser.add_argument("--cache", type=Path, help="a folder for compiled kernels; by default each variant starts cold")
    parser.add_argument("--warm-up", action="store_true", help="only fill --cache")
    parser.add_argument("--out", type=Path, help="a CSV file for the table")
    args = parser.parse_args()
    if args.warm_up and (args.out or not args.cache):
        parser.error("--warm-up needs --cache, and writes no table")

    is_warm = args.cache is not None and any(args.cache.glob("*"))
    with tempfile.TemporaryDirectory() as empty:
        args.cache = args.cache or Path(empty)
        rows = run_all(args)
    if args.out:
        versions = (f"{name} {importlib.metadata.version(name)}" for name in ("torch", "transformers", "liger-kernel"))
        setting = {"batch": args.batch, "length": args.length, "steps": args.steps}
        setting |= {"compile_cache": "warm" if is_warm else "cold", "versions": "; ".join(versions)}
        with args.out.open("w", newline="") as file:
            table = csv.DictWriter(file, [*rows[0], *setting], lineterminator="\n")
            table.writeheader()
            table.writerows(row | setting for row in rows)


if __name__ == "__main__":
    main()

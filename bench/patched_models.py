"""Times a training step of Hugging Face models with random weights: as they come, with Liger's patch, and with ours.

    python3 bench/patched_models.py --out results/h100/patched_models.md

A step is the forward with `labels`, the backward, and fused AdamW, in bf16 with PyTorch's attention. Liger's patch
changes classes, so each variant runs in a process of its own.
"""

import argparse
import importlib.metadata
import multiprocessing
import statistics
from pathlib import Path
from typing import Any, NamedTuple

import fusekit
import torch
import transformers
from transformers import LlamaForCausalLM, Qwen3ForCausalLM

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
VARIANTS = ("unpatched", "Liger", "fusekit")
WARM_UP_STEPS, STEPS = 3, 10


class Result(NamedTuple):
    device: str
    step_ms: float
    gradients_ms: float  # the forward and the backward
    peak_gib: float
    first_loss: float
    last_loss: float


def build(name: str, variant: str) -> Any:
    cls, sizes, options = MODELS[name]
    config = cls.config_class(**dict(zip(SIZES, sizes, strict=True)), **options, **SHARED)
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = cls._from_config(config, dtype=torch.bfloat16, attn_implementation="sdpa").train()
    if variant == "fusekit":
        fusekit.patch(model)
    if variant == "Liger":
        from liger_kernel.transformers import _apply_liger_kernel_to_instance  # as Trainer's use_liger_kernel does

        _apply_liger_kernel_to_instance(model)
    return model


def measure(name: str, variant: str, batch: int, length: int) -> Result:
    model = build(name, variant)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    tokens = torch.randint(model.config.vocab_size, (batch, length), device="cuda")
    losses, events = [], []
    for step in range(WARM_UP_STEPS + STEPS):
        if step == WARM_UP_STEPS:
            torch.cuda.reset_peak_memory_stats()
        start, middle, end = (torch.Event("cuda", enable_timing=True) for _ in range(3))
        start.record()
        loss = model(input_ids=tokens, labels=tokens).loss
        loss.backward()
        middle.record()
        optimizer.step()
        optimizer.zero_grad()
        end.record()
        losses.append(loss.detach())
        events.append((start, middle, end))
    torch.cuda.synchronize()
    return Result(
        torch.cuda.get_device_name(),
        statistics.median(start.elapsed_time(end) for start, _, end in events[WARM_UP_STEPS:]),
        statistics.median(start.elapsed_time(middle) for start, middle, _ in events[WARM_UP_STEPS:]),
        torch.cuda.max_memory_allocated() / 2**30,
        losses[0].item(),
        losses[-1].item(),
    )


def table(results: dict[tuple[str, str], Result], batch: int, length: int) -> str:
    lines = [
        f"# A training step on {batch} sequences of {length} tokens",
        "",
        f"{next(iter(results.values())).device}, PyTorch {torch.__version__}, Transformers {transformers.__version__}, "
        f"Liger {importlib.metadata.version('liger-kernel')}. Times are medians of {STEPS} steps.",
        "",
        "| model | patch | step, ms | over fusekit's | without AdamW, ms | peak, GiB | first loss | last loss |",
        "|---|---|--:|--:|--:|--:|--:|--:|",
    ]
    for (name, variant), row in results.items():
        ratio = row.step_ms / results[name, "fusekit"].step_ms
        lines.append(
            f"| {name} | {variant} | {row.step_ms:.1f} | {ratio:.2f}x | {row.gradients_ms:.1f} | {row.peak_gib:.2f} "
            f"| {row.first_loss:.3f} | {row.last_loss:.3f} |"
        )
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--length", type=int, default=2048)
    parser.add_argument("--out", type=Path, help="a file for the table, in Markdown")
    args = parser.parse_args()
    results = {}
    for name in MODELS:
        for variant in VARIANTS:
            # This process never touches the GPU, so it may fork, which saves each child the imports.
            with multiprocessing.get_context("fork").Pool(1) as pool:
                results[name, variant] = pool.apply(measure, (name, variant, args.batch, args.length))
            print(f"{name}, {variant}: {results[name, variant].step_ms:.1f} ms", flush=True)
    text = table(results, args.batch, args.length)
    print(text, end="")
    if args.out:
        args.out.write_text(text)


if __name__ == "__main__":
    main()

"""A tiny model of each family, and what the tests compare."""

import collections
import copy
import importlib.util
import os
import unittest

import torch
from cases import DeviceTest
from torch.utils._python_dispatch import TorchDispatchMode

import fusekit

MISSING = [name for name in ("transformers", "peft", "accelerate") if importlib.util.find_spec(name) is None]
VOCABULARY = 104

LLAMA = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "rms_norm_eps": 1e-3,
}
FAMILIES = {
    "llama": LLAMA | {"mlp_bias": True, "tie_word_embeddings": True},
    "mistral": LLAMA | {"sliding_window": 4},
    "qwen2": LLAMA,
    "qwen3": LLAMA,
    "gemma2": LLAMA | {"sliding_window": 4, "final_logit_softcapping": 2.0, "attn_logit_softcapping": 3.0},
    "gpt2": {"vocab_size": VOCABULARY, "n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 64},
}


def tiny(family, device="cpu", **changes):
    import transformers

    tokens = {"bos_token_id": 0, "eos_token_id": None, "pad_token_id": None}
    config = transformers.AutoConfig.for_model(family, **FAMILIES[family] | tokens | changes)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():  # so that no norm or bias is neutral
        parameter.data.add_(torch.randn_like(parameter), alpha=0.1)
    return model.to(device)


def with_patched_copy(model):
    patched = copy.deepcopy(model)
    fusekit.patch(patched)
    return model, patched


def batch(device="cpu"):
    tokens = torch.randint(VOCABULARY, (2, 9), generator=torch.Generator().manual_seed(1)).to(device)
    mask = torch.ones_like(tokens)
    mask[1, 6:] = 0
    return {"input_ids": tokens, "attention_mask": mask, "labels": tokens.masked_fill(mask == 0, -100)}


def gradients(model):
    return {name: parameter.grad for name, parameter in model.named_parameters() if parameter.requires_grad}


def step(model, **inputs):
    """The loss, the logits and every gradient. The seed is for dropout."""
    torch.manual_seed(2)
    model.zero_grad()
    outputs = model(**inputs)
    outputs.loss.backward()
    return {"loss": outputs.loss, "logits": outputs.logits} | gradients(model)


class Calls(TorchDispatchMode):
    """Counts fusekit's ops by name, and as `logits` the products whose result is as wide as the vocabulary."""

    def __init__(self):
        super().__init__()
        self.counts = collections.Counter()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if any(kind.__name__ == "LazyLogits" for kind in types):
            return NotImplemented
        result = op(*args, **kwargs or {})
        if op.namespace == "fusekit":
            self.counts[op._opname] += 1
        elif op._opname in ("mm", "addmm", "bmm", "linear") and result.shape[-1] == VOCABULARY:
            self.counts["logits"] += 1
        return result


def assert_near(actual, expected, tolerance=1e-4):
    """Each tensor's error is small beside that tensor, in norm."""
    assert actual.keys() == expected.keys()
    for name, want in expected.items():
        got = actual[name]
        assert (got.dtype, got.shape) == (want.dtype, want.shape), name
        error = (got.double() - want.double()).norm().item()
        assert error <= tolerance * want.double().norm().item() + 1e-7, (name, error, want.norm().item())


class PatchTest(DeviceTest):
    def setUp(self):
        if MISSING and os.environ.get("FUSEKIT_REQUIRE_TRANSFORMERS") == "1":
            self.fail(f"FUSEKIT_REQUIRE_TRANSFORMERS=1, but {MISSING[0]} is not installed")
        if MISSING:
            raise unittest.SkipTest(f"needs {', '.join(MISSING)}")
        super().setUp()

    def assert_same_step(self, model, patched, tolerance=1e-4, **changes):
        inputs = batch(self.device) | changes
        assert_near(step(patched, **inputs), step(model, **inputs), tolerance)

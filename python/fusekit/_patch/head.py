"""The output layer and its loss.

The model's own forward runs, with an `lm_head` that computes nothing and a `loss_function` that starts from the hidden
states. If that forward does anything else to the logits, it thereby computes them, and gets the usual loss.
"""

import functools
import inspect
from typing import Any

import torch
from torch import Tensor

from .. import functional
from .._inspect import linear_obstacle
from .common import LLAMA_LIKE, Description, Forward, Fusion, StandIn, can_run, classes, reasons, uses
from .lazy_logits import keep_readable_after_backward, lazy_logits, soft_capped


class _Head:
    """The `lm_head` and the `loss_function` of one call."""

    def __init__(self, model: Any, softcap: float | None) -> None:
        self.model, self.softcap = model, softcap
        self.hidden: Tensor | None = None
        self.logits: Tensor | None = None

    def project(self, hidden: Tensor) -> Tensor:
        layer = self.model.lm_head
        if type(hidden) is not Tensor or not can_run(hidden) or hidden.device != layer.weight.device:
            return soft_capped(layer(hidden), self.softcap)
        self.hidden, self.logits = hidden, lazy_logits(hidden, layer, self.softcap)
        return self.logits

    def loss(self, logits: Tensor, labels: Tensor, vocab_size: int, **options: Any) -> Any:
        hidden, layer = self.hidden, self.model.lm_head
        ignore_index, count = options.get("ignore_index", -100), options.get("num_items_in_batch")
        target = options.get("shift_labels")
        if target is None:
            target = torch.nn.functional.pad(labels, (0, 1), value=ignore_index)[..., 1:]
        fits = target.numel() * vocab_size == logits.numel() and vocab_size == logits.shape[-1]
        if hidden is None or logits is not self.logits or not fits or target.dtype != torch.int64:
            return self.model.loss_function(logits, labels, vocab_size, **options)

        loss = functional.linear_cross_entropy(
            hidden,
            layer.weight,
            target.reshape(hidden.shape[:-1]).to(hidden.device),
            bias=layer.bias,
            reduction="mean" if count is None else "sum",
            ignore_index=ignore_index,
            softcap=self.softcap,
        ).float()
        keep_readable_after_backward(loss, layer)
        return loss if count is None else loss / (count.to(loss.device) if torch.is_tensor(count) else count)


def _obstacle(model: Any) -> str | None:
    function = model.loss_function
    name = f"{getattr(function, '__module__', '')}.{getattr(function, '__name__', '')}"
    is_usual = name == "transformers.loss.loss_utils.ForCausalLMLoss" and not hasattr(function, "__wrapped__")
    return reasons(lm_head=linear_obstacle(model.lm_head), loss_function=None if is_usual else "is not the usual one")


def _compiles_whole_graph() -> bool:
    from torch._dynamo.symbolic_convert import InstructionTranslator

    translator = InstructionTranslator.current_tx()
    return bool(translator.one_graph or translator.error_on_graph_break)


def _make_forward(cls: Any) -> Forward:
    labels_at = list(inspect.signature(cls.forward).parameters).index("labels") - 1
    has_softcap = "final_logit_softcapping" in inspect.unwrap(cls.forward).__code__.co_names
    # Lazy logits cannot leave a compiled graph, so the head stays out of it, or unfused if nothing may stay out.
    compiles_whole_graph = torch.compiler.assume_constant_result(_compiles_whole_graph)  # type: ignore[no-untyped-call]
    project, loss = torch.compiler.disable(_Head.project), torch.compiler.disable(_Head.loss)  # type: ignore[no-untyped-call]

    def is_traced() -> bool:
        if torch.compiler.is_dynamo_compiling():
            return bool(compiles_whole_graph())
        return torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0

    def forward(model: Any, *args: Any, **kwargs: Any) -> Any:
        labels = args[labels_at] if len(args) > labels_at else kwargs.get("labels")
        if labels is None or is_traced() or _obstacle(model):
            return cls.forward(model, *args, **kwargs)
        head = _Head(model, model.config.final_logit_softcapping if has_softcap else None)
        stand_in = StandIn(
            model,
            lm_head=functools.partial(project, head),
            loss_function=functools.partial(loss, head),
            config=StandIn(model.config, final_logit_softcapping=None),
        )
        return cls.forward(stand_in, *args, **kwargs)

    return forward


def _describe(model: Any) -> Description:
    left = _obstacle(model)
    return None if left else "linear_cross_entropy", left


FUSIONS = dict.fromkeys(
    classes("ForCausalLM", *LLAMA_LIKE, "gemma2") + classes("LMHeadModel", "gpt2"),
    Fusion(_make_forward, _describe, uses("lm_head", "loss_function")),
)

"""How a provider's function is called in one case."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._library import ops
from . import Case, Provider

# A dtype passes through the dispatcher as its number in c10::ScalarType.
_DTYPES = {5: torch.float16, 6: torch.float32, 7: torch.float64, 15: torch.bfloat16}


class Input(NamedTuple):
    model: Tensor  # on the meta device
    differentiable: bool
    written: bool


class Argument(NamedTuple):
    name: str
    inputs: list[int]  # if there are any, the argument is that input, or the list of those
    is_list: bool
    constant: Any
    at_default: bool

    def value(self, tensors: Sequence[Tensor]) -> Any:
        if self.is_list:
            return [tensors[index] for index in self.inputs]
        return tensors[self.inputs[0]] if self.inputs else self.constant


@dataclass(frozen=True)
class Binding:
    provider: Provider
    case: Case
    inputs: list[Input]
    positional: list[Argument]
    keywords: list[Argument]

    def __call__(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        args = [argument.value(tensors) for argument in self.positional]
        result = self.provider.function(*args, **{argument.name: argument.value(tensors) for argument in self.keywords})
        if result is None:
            return [tensor for tensor, spec in zip(tensors, self.inputs, strict=True) if spec.written]
        outputs = list(result) if isinstance(result, tuple | list) else [result]
        if not all(isinstance(output, Tensor) for output in outputs):
            raise TypeError(f"the provider must return tensors, got {', '.join(type(x).__name__ for x in outputs)}")
        return outputs


def bind(provider: Provider, case: Case, inputs: list[Input], arguments: list[Argument]) -> Binding | None:
    """Returns None if the case needs an optional argument that the function lacks."""
    own = getattr(ops, case.op, None)
    schema = {argument.name: argument for argument in own.default._schema.arguments} if own else {}
    signature = inspect.signature(provider.function)
    kinds = [parameter.kind for parameter in signature.parameters.values()]
    Kind = inspect.Parameter
    places = kinds.count(Kind.POSITIONAL_ONLY) + kinds.count(Kind.POSITIONAL_OR_KEYWORD)

    positional: list[Argument] = []
    keywords: list[Argument] = []
    for place, argument in enumerate(arguments):
        declared = schema.get(argument.name)
        if declared and "ScalarType" in str(declared.real_type) and argument.constant is not None:
            argument = argument._replace(constant=_DTYPES[argument.constant])
        is_required = not declared.has_default_value() if declared else bool(argument.inputs)
        if declared and declared.kwarg_only:
            is_taken, group = argument.name in signature.parameters or Kind.VAR_KEYWORD in kinds, keywords
        else:
            is_taken, group = place < places or Kind.VAR_POSITIONAL in kinds or is_required, positional
        if is_taken:
            group.append(argument)
        elif not argument.at_default:
            return None
    try:
        signature.bind(*positional, **{argument.name: argument for argument in keywords})
    except TypeError as error:
        names = ", ".join(argument.name for argument in arguments)
        raise TypeError(f"the provider {provider.name} cannot take ({names}): {error}") from None
    return Binding(provider, case, inputs, positional, keywords)

"""An op on DTensors: each rank runs the fused op, and so its backward, on its own shards."""

from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.utils._pytree import tree_leaves, tree_map_only

from ._axes import RULES, Axes, Labels
from ._library import ops


def _split_label(arguments: dict[str, Any], axes: Axes, mesh_dim: int) -> Hashable:
    """The first label along which an argument is already split over this dimension of the mesh, or None."""
    for name, labels in axes.inputs.items():
        tensor = arguments.get(name)
        placement = tensor.placements[mesh_dim] if isinstance(tensor, DTensor) else None
        if type(placement) is Shard and placement.dim < len(labels) and labels[placement.dim] is not None:
            return labels[placement.dim]
    return None


def _placements(labels: Labels, splits: list[Hashable], unsplit: Placement) -> tuple[Placement, ...]:
    """`unsplit` is for a dimension of the mesh that splits the work, but not a tensor with these labels."""
    return tuple(
        Replicate() if split is None else Shard(labels.index(split)) if split in labels else unsplit for split in splits
    )


def _call_on_shards(name: str, arguments: dict[str, Any]) -> Any:
    op = getattr(ops, name).default
    tensors = [value for value in tree_leaves(arguments) if isinstance(value, Tensor)]
    meshes = {tensor.device_mesh if isinstance(tensor, DTensor) else None for tensor in tensors}
    if len(meshes) > 1 or (mesh := meshes.pop()) is None:
        raise RuntimeError(f"fusekit::{name}: with one DTensor, every tensor must be a DTensor on the same device mesh")
    axes = RULES[name](**arguments)
    splits = [_split_label(arguments, axes, mesh_dim) for mesh_dim in range(mesh.ndim)]

    def local(value: Any, labels: Labels) -> Any:
        def shard(tensor: DTensor) -> Tensor:
            placements = _placements(labels, splits, Replicate())
            placed = tensor if tensor.placements == placements else tensor.redistribute(placements=placements)
            return placed.to_local(grad_placements=_placements(labels, splits, Partial()))

        return tree_map_only(DTensor, shard, value)

    def whole(shard: Tensor, labels: Labels, shape: Any) -> DTensor:
        stride = torch._prims_common.make_contiguous_strides_for(tuple(shape))
        placements = _placements(labels, splits, Partial())
        return DTensor.from_local(shard, mesh, placements, shape=torch.Size(shape), stride=tuple(stride))

    shards = {key: local(value, axes.inputs.get(key, ())) for key, value in arguments.items()}
    result = op(**shards)
    for written in (argument.name for argument in op._schema.arguments if argument.is_write):
        arguments[written].copy_(whole(shards[written], axes.inputs[written], arguments[written].shape))
    outputs = iter(axes.outputs)
    return tree_map_only(Tensor, lambda shard: whole(shard, *next(outputs)), result)


def call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    schema = getattr(ops, name).default._schema.arguments
    arguments = {argument.name: argument.default_value for argument in schema}
    arguments |= dict(zip(arguments, args, strict=False)) | kwargs
    if arguments.get("reduction") != "mean":
        return _call_on_shards(name, arguments)
    # Ranks have different numbers of tokens that count. If none counts, the mean is NaN and its gradients are 0.
    total = _call_on_shards(name, arguments | {"reduction": "sum"})
    count = arguments["target"].ne(arguments["ignore_index"]).sum()
    return total.masked_fill(count == 0, 0) / count

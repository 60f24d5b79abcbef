"""Fused CUDA ops with autograd for PyTorch, modules made of them, and a patch for Hugging Face models."""

from . import _flops, _library, _sharding, nn
from ._flops import PRODUCT_OPS
from ._patch import Report, patch, unpatch
from .functional import (
    Activation,
    add_layer_norm,
    add_rms_norm,
    add_rms_norm_,
    cumsum,
    gated_activation,
    k_update,
    layer_norm,
    linear,
    linear_cross_entropy,
    matmul,
    mlp,
    rms_norm,
    rms_norm_out,
    rope,
    rwkv7_mix,
    token_mix,
    wkv7,
)

__version__: str = _library.VERSION

cmake_prefix_path = str(_library.PREFIX)
"""Where `find_package(fusekit)` finds the C++ library that this package holds."""

_flops.register()
_sharding.register()

__all__ = [
    "PRODUCT_OPS",
    "Activation",
    "Report",
    "add_layer_norm",
    "add_rms_norm",
    "add_rms_norm_",
    "cmake_prefix_path",
    "cumsum",
    "gated_activation",
    "k_update",
    "layer_norm",
    "linear",
    "linear_cross_entropy",
    "matmul",
    "mlp",
    "nn",
    "patch",
    "rms_norm",
    "rms_norm_out",
    "rope",
    "rwkv7_mix",
    "token_mix",
    "unpatch",
    "wkv7",
]

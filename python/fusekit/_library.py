"""Loads libfusekit.so, which registers `torch.ops.fusekit`, unless it was built for another PyTorch."""

import importlib
from pathlib import Path

import torch

_build = importlib.import_module("fusekit._build")

VERSION: str = _build.VERSION
HAS_KERNELS = bool(_build.CUDA_MAJOR)
PREFIX = Path(str(_build.__file__)).parent  # has bin/, lib/, include/ and share/

_REBUILD = (
    "build fusekit again, with `pip install --force-reinstall --no-deps --no-cache-dir PATH_OR_URL_OF_ITS_SOURCE`"
)


def _require_matching_torch() -> None:
    """LibTorch's ABI changes with each minor release. The loader would only name a symbol, or would crash later."""
    minor = ".".join(torch.__version__.split(".")[:2])
    cuda_major = (torch.version.cuda or "").partition(".")[0]
    if minor == _build.TORCH_VERSION and _build.CUDA_MAJOR in ("", cuda_major):
        return
    built = f"PyTorch {_build.TORCH_VERSION}" + (f" for CUDA {_build.CUDA_MAJOR}" if HAS_KERNELS else "")
    found = f"PyTorch {torch.__version__} " + (f"for CUDA {cuda_major}" if cuda_major else "without CUDA")
    raise ImportError(f"fusekit was built against {built}, but this is {found}. Install {built}, or {_REBUILD}.")


def _load() -> None:
    # A second copy of the library would register each op again, which ends the process.
    if hasattr(torch.ops.fusekit, "rms_norm"):
        return
    _require_matching_torch()
    try:
        torch.ops.load_library(str(PREFIX / "lib/libfusekit.so"))  # type: ignore[no-untyped-call]
    except OSError as error:
        raise ImportError(
            f"fusekit was built against another build of PyTorch {_build.TORCH_VERSION} than this one, "
            f"{torch.__version__}, or for another system. Please {_REBUILD}."
        ) from error


_load()
ops = torch.ops.fusekit

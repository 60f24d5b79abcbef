"""One fp16 cuBLASLt call for relu(a @ b + addend). PyTorch's own copies the addend first, so it is slower."""

import ctypes
import functools
from ctypes import byref, c_float, c_int, c_size_t, c_void_p

import torch

from .cases import Call

# From cublasLt.h and library_types.h.
COMPUTE_32F, R_32F, R_16F = 68, 0, 2
DESC_EPILOGUE, EPILOGUE_DEFAULT, EPILOGUE_RELU = 7, 1, 2
PREF_MAX_WORKSPACE_BYTES = 1
HeuristicResult = ctypes.c_uint64 * 12  # starts with the algorithm

WORKSPACE_BYTES = 64 << 20
REQUESTED_RESULTS = 8


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(f"libcublasLt.so.{str(torch.version.cuda).partition('.')[0]}")


def invoke(name: str, *args: object) -> None:
    if status := getattr(library(), f"cublasLt{name}")(*args):
        raise RuntimeError(f"cublasLt{name} returned {status}")


def create(kind: str, *args: object) -> c_void_p:
    made = c_void_p()
    invoke(f"{kind}Create", byref(made), *args)
    return made


@functools.cache
def handle_and_workspace() -> tuple[c_void_p, torch.Tensor]:
    return create(""), torch.empty(WORKSPACE_BYTES, dtype=torch.uint8, device="cuda")


def address(tensor: torch.Tensor) -> c_void_p:
    return c_void_p(tensor.data_ptr())


def matmul(m: int, k: int, n: int, relu: bool, choice: int) -> Call:
    """The product by the algorithm that cuBLASLt's heuristic ranks at `choice`."""
    handle, workspace = handle_and_workspace()
    # cuBLASLt is column-major, so it computes the transposed product.
    b_layout, a_layout, d_layout = (
        create("MatrixLayout", R_16F, c_size_t(rows), c_size_t(columns), c_size_t(rows))
        for rows, columns in ((n, k), (k, m), (n, m))
    )
    op, preference = create("MatmulDesc", COMPUTE_32F, R_32F), create("MatmulPreference")
    epilogue, limit = c_int(EPILOGUE_RELU if relu else EPILOGUE_DEFAULT), c_size_t(WORKSPACE_BYTES)
    invoke("MatmulDescSetAttribute", op, DESC_EPILOGUE, byref(epilogue), c_size_t(4))
    invoke("MatmulPreferenceSetAttribute", preference, PREF_MAX_WORKSPACE_BYTES, byref(limit), c_size_t(8))
    results, found = (HeuristicResult * REQUESTED_RESULTS)(), c_int()
    layouts = (b_layout, a_layout, d_layout, d_layout)
    invoke("MatmulAlgoGetHeuristic", handle, op, *layouts, preference, REQUESTED_RESULTS, results, byref(found))
    if found.value == 0:
        raise RuntimeError("cuBLASLt has no algorithm for this product")
    algorithm = results[choice % found.value]

    def call(a: torch.Tensor, b: torch.Tensor, addend: torch.Tensor | None = None) -> torch.Tensor:
        d = a.new_empty(m, n)
        c, beta = (d, 0.0) if addend is None else (addend, 1.0)
        product = (byref(c_float(1)), address(b), b_layout, address(a), a_layout)
        total = (byref(c_float(beta)), address(c), d_layout, address(d), d_layout)
        stream = c_void_p(torch.cuda.current_stream().cuda_stream)
        invoke("Matmul", handle, op, *product, *total, algorithm, address(workspace), limit, stream)
        return d

    return call

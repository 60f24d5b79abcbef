"""Direct cuBLASLt calls for linear and matmul.

PyTorch's own calls take the heuristic's first algorithm, give it little workspace, and copy a whole addend first.
cuBLASLt is column-major, so it computes the transposed product: D^T = B^T A^T + C^T.
"""

import ctypes
import functools
from ctypes import byref, c_float, c_int, c_size_t, c_void_p, sizeof

import torch

from .cases import ACTIVATIONS, Call, Case

# From cublasLt.h, cublas_api.h and library_types.h.
DATA_TYPES = {torch.float32: 0, torch.float16: 2, torch.bfloat16: 14}
COMPUTE_32F, COMPUTE_32F_FAST_TF32 = 68, 77
DESC_TRANSA, DESC_EPILOGUE, DESC_BIAS_POINTER = 3, 7, 8
EPILOGUE_DEFAULT, EPILOGUE_RELU, EPILOGUE_BIAS = 1, 2, 4
OP_N, OP_T = 0, 1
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


def set_attribute(kind: str, target: c_void_p, attribute: int, value: c_int | c_size_t | c_void_p) -> None:
    invoke(f"{kind}SetAttribute", target, attribute, byref(value), c_size_t(sizeof(value)))


def layout(dtype: torch.dtype, shape: tuple[int, ...]) -> c_void_p:
    """A contiguous matrix, which cuBLASLt sees transposed."""
    rows, columns = shape
    return create("MatrixLayout", DATA_TYPES[dtype], c_size_t(columns), c_size_t(rows), c_size_t(columns))


@functools.cache
def handle_and_workspace() -> tuple[c_void_p, torch.Tensor]:
    return create(""), torch.empty(WORKSPACE_BYTES, dtype=torch.uint8, device="cuda")


def address(tensor: torch.Tensor) -> c_void_p:
    return c_void_p(tensor.data_ptr())


def ranked_algorithm(op: c_void_p, layouts: tuple[c_void_p, ...], choice: int) -> object:
    handle, _ = handle_and_workspace()
    preference = create("MatmulPreference")
    set_attribute("MatmulPreference", preference, PREF_MAX_WORKSPACE_BYTES, c_size_t(WORKSPACE_BYTES))
    results, found = (HeuristicResult * REQUESTED_RESULTS)(), c_int()
    invoke("MatmulAlgoGetHeuristic", handle, op, *layouts, preference, REQUESTED_RESULTS, results, byref(found))
    if found.value == 0:
        raise RuntimeError("cuBLASLt has no algorithm for this product")
    return results[choice % found.value]


def product(case: Case, choice: int) -> Call:
    """A case of linear or matmul, by the algorithm that cuBLASLt's heuristic ranks at `choice`.

    cuBLASLt fuses the bias or the addend, and ReLU. Its GELU is the tanh form, so ATen applies the erf form afterwards.
    """
    handle, workspace = handle_and_workspace()
    is_linear, fuses_relu = case.op == "linear", case.activation == "relu"
    a_shape, b_shape = case.shapes[:2]
    d_shape = (a_shape[0], b_shape[0 if is_linear else 1])
    a_layout, b_layout, d_layout = (layout(case.dtype, shape) for shape in (a_shape, b_shape, d_shape))

    compute = COMPUTE_32F_FAST_TF32 if case.dtype == torch.float32 else COMPUTE_32F
    op = create("MatmulDesc", compute, DATA_TYPES[torch.float32])
    epilogue = (EPILOGUE_BIAS if is_linear else 0) | (EPILOGUE_RELU if fuses_relu else 0)
    set_attribute("MatmulDesc", op, DESC_EPILOGUE, c_int(epilogue or EPILOGUE_DEFAULT))
    set_attribute("MatmulDesc", op, DESC_TRANSA, c_int(OP_T if is_linear else OP_N))
    algorithm = ranked_algorithm(op, (b_layout, a_layout, d_layout, d_layout), choice)

    def call(a: torch.Tensor, b: torch.Tensor, addend: torch.Tensor | None = None) -> torch.Tensor:
        d = a.new_empty(d_shape)
        c, beta = d, 0.0
        if addend is not None and is_linear:
            set_attribute("MatmulDesc", op, DESC_BIAS_POINTER, address(addend))
        elif addend is not None:
            c, beta = addend, 1.0
        factors = (byref(c_float(1)), address(b), b_layout, address(a), a_layout)
        total = (byref(c_float(beta)), address(c), d_layout, address(d), d_layout)
        stream = c_void_p(torch.cuda.current_stream().cuda_stream)
        invoke("Matmul", handle, op, *factors, *total, algorithm, address(workspace), c_size_t(WORKSPACE_BYTES), stream)
        return d if fuses_relu else ACTIVATIONS[case.activation](d)

    return call

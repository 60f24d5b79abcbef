"""The direct cuBLASLt calls, against a model of the library that computes on the CPU what its arguments ask for."""

import ctypes
import unittest
from unittest import mock

import torch

from bench import cases, cublaslt, peers

DTYPES = {0: torch.float32, 2: torch.float16, 14: torch.bfloat16}
TRANSA, EPILOGUE, BIAS_POINTER = 3, 7, 8
BIAS_EPILOGUES, RELU_EPILOGUES = (4, 6), (2, 6)


def at_address(pointer, dtype, count):
    return torch.frombuffer((ctypes.c_char * (count * dtype.itemsize)).from_address(pointer), dtype=dtype)


class Model:
    """A handle is an index into `objects`."""

    def __init__(self):
        self.objects = [None]
        self.algorithms = []
        self.compute_types = set()

    def create(self, made, value):
        made._obj.value = len(self.objects)
        self.objects.append(value)

    def matrix(self, pointer, layout):
        dtype, rows, columns, leading = self.objects[layout.value]
        return at_address(pointer.value, dtype, leading * columns).as_strided((rows, columns), (1, leading))

    def cublasLtMatrixLayoutCreate(self, made, data_type, *sizes):
        self.create(made, (DTYPES[data_type], *(size.value for size in sizes)))

    def cublasLtMatmulDescCreate(self, made, compute_type, scale_type):
        self.compute_types.add((compute_type, DTYPES[scale_type]))
        self.create(made, {})

    def cublasLtMatmulPreferenceCreate(self, made):
        self.create(made, {})

    def cublasLtMatmulDescSetAttribute(self, target, attribute, value, size):
        self.objects[target.value][attribute] = int.from_bytes(ctypes.string_at(value, size.value), "little")

    cublasLtMatmulPreferenceSetAttribute = cublasLtMatmulDescSetAttribute

    def cublasLtMatmulAlgoGetHeuristic(self, handle, op, a, b, c, d, preference, requested, results, found):
        for rank in range(requested):
            results[rank][0] = rank
        found._obj.value = requested

    def cublasLtMatmul(self, handle, op, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, *rest):
        self.algorithms.append(rest[0][0])
        attributes = self.objects[op.value]
        a, b, d = self.matrix(a, a_layout), self.matrix(b, b_layout), self.matrix(d, d_layout)
        total = alpha._obj.value * (a.T if attributes[TRANSA] else a).float() @ b.float()
        if beta._obj.value:
            total += beta._obj.value * self.matrix(c, c_layout)
        if attributes[EPILOGUE] in BIAS_EPILOGUES:
            total += at_address(attributes[BIAS_POINTER], d.dtype, len(d))[:, None]
        d.copy_(total.relu() if attributes[EPILOGUE] in RELU_EPILOGUES else total)


class DirectCalls(unittest.TestCase):
    def expect_eagers_result(self, case):
        model = Model()
        with (
            self.subTest(op=case.op, case=case.label, dtype=case.dtype),
            mock.patch.object(cublaslt, "library", return_value=model),
            mock.patch.object(cublaslt, "handle_and_workspace", return_value=(None, torch.empty(1))),
            mock.patch.object(torch.cuda, "current_stream", return_value=mock.Mock(cuda_stream=0)),
        ):
            for provider in peers.providers_of(case):
                if provider.name.startswith("cublaslt#"):
                    # Small whole numbers make every sum exact, in any order.
                    inputs = [tensor.round() for tensor in case.inputs(False, "cpu")]
                    torch.testing.assert_close(provider.load()(*inputs), case.eager(*inputs))
                    self.assertFalse(provider.runs(cases.BOTH))
            self.assertEqual(model.algorithms, [0, 1, 2])
            self.assertEqual(model.compute_types, {(77 if case.dtype == torch.float32 else 68, torch.float32)})

    def test_linear(self):
        for dtype in DTYPES.values():
            for activation in cases.ACTIVATIONS:
                self.expect_eagers_result(cases.linear_case(3, 5, 7, dtype, activation))

    def test_matmul(self):
        for dtype in (torch.bfloat16, torch.float16):
            for add_relu in (False, True):
                self.expect_eagers_result(cases.matmul_case(3, 5, 7, dtype, add_relu))

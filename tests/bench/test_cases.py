"""The cases, the providers' calls, the warm-up's plan and the handling of failures, on the CPU."""

import contextlib
import io
import os
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import torch

from bench import OPS, cases, peers, runner, scoring, table, timing, warmup


def setUpModule():
    torch.ops.load_library(os.environ["FUSEKIT_LIBRARY"])


class Cases(unittest.TestCase):
    def test_every_case_has_its_own_key(self):
        keys = [(case.op, case.label, case.dtype) for op in OPS for case in cases.cases_of(op)]
        self.assertEqual(len(set(keys)), len(list(cases.standard_cases())))

    def test_rotation(self):
        self.assertEqual(timing.rotation(cases.rms_norm_case(1, 1024)), (128, 128))
        self.assertEqual(timing.rotation(cases.cumsum_case(8, 4, 1024, 256)), (8, 8))
        self.assertEqual(timing.rotation(cases.cumsum_case(8, 4, 16384, 256)), (1, 4))
        self.assertEqual(timing.rotation(cases.k_update_case(8, 8192, 4096)), (1, 1))

    def test_fusekit_is_asked_for_what_eager_computes(self):
        small = [
            cases.k_update_case(2, 3, 16),
            cases.cumsum_case(2, 2, 5, 8),
            cases.rms_norm_case(3, 64),
            cases.add_rms_norm_case(3, 64),
            *(cases.linear_case(4, 8, 16, torch.float32, activation) for activation in cases.ACTIVATIONS),
            *(cases.matmul_case(4, 8, 16, torch.float32, add_relu) for add_relu in (False, True)),
        ]
        for case in small:
            case.dtype = torch.float32
            fusekit = next(provider for provider in peers.providers_of(case) if provider.name == "fusekit")
            for pass_name in case.elements:
                with self.subTest(op=case.op, case=case.label, pass_name=pass_name):
                    torch.manual_seed(0)
                    operands = timing.Operands(case, pass_name, sets=2, device="cpu")
                    torch.testing.assert_close(operands.step(fusekit.load(), 3), operands.step(case.eager, 1))


class Fla(unittest.TestCase):
    def test_the_reverse_scan_is_the_gradient(self):
        def chunk_global_cumsum(s, reverse=False, output_dtype=torch.float):
            self.assertEqual(s.dim(), 4)
            return (s.flip(1).cumsum(1).flip(1) if reverse else s.cumsum(1)).to(output_dtype)

        case = cases.cumsum_case(2, 3, 5, 8)
        case.dtype = torch.float32
        fla = next(provider for provider in peers.providers_of(case) if provider.name == "fla")
        with mock.patch.dict(sys.modules, {"fla.ops.utils.cumsum": mock.Mock(chunk_global_cumsum=chunk_global_cumsum)}):
            call = fla.load()
        for pass_name in (cases.FORWARD, cases.BOTH):
            self.assertTrue(fla.runs(pass_name))
            operands = timing.Operands(case, pass_name, sets=1, device="cpu")
            torch.testing.assert_close(operands.step(call, 0), operands.step(case.eager, 0))


class WarmUp(unittest.TestCase):
    def test_plan_holds_each_compiled_case_once(self):
        for name in warmup.SHARED_CODE:
            planned = [case for task in warmup.plan(OPS, set()) if task.provider == name for case in task.cases]
            timed = [
                (op, i)
                for op in OPS
                for i, case in enumerate(cases.cases_of(op))
                if name in {provider.name for provider in peers.providers_of(case)}
            ]
            self.assertTrue(timed)
            self.assertCountEqual(planned, timed)

    def test_plan_honours_what_is_left_out(self):
        self.assertEqual([task.provider for task in warmup.plan(["cumsum", "linear"], {"compile"})], ["fla"])


class Failures(unittest.TestCase):
    def setUp(self):
        self.path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "peers.csv"
        self.enterContext(contextlib.redirect_stdout(io.StringIO()))
        self.enterContext(mock.patch.object(timing, "Operands"))
        self.enterContext(mock.patch.object(torch.compiler, "reset"))
        self.enterContext(mock.patch.object(timing, "replay_us", return_value=256.0))
        self.capture = self.enterContext(mock.patch.object(timing, "capture"))
        self.runner = runner.Runner(table.Writer(self.path), {"compile"})

    def time_two_cases(self, fla):
        with mock.patch.dict(sys.modules, {"fla.ops.rwkv7.fused_k_update": fla}):
            self.runner.import_peers(cases.k_update_case(1, 1, 8))
            for t in (1, 2):
                self.runner.time_case(cases.k_update_case(1, t, 8))
        times = table.read_times(self.path)
        return times, scoring.summary(times, table.read_notes(self.path))

    def fail_captures_of(self, function):
        def capture(call, operands, calls):
            if function in getattr(call, "args", ()):
                raise RuntimeError("no kernel")

        self.capture.side_effect = capture

    def test_a_peer_that_cannot_be_imported_is_named(self):
        times, summary = self.time_two_cases(fla=None)
        self.assertEqual(list(times.values()), [{"eager": 2.0, "fusekit": 2.0}] * 4)
        self.assertIn("fla did not run on k_update: ModuleNotFoundError", summary)

    def test_a_peer_that_fails_is_named_and_not_built_again(self):
        fla = mock.Mock()
        self.fail_captures_of(fla.fused_k_rwkv7)
        times, summary = self.time_two_cases(fla)
        self.assertEqual(list(times.values()), [{"eager": 2.0, "fusekit": 2.0}] * 4)
        self.assertIn("fla failed on k_update B=1 T=1 D=8 bfloat16 fwd: RuntimeError: no kernel", summary)
        self.assertNotIn("fla failed on k_update B=1 T=2", summary)
        self.assertFalse(self.runner.fusekit_failed)

    def test_our_own_failure_is_not_hidden(self):
        self.fail_captures_of(torch.ops.fusekit.k_update)
        _, summary = self.time_two_cases(mock.Mock())
        self.assertIn("| 0 of 2 | not measured |", summary)
        self.assertTrue(self.runner.fusekit_failed)

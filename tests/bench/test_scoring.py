"""The table's format, the summary and the command line. None of it needs PyTorch."""

import contextlib
import io
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from bench import scoring, table
from bench.table import Key

HEADER = "op,case,dtype,pass,provider,us,GB/s,TFLOP/s\n"


def key(case, pass_name="fwd"):
    return Key("op", case, "float16", pass_name)


class Summary(unittest.TestCase):
    def test_ratio_is_the_fastest_peer_over_our_fastest_form(self):
        found = scoring.compare(key("a"), {"eager": 9, "liger": 6, "fusekit": 4, "fusekit in place": 3})
        self.assertEqual((found.peer, found.ratio), ("liger", 2))

    def test_gives_mean_worst_case_and_peers_of_each_pass(self):
        times = {
            key("a"): {"cublaslt#0": 8, "cublaslt#1": 9, "fusekit": 1},
            key("b"): {"eager": 1, "fusekit": 2},
            key("a", "fwd+bwd"): {"eager": 3, "fusekit": 1},
        }
        text = scoring.summary(times, [])
        self.assertIn("| op | float16 | fwd | 2 | 2.00 | 0.50 at b | cublaslt, eager |", text)
        self.assertIn("| op | float16 | fwd+bwd | 1 | 3.00 | 3.00 at a | eager |", text)

    def test_lists_losses_worst_first_and_no_ties(self):
        times = {key(case): {"eager": us, "fusekit": 10} for case, us in (("near", 9.99), ("far", 5), ("tie", 10))}
        rows = scoring.summary(times, []).partition("loses: 2 of 3")[2]
        self.assertLess(rows.index("| far | float16 | fwd | 10.00 | eager | 5.00 | 0.500 |"), rows.index("| near |"))
        self.assertNotIn("tie", rows)

    def test_names_what_was_not_measured(self):
        times = {key("a"): {"eager": 2, "fusekit": 1}, key("b"): {"eager": 1}, key("c", "fwd+bwd"): {"fusekit": 1}}
        text = scoring.summary(times, ["quack did not run"])
        for part in ("| 1 of 2 | 2.00 |", "| 0 of 1 | not measured |", "| op | b | float16 | fwd |", "- quack did not"):
            self.assertIn(part, text)


class Files(unittest.TestCase):
    def setUp(self):
        self.path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "peers.csv"
        self.enterContext(contextlib.redirect_stdout(io.StringIO()))

    def bench(self, *args):
        return subprocess.run([sys.executable, "-B", "-m", "bench", *args], capture_output=True, text=True)

    def test_rows_and_notes_are_on_disk_at_once(self):
        writer = table.Writer(self.path)
        writer.add(key("a"), {"eager": 2.0}, 4_000_000, 600_000_000)
        writer.add(key("b"), {"fusekit": 1.234}, 1234, None)
        writer.note("two\nlines")
        writer.note("two lines")
        rows = "op,a,float16,fwd,eager,2.00,2000,300\nop,b,float16,fwd,fusekit,1.23,1,\n"
        self.assertEqual(self.path.read_text(), HEADER + rows)
        self.assertEqual(table.read_times(self.path), {key("a"): {"eager": 2.0}, key("b"): {"fusekit": 1.23}})
        self.assertEqual(table.read_notes(self.path), ["two lines"])

    def test_refuses_what_is_not_a_table(self):
        bad_times = [f"{HEADER}op,a,float16,fwd,eager,{us},1,\n" for us in ("fast", "0", "nan", "inf")]
        for text in ("", "a,b\n", HEADER + "op,a\n", *bad_times):
            self.path.write_text(text)
            with self.subTest(text), self.assertRaises(table.TableError):
                table.read_times(self.path)

    def test_summary_command(self):
        self.path.write_text(HEADER + "op,a,float16,fwd,eager,3,1,\nop,a,float16,fwd,fusekit,2,1,\n")
        self.assertIn("1.50 at a", self.bench("summary", self.path).stdout)

    def test_bad_arguments_are_named(self):
        for flag, value in (("--ops", "softmax"), ("--jobs", "0"), ("--lib", "none.so"), ("--out", "peers.txt")):
            with self.subTest(flag):
                result = self.bench("run", flag, value)
                self.assertEqual(result.returncode, 2)
                self.assertIn(f"argument {flag}", result.stderr)

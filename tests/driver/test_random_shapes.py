"""scripts/random_shapes.py, on sizes that suit a CPU."""

import json
import runpy
import subprocess
from collections import Counter
from pathlib import Path

from program import DRIVER, InFolder

SCRIPT = Path(__file__).parents[2] / "scripts/random_shapes.py"


class RandomShapes(InFolder):
    command = ("python3", "-B", SCRIPT, "--driver", DRIVER)

    def drawn(self, folder, *arguments):
        self.fusekit(folder, "--dry-run", *arguments)
        return json.loads((self.folder / folder / "config.json").read_text())["benchmarks"]

    def test_every_op_gets_a_hundred_shapes_that_the_driver_takes(self):
        quick = json.loads((SCRIPT.parents[1] / "configs/quick.json").read_text())["benchmarks"]
        shapes = {(entry["op"], str(entry["shapes"])) for entry in self.drawn("out", "--seed", "1")}
        self.assertEqual(Counter(op for op, _ in shapes), {entry["op"]: 100 for entry in quick})

    def test_a_seed_draws_the_same_shapes_whatever_the_other_ops(self):
        alone = self.drawn("a", "--seed", "1", "--op", "mlp")
        self.assertEqual(alone, [entry for entry in self.drawn("b", "--seed", "1") if entry["op"] == "mlp"])
        self.assertNotEqual(alone, self.drawn("c", "--seed", "2", "--op", "mlp"))

    def test_a_run_is_judged_and_its_folder_is_never_reused(self):
        small = ("--op", "rms_norm", "--count", "1", "--set", "rows=4", "--set", "hidden=64", "--set", "pass=fwd")
        done = subprocess.run([*self.command, "out", *small], cwd=self.folder, capture_output=True, text=True)
        self.assertIn(f"{done.returncode} of 1 cases are under 0.95 of eager", done.stdout, done.stderr)
        self.assertIn("name a new folder", self.fusekit("out", *small, status=2).stderr)

    def test_eager_is_the_faster_of_the_formula_and_aten(self):
        times = {
            1: {"fused": 2, "torch": 8, "aten": 4, "cublaslt": 1},
            2: {"fused": 2, "torch": 1},
            3: {"fused": 2, "torch": None},
            4: {"fused": None, "torch": 1},
        }
        rows = [
            {"op": "a", "params": {"m": m}, "dtype": "bf16", "pass": "fwd", "provider": provider, "median_us": time}
            for m, case in times.items()
            for provider, time in case.items()
        ]
        speedups = runpy.run_path(str(SCRIPT))["speedups_over_eager"](rows)
        self.assertEqual([(speedup, row["params"]["m"]) for speedup, row in speedups], [(0.5, 2), (2, 1)])

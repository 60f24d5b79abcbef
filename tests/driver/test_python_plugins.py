"""`python -m fusekit`, with plug-ins in Python. Each process takes seconds to start, so a test tries many things."""

import subprocess
import sys
from pathlib import Path

from program import DRIVER, InFolder

KERNELS = Path(__file__).with_name("plugins") / "kernels.py"
PEERS = Path(__file__).parents[2] / "bench/peers.py"
NORM = {"op": "rms_norm", "shapes": {"rows": 4, "hidden": 8}}
BOTH = {"passes": ["fwd", "fwd+bwd"]}


class PythonPlugins(InFolder):
    command = (sys.executable, "-m", "fusekit")

    def guests(self, file="out/a.json"):
        return [row for row in self.rows(file) if row["provider"] not in ("fused", "torch", "aten")]

    def test_functions_and_custom_ops_are_providers(self):
        config = self.config(
            NORM | BOTH,
            NORM | {"options": {"weight_offset": 1}},
            NORM | {"shapes": {"rows": 4, "hidden": 16}, "providers": {"op": "kernels::rms_norm"}},
            NORM | {"op": "add_rms_norm", "options": {"in_place": [False, True]}},
            {
                "op": "cumsum",
                "shapes": dict.fromkeys(("batch", "heads", "seq_len", "dim"), 3),
                "options": {"out_dtype": "fp32"},
            },
        )
        done = self.fusekit("run", config, "--plugin", KERNELS, "--plugin", KERNELS, "--out", "out")
        self.assertNotIn("may print", done.stdout)
        rows = self.guests()
        self.assertEqual(
            [row["provider"] for row in rows], ["mine", "rival", "mine", "rival", "op", "mine", "in_place", "scan"]
        )
        for row in rows:
            self.assertEqual(row["role"], "baseline" if row["provider"] == "rival" else "candidate")
            self.assertGreater(row["median_us"], 0)

    def test_a_fault_costs_only_its_own_rows(self):
        config = self.config({"op": "k_update", "shapes": {"batch": 2, "seq_len": 3, "dim": 8}, "passes": "fwd+bwd"})
        done = self.fusekit("run", config, "--plugin", KERNELS, "--out", "out", "--check-only", status=1)
        rows = {row["provider"]: row for row in self.guests("out/a.partial.json")}
        statuses = {name: row["status"] for name, row in rows.items()}
        self.assertEqual(statuses, {"bad_backward": "error", "after_it": "ok", "wrong": "failed", "raises": "error"})
        self.assertIn("list index out of range", rows["bad_backward"]["reason"])
        self.assertEqual(rows["raises"]["reason"], "ZeroDivisionError: division by zero")
        self.assertIn('kernels.py", line', done.stderr)

    def test_a_wrong_plugin_is_refused(self):
        declare = "from fusekit.driver import provider\nprovider('rms_norm', 'mine')"
        for text, words in {
            "def broken(:": "--plugin bad.py: SyntaxError",
            f"{declare}(lambda x: x)": "the provider mine cannot take (x, weight, eps, weight_offset)",
        }.items():
            (self.folder / "bad.py").write_text(text)
            self.assertIn(words, self.fusekit("run", self.config(NORM), "--plugin", "bad.py", status=2).stderr)

    def test_the_program_without_python_says_what_to_use(self):
        self.command = (DRIVER,)
        self.assertIn("python -m fusekit", self.fusekit("list", "--plugin", KERNELS, status=2).stderr)

    def test_compare_takes_a_revision_that_needs_no_build(self):
        plugin = self.folder / "kernels.py"
        plugin.write_text(KERNELS.read_text())
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for arguments in (["init"], ["add", "."], ["commit", "--message", "kernels"]):
            subprocess.run([*git, *arguments], cwd=self.folder, check=True, capture_output=True)
        plugin.write_text(KERNELS.read_text().replace("norm(x, w, 1e-6)", "x"))
        arguments = ("HEAD", ".", self.config(NORM), "--plugin", "kernels.py", "--threshold", "1000")
        done = self.fusekit("compare", *arguments, status=1, XDG_CACHE_HOME=str(self.folder / "cache"))
        self.assertRegex(done.stdout, "mine.*failed|failed.*mine")

    def test_the_peers_join_as_baselines(self):
        environment = {"FUSEKIT_PEERS": "compile", "TORCH_COMPILE_DISABLE": "1", "XDG_CACHE_HOME": str(self.folder)}
        self.fusekit(
            "run",
            "quick",
            "--plugin",
            PEERS,
            "--out",
            "out",
            "--device",
            "cpu",
            "--check-only",
            "--in-process",
            **environment,
        )
        rows = [row for row in self.rows("out/quick.partial.json") if row["provider"] == "compile"]
        ops = {"rms_norm", "add_rms_norm", "k_update", "linear", "mlp", "rope", "token_mix"}
        self.assertLessEqual(ops, {row["op"] for row in rows})
        self.assertEqual({(row["role"], row["status"]) for row in rows}, {("baseline", "ok")})

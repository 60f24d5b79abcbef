"""--plugin, as a kernel's author meets it."""

import json
import re

from program import InFolder, plugin

SAMPLE = plugin("sample")
TWICE = {"op": "twice", "shapes": {"size": 64}}


class Plugins(InFolder):
    def test_a_plugin_adds_workloads_providers_and_ops(self) -> None:
        config = self.config(
            TWICE | {"providers": {"op": "sample::times"}},
            {"op": "rms_norm", "shapes": {"rows": 4, "hidden": [8, 9]}, "options": {"eps": 0.5}},
        )
        self.fusekit("run", config, "--plugin", SAMPLE, "--out", "old")
        rows = self.rows("old/a.json")
        self.assertEqual(
            [row["provider"] for row in rows if row["role"] == "candidate"], ["op", "mine", "guest", "fused", "fused"]
        )
        self.assertTrue(
            all(row["status"] == "ok" and ("speedup" in row) == (row["role"] == "candidate") for row in rows)
        )

        for provider, status in (("mine", 1), ("torch", 0)):
            table = json.loads((self.folder / "old/a.json").read_text())
            row = next(row for row in table["rows"] if row["provider"] == provider)
            row["samples_us"] = [100 * sample for sample in row["samples_us"]]
            row["median_us"] *= 100
            (self.folder / "new.json").write_text(json.dumps(table))
            self.fusekit("diff", "old", "new.json", status=status)

    def test_every_command_that_names_ops_takes_plugins(self) -> None:
        (self.folder / "bare.so").symlink_to(SAMPLE)
        self.assertIn("twice", self.fusekit("list", "--plugin", "bare.so", "--plugin", SAMPLE).stdout)
        self.assertIn("twice", json.loads(self.fusekit("schema", "--plugin", SAMPLE).stdout)["definitions"])

    def test_a_repeated_or_unknown_name_is_refused(self) -> None:
        for fault, words in {
            "workload": "sample.so: there already is a workload named 'rms_norm'",
            "provider": "there already is a provider named 'mine'",
            "host": "'thrice', but there is no such workload",
            "op": "sample.so: Tried to register an operator (sample::times",
        }.items():
            with self.subTest(fault):
                done = self.fusekit("run", self.config(TWICE), "--plugin", SAMPLE, status=2, SAMPLE_FAULT=fault)
                self.assertIn(words, done.stderr)
        self.assertFalse((self.folder / "results").exists())

    def test_a_file_that_cannot_be_loaded_is_refused(self) -> None:
        built = SAMPLE.read_bytes()
        files = {
            "text.so": (b"no library", "file too short"),
            "torch.so": (built.replace(b"for LibTorch 2.", b"for LibTorch 1."), "built against LibTorch 1."),
            "headers.so": (re.sub(rb"\(headers \w{8}", b"(headers 0000000g", built), "(headers 0000000g), but"),
            "symbol.so": (built.replace(b"_ZN5torch7Library", b"_ZN5torch7Librarx"), "this driver's LibTorch"),
        }
        for name, (content, words) in files.items():
            with self.subTest(name):
                (self.folder / name).write_bytes(content)
                self.assertIn(words, self.fusekit("list", "--plugin", name, status=2).stderr)
        self.assertIn("gone.so: there is no such file", self.fusekit("list", "--plugin", "gone.so", status=2).stderr)

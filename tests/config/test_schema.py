"""The shipped JSON Schema agrees with the driver and with the shipped configs."""

import copy
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

try:
    from jsonschema import Draft7Validator
except ImportError:
    Draft7Validator = None

ROOT = Path(__file__).parents[2]
SCHEMA = ROOT / "schema" / "config.schema.json"


def driver(*args):
    return subprocess.run([os.environ["FUSEKIT_DRIVER"], *args], capture_output=True, text=True, check=False)


class Shipped(unittest.TestCase):
    def test_the_schema_is_current(self):
        self.assertEqual(SCHEMA.read_text(), driver("schema").stdout, f"refresh it: fusekit schema > {SCHEMA}")


@unittest.skipIf(Draft7Validator is None, "needs the jsonschema package")
class Validation(unittest.TestCase):
    def setUp(self):
        schema = json.loads(SCHEMA.read_text())
        Draft7Validator.check_schema(schema)
        self.validator = Draft7Validator(schema)

    def test_schema_and_driver_take_every_shipped_config(self):
        files = sorted(ROOT.glob("configs/*.json"))
        self.assertTrue(files)
        for file in files:
            with self.subTest(file.name):
                self.validator.validate(json.loads(file.read_text()))
        self.assertEqual(driver("run", "--dry-run", *files).returncode, 0)

    def test_schema_and_driver_refuse_the_same_mistakes(self):
        good = {"benchmarks": [{"op": "rms_norm", "shapes": {"rows": {"pow2": [1, 4]}, "hidden": [8, 16]}}]}
        changes = [
            {},
            {"op": "rmsnorm"},
            {"dtypes": ["int8"]},
            {"shapes": {"rows": 1}},
            {"shapes": {"rows": 1, "hidden": -1}},
            {"options": {"in_place": "maybe"}},
            {"options": {"reverse": True}},
            {"providers": {"mine": "rms_norm"}},
            {"providers": {"mine": {"op": "fusekit::rms_norm", "role": "judge"}}},
        ]
        for change in changes:
            config = copy.deepcopy(good)
            config["benchmarks"][0].update(change)
            with self.subTest(change), tempfile.NamedTemporaryFile("w", suffix=".json") as file:
                json.dump(config, file)
                file.flush()
                self.assertEqual(self.validator.is_valid(config), not change)
                self.assertEqual(driver("run", "--dry-run", file.name).returncode, 2 if change else 0)

"""Runs the driver as a process of its own, in an empty folder."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

DRIVER = Path(os.environ["FUSEKIT_DRIVER"])


def plugin(name: str) -> Path:
    return Path(os.environ["FUSEKIT_PLUGINS"]) / f"libplugin_{name}.so"


class InFolder(unittest.TestCase):
    command: tuple[str | Path, ...] = (DRIVER,)

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def config(self, *benchmarks: dict[str, Any], name: str = "a") -> str:
        (self.folder / f"{name}.json").write_text(json.dumps({"benchmarks": benchmarks}))
        return f"{name}.json"

    def fusekit(self, *arguments: str | Path, status: int = 0, **environment: str) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [*self.command, *arguments],
            cwd=self.folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            check=False,
            start_new_session=True,
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done

    def rows(self, file: str) -> list[dict[str, Any]]:
        return json.loads((self.folder / file).read_text())["rows"]

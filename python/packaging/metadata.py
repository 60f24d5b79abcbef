"""The wheel's version and requirements, for scikit-build-core. As a program, it prints the PyTorch to build against.

The libraries only run with the minor release of PyTorch that they were built against. So that is the release which the
environment already has, though pip's isolation hides it from the build. If there is none, it is the tested release.
"""

import importlib.util
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
PRINT_TORCH = "import importlib.util as u; s = u.find_spec('torch'); print(s and s.origin or '')"


def _first_match(pattern: str, file: Path) -> str:
    return str(re.findall(pattern, file.read_text())[0])


def torch_folder() -> Path | None:
    # pip isolates a build through PYTHONPATH and PYTHONNOUSERSITE, which -E ignores.
    spec = importlib.util.find_spec("torch")
    origin = spec and spec.origin or subprocess.check_output([sys.executable, "-E", "-c", PRINT_TORCH], text=True)
    return Path(origin.strip()).parent if origin.strip() else None


def torch_requirement() -> str:
    folder = torch_folder()
    if folder is None:
        return f"torch=={_first_match(r'torch==([0-9]+[.][0-9]+)', ROOT / 'scripts/versions.txt')}.*"
    return f"torch=={_first_match(r'__version__ = .([0-9]+[.][0-9]+)', folder / 'version.py')}.*"


def get_requires_for_dynamic_metadata(settings: Mapping[str, Any]) -> list[str]:
    return [] if torch_folder() else [torch_requirement()]


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    version = _first_match(r"project\(fusekit VERSION (\S+)", ROOT / "CMakeLists.txt")
    return {"version": version, "dependencies": [torch_requirement()]}


def dynamic_wheel(settings: Mapping[str, Any]) -> dict[str, bool]:
    return {"dependencies": True}


if __name__ == "__main__":
    print(torch_folder() or "")

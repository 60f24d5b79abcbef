#!/usr/bin/env bash
# check.sh [WHAT_PIP_INSTALLS]: installs fusekit into a new environment outside the checkout, and uses it there. By
# default it installs the wheel of scripts/wheel. The environment borrows the build's PyTorch, which takes 5 GB.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(readlink -f "$0")")/../../scripts/common.sh"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
(($# > 0)) || { "$root/scripts/wheel" dist && set -- dist/fusekit-*.whl; }

unset PYTHONPATH
python3 -m venv --without-pip environment
site=$(environment/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
torch_site >"$site/torch.pth"
python3 -m pip --python environment/bin/python install --quiet --disable-pip-version-check "$@"
PATH=$scratch/environment/bin:$PATH

python - <<'END'
import pathlib, sys

import fusekit  # before torch
import torch

assert fusekit.linear(torch.ones(2, 3), torch.ones(4, 3), None, "relu").sum() == 24
loaded = {line.split()[-1] for line in open("/proc/self/maps") if "libfusekit" in line}
assert loaded and all(path.startswith(sys.prefix) for path in loaded), loaded
for file in ("py.typed", "include/fusekit/driver.h", "lib/cmake/fusekit/fusekit-config.cmake"):
    assert pathlib.Path(fusekit.cmake_prefix_path, file).exists(), file
END
fusekit run quick --filter k_update --check-only --device cpu --out out

# PyTorch tells its version through this attribute.
if python -c 'import torch; torch.__version__ = "2.3.1"; import fusekit' 2>error; then exit 1; fi
grep -E '^ImportError: fusekit was built against PyTorch 2\.[0-9]+.*, but this is PyTorch 2\.3\.1' error

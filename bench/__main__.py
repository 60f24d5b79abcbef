"""The command line: `python3 -m bench run` times, and `python3 -m bench summary` scores."""

import argparse
import os
import sys
from pathlib import Path

from . import OPS, scoring, table

CACHE_VARIABLES = (
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "FLASHINFER_WORKSPACE_BASE",
    "QUACK_CACHE_DIR",
    "SGLANG_CACHE_DIR",
    "SGLANG_JIT_CACHE_DIR",  # does not follow SGLANG_CACHE_DIR
)


def op_list(text: str) -> tuple[str, ...]:
    ops = tuple(dict.fromkeys(text.split(",")))
    if unknown := [op for op in ops if op not in OPS]:
        raise argparse.ArgumentTypeError(f"unknown op {unknown[0]!r}; the ops are {', '.join(OPS)}")
    return ops


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def existing_file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"no file {text}")
    return Path(text)


def csv_path(text: str) -> Path:
    if Path(text).suffix != ".csv":
        raise argparse.ArgumentTypeError("must end in .csv")
    return Path(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m bench", description="Compares fusekit with its Python-only peers."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    run = commands.add_parser("run", help="time every provider and write a table")
    run.add_argument("--lib", type=existing_file, help="fusekit's shared library; without it only the peers run")
    run.add_argument("--ops", type=op_list, default=OPS, help=f"some of {','.join(OPS)}")
    run.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which takes minutes")
    run.add_argument("--jobs", type=positive, default=1, help="first compile the peers in this many processes")
    run.add_argument("--warm-up-limit", type=positive, default=600, metavar="SECONDS", help="how long those may take")
    run.add_argument("--cache", type=Path, default=Path("build/peer-cache"), help="where compiled kernels are kept")
    run.add_argument("--out", type=csv_path, default=Path("peers.csv"))

    summary = commands.add_parser("summary", help="print a table's ratios as Markdown")
    summary.add_argument("table", type=existing_file)
    return parser.parse_args()


def use_cache(folder: Path) -> None:
    """Call this before importing the peers. Importing SGLang would move the caches, which all processes must share."""
    for variable in CACHE_VARIABLES:
        os.environ[variable] = str(folder.resolve() / variable.partition("_")[0].lower())


def main() -> int:
    args = parse_arguments()
    try:
        if args.command == "summary":
            print(scoring.summary(table.read_times(args.table), table.read_notes(args.table)))
            return 0
        use_cache(args.cache)
        from . import runner  # imports PyTorch, which a summary does without

        return runner.run(args.ops, not args.no_compile, args.lib, args.out, args.jobs, args.warm_up_limit)
    except (OSError, table.TableError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())

"""`python -m benchmarks [suite ...]` prints a table for each suite, then the lowest ratios."""

import importlib
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.harness import Row

HEADER = "| Work | chainrule | Fastest peer | Ratio | Target |\n|---|---|---|---|---|"


def run_suite(name: str) -> list[Row]:
    rows = []
    print(f"\n### {name}\n\n{HEADER}", flush=True)
    for row in importlib.import_module(f"benchmarks.bench_{name}").measure_rows():
        print(row, flush=True)
        rows.append(row)
    return rows


def main() -> None:
    # These variables pin OpenBLAS to an older, slower kernel.
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    paths = sorted(Path(__file__).parent.glob("bench_*"))
    suites = [path.stem.removeprefix("bench_") for path in paths]
    rows = []
    for name in sys.argv[1:] or suites:
        # One process per suite, so that a suite's imports and threads do not slow the next.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows += pool.submit(
                importlib.import_module("benchmarks.__main__").run_suite, name
            ).result()
    print(f"\n### Lowest ratios\n\n{HEADER}")
    print(*sorted((row for row in rows if row.ratio), key=lambda row: row.ratio)[:10], sep="\n")
    print(f"\n{sum(row.misses_target for row in rows)} of {len(rows)} rows missed a target.")


if __name__ == "__main__":
    main()

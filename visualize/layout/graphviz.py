"""Run Graphviz to order and space the cells of each column.

Its input has only numbered boxes without text, so neither labels nor fonts can affect it.
"""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Collection, Sequence
from pathlib import Path

# The Graphviz library cannot be interrupted, so a larger graph runs in a subprocess.
MAX_CELLS_IN_PROCESS = 700
TIMEOUT_SECONDS = 20
# Each network simplex iteration visits every cell. A small picture converges within this limit;
# without one, the time is cubic in the cell count.
MAX_CELL_VISITS = 1_000_000

# The subprocess imports pygraphviz from the same directory, which may not be on its default path.
_SUBPROCESS_SOURCE = (
    "import sys; sys.path.append(sys.argv[1]); import pygraphviz;"
    "graph = pygraphviz.AGraph(string=sys.stdin.read());"
    "sys.stdout.buffer.write(graph.draw(format='plain', prog='dot'))"
)
_lock = threading.Lock()  # The library keeps its state in globals.
# Otherwise a process forked during a layout would deadlock.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class LayoutTooLargeError(ValueError):
    """A picture exceeds a size or time limit of the layout. `reason` says which."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"this picture is too large to lay out: {reason}. Enable folding (omit fold=False, "
            "or pass a smaller depth=), or select one part with focus="
        )


def compute_cell_centers(
    breadths: Sequence[float],
    segments: Sequence[tuple[int, int, int]],
    ordered_cells: Collection[int],
    gap: float,
) -> list[float]:
    """Return the centre of each cell on the cross axis, in pixels.

    Args:
        breadths: The size of each cell on the cross axis.
        segments: (source, target, weight) for cells in adjacent columns. A higher weight keeps the
            segment straighter.
        ordered_cells: Cells whose incoming segments must keep their order. Other segments are
            reordered only to avoid crossings.
        gap: The minimum distance between cells in a column.
    """
    sources: list[list[tuple[int, int]]] = [[] for _ in breadths]
    for source, target, weight in segments:
        sources[target].append((source, weight))
    # Graphviz's initial order is the declaration order, so declare breadth-first from the outputs.
    visit_order = sorted(set(range(len(breadths))) - {source for source, _, _ in segments})
    seen = set(visit_order)
    for target in visit_order:  # The list is also the queue.
        for source, _ in sources[target]:
            if source not in seen:
                seen.add(source)
                visit_order.append(source)
    iterations_per_cell = MAX_CELL_VISITS / len(breadths) ** 2
    lines = [
        f"digraph{{nodesep={gap / 72:.4f};splines=none;nslimit={min(iterations_per_cell, 20):f};"
    ]
    lines.append('node[shape=box,fixedsize=true,label="",height=.1];')
    lines += [
        f"{i}[width={breadths[i] / 72:.4f}{',ordering=out' * (i in ordered_cells)}];"
        for i in visit_order
    ]
    lines += [
        f"{target}->{source}[weight={weight}];"
        for target in visit_order
        for source, weight in sources[target]
    ]
    centers = [0.0] * len(breadths)
    for line in _run_dot("".join(lines) + "}", len(breadths)).splitlines():
        if line.startswith("node "):
            _, name, x, *_ = line.split()
            centers[int(name)] = round(float(x) * 72)
    return centers


def _run_dot(source: str, cell_count: int) -> str:
    try:
        import pygraphviz
    except ImportError as error:
        executable = shutil.which("dot")
        if executable is None:
            raise ImportError(
                f"drawing needs Graphviz, and pygraphviz did not load ({error}). Run "
                "`pip install pygraphviz`, or install the dot program: `apt install graphviz`, "
                "`apk add graphviz`, `brew install graphviz` or `winget install graphviz`"
            ) from error
        return _run_process([executable, "-Tplain"], source)
    if cell_count > MAX_CELLS_IN_PROCESS:
        site_directory = str(Path(pygraphviz.__file__).parents[1])
        # -P keeps the working directory off the subprocess's import path.
        return _run_process(
            [sys.executable, "-P", "-c", _SUBPROCESS_SOURCE, site_directory], source
        )
    with _lock:
        graph = pygraphviz.AGraph(string=source)
        try:
            return str(graph.draw(format="plain", prog="dot").decode())
        finally:
            graph.close()


def _run_process(command: list[str], source: str) -> str:
    try:
        process = subprocess.run(
            command, input=source, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise LayoutTooLargeError(f"Graphviz did not finish in {TIMEOUT_SECONDS} seconds") from None
    if process.returncode:
        raise RuntimeError(f"Graphviz failed: {process.stderr.strip()[-300:]}")
    return process.stdout

"""`python -m tests.course.refresh [NUMBER ...]` runs the notebooks and saves their outputs."""

import base64
import os
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"


def execute_notebook(notebook):
    """Run every cell in a new kernel, started where JupyterLab would start it."""
    # The tests set a non-interactive backend, but a notebook needs the inline one.
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    NotebookClient(
        notebook, timeout=120, record_timing=False, store_widget_state=False, coalesce_streams=True
    ).execute(cwd=ROOT / "notebooks", env=environment)


def replace_widgets(outputs):
    """Replace the playground with a screenshot and drop other widgets, which need a kernel."""
    for output in outputs:
        if WIDGET_MIME_TYPE not in output.get("data", {}):
            yield output
        elif output.data["text/plain"].startswith("Playground"):
            note = "*This is only a picture. Run the cell to start the playground.*"
            screenshot = base64.b64encode((ROOT / "docs/images/plots/playground.png").read_bytes())
            yield nbformat.v4.new_output("display_data", {"text/markdown": note})
            yield nbformat.v4.new_output("display_data", {"image/png": screenshot.decode()})


def refresh_notebook(path):
    notebook, start_time = nbformat.read(path, 4), time.monotonic()
    execute_notebook(notebook)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = list(replace_widgets(cell.outputs))
    nbformat.write(notebook, path)
    print(
        f"{path.name}: {time.monotonic() - start_time:.1f} s, {path.stat().st_size / 1000:.0f} kB"
    )


if __name__ == "__main__":
    for path in NOTEBOOKS:
        if len(sys.argv) == 1 or int(path.name[:2]) in map(int, sys.argv[1:]):
            refresh_notebook(path)

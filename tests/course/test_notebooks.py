import json
import re
import sys

import nbformat
import pytest

from tests.course.checks import CHECKS, PRELUDE
from tests.course.refresh import NOTEBOOKS, ROOT, WIDGET_MIME_TYPE, execute_notebook

parametrize_notebooks = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def get_code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def get_tags(notebook):
    return [tag for cell in notebook.cells for tag in cell.metadata.get("tags", [])]


@parametrize_notebooks
def test_notebook_passes_its_checks_in_a_new_kernel(path):
    notebook = nbformat.read(path, 4)
    cells, notebook.cells = get_code_cells(notebook), [nbformat.v4.new_code_cell(PRELUDE)]
    for cell in cells:
        checks = [CHECKS[tag] for tag in cell.metadata.get("tags", [])]
        notebook.cells += [cell, *map(nbformat.v4.new_code_cell, checks)]
    execute_notebook(notebook)
    for cell in cells:
        streams = {output.name: output.text for output in cell.outputs if "name" in output}
        assert "stderr" not in streams
        if re.search(r"^check\(", cell.source, re.MULTILINE):
            assert streams["stdout"].startswith("Not answered yet")
        if "LivePlot()" in cell.source:  # All its frames share one output.
            assert ["image/png" in output.data for output in cell.outputs] == [True]


def test_every_check_has_one_cell_and_every_lesson_has_a_check():
    tags = [tag for path in NOTEBOOKS for tag in get_tags(nbformat.read(path, 4))]
    assert sorted(tags) == sorted(CHECKS)
    assert {int(tag.split("-")[1]) for tag in tags if "lesson" in tag} == set(range(1, 17))


@parametrize_notebooks
def test_saved_notebook_has_clean_outputs(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    cells = get_code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert path.stat().st_size < 1_000_000
    outputs = [output for cell in cells for output in cell.outputs]
    mime_type_sets = [set(output.get("data", ())) for output in outputs]
    assert (
        sum(bool(mime_types & {"image/png", "image/svg+xml"}) for mime_types in mime_type_sets) >= 4
    )
    assert not any(WIDGET_MIME_TYPE in mime_types for mime_types in mime_type_sets)
    assert not any(o.output_type == "error" or o.get("name") == "stderr" for o in outputs)
    text = json.dumps(notebook)
    assert not any(prefix in text for prefix in (f"{ROOT}/", "site-packages", sys.prefix + "/lib"))
    for link in re.findall(r"\]\(([\w-]+\.ipynb)\)", text):
        assert (path.parent / link).exists()

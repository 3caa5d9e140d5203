"""The files that a learner reads first stay short, and import no optimisation."""

import ast
from pathlib import Path

import pytest

import autograd

PACKAGE_DIRECTORY = Path(autograd.__file__).parent
LEARNERS_PATH = [
    "core/operation.py",
    "ops/elementwise/arithmetic.py",
    "graph/node.py",
    "graph/value.py",
    "graph/backward.py",
]
MAX_LINE_COUNT = 600
FORBIDDEN_MODULES = (
    "autograd.compiler",
    "autograd.core.eager_jit",
    "autograd.graph.fast_paths",
    "autograd.tracing",
)


def read_source(path):
    return (PACKAGE_DIRECTORY / path).read_text(encoding="utf-8")


def list_imported_names(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_total_line_count_is_within_the_limit():
    line_counts = {path: len(read_source(path).splitlines()) for path in LEARNERS_PATH}
    assert sum(line_counts.values()) <= MAX_LINE_COUNT, line_counts


@pytest.mark.parametrize("path", LEARNERS_PATH)
def test_no_fast_path_or_compiler_module_is_imported(path):
    names = list_imported_names(read_source(path))
    assert [name for name in names if name.startswith(FORBIDDEN_MODULES)] == []

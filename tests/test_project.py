"""The demo, the manual's examples, and the structure of the packages."""

import importlib
import inspect
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PUBLIC_PACKAGES = ["autograd", "nn", "nn.scalar", "nn.estimators", "visualize"]
SOURCE_FILES = [
    path
    for package in ("autograd", "nn", "visualize")
    for path in (ROOT / package).rglob("*")
    if path.suffix in (".py", ".js")
]


def run_python(*args, cwd):
    process = subprocess.run([sys.executable, *args], cwd=cwd, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def extract_examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def test_the_demo(tmp_path):
    printed = run_python(ROOT / "examples" / "demo.py", cwd=tmp_path)
    assert re.findall(r"= (\S+)", printed) == ["220", "2.2", "110", "200"]
    assert float(re.search(r"([\d.]+)%", printed)[1]) >= 97
    assert "Trained with a compiled step." in printed
    assert ">apple<" in (tmp_path / "apple.svg").read_text("utf-8")


@pytest.mark.parametrize("page", list(filter(extract_examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(extract_examples(page)), "utf-8")
    run_python("page.py", cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def list_public_callables(package):
    module = importlib.import_module(package)
    exported = [getattr(module, name) for name in module.__all__]
    methods = [
        member
        for cls in filter(inspect.isclass, exported)
        for name, member in vars(cls).items()
        if inspect.isfunction(member) and not name.startswith("_")
    ]
    return list(filter(callable, exported)), methods


@pytest.mark.parametrize("package", PUBLIC_PACKAGES)
def test_every_public_callable_has_a_signature_and_a_docstring(package):
    exported, methods = list_public_callables(package)
    for function in exported + methods:
        assert isinstance(inspect.signature(function), inspect.Signature)
        assert inspect.getdoc(function), function


@pytest.mark.parametrize("package", PUBLIC_PACKAGES)
def test_docstrings_name_every_parameter(package):
    undocumented = [
        (function, name)
        for function in list_public_callables(package)[0]
        for name in inspect.signature(function).parameters
        if not name.startswith("_") and not re.search(rf"\b{name}\b", get_documentation(function))
    ]
    assert undocumented == []


def get_documentation(function):
    constructor_text = inspect.getdoc(function.__init__) if inspect.isclass(function) else ""
    return f"{inspect.getdoc(function)} {constructor_text}"


def test_no_directory_holds_more_than_16_source_files():
    file_counts = Counter(path.parent for path in SOURCE_FILES)
    assert {directory: count for directory, count in file_counts.items() if count > 16} == {}


def test_import_loads_no_optional_dependency(tmp_path):
    loaded = run_python(
        "-c", "import sys, visualize, nn; print(*sys.modules)", cwd=tmp_path
    ).split()
    optional = {
        "autograd.compiler",
        "llvmlite",
        "matplotlib",
        "sklearn",
        "tqdm",
        "anywidget",
        "torch",
    }
    assert optional.isdisjoint(loaded)

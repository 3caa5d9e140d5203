"""The requirements on simulated platforms, and the Makefile with stand-in interpreters."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from packaging import tags
from packaging.metadata import Metadata
from packaging.utils import parse_wheel_filename

ROOT = Path(__file__).parent.parent
BUILD_SCRIPT = """
import sys
from packaging import tags
from setuptools import build_meta

abi, *platforms = sys.argv[1:]
tags.sys_tags = lambda: tags.cpython_tags((3, 15), [abi], platforms)
build_meta.build_wheel("dist")
"""


def list_glibc_platforms(minor, machine):
    return [f"linux_{machine}", *(f"manylinux_2_{n}_{machine}" for n in range(minor, 16, -1))]


MUSL = ["linux_x86_64", "musllinux_1_2_x86_64", "musllinux_1_1_x86_64"]
BOTH = {"llvmlite", "pygraphviz"}
PLATFORMS = {
    "glibc": ("cp315", list_glibc_platforms(36, "x86_64"), BOTH),
    "glibc-arm": ("cp315", list_glibc_platforms(28, "aarch64"), BOTH),
    "glibc-2.27": ("cp315", list_glibc_platforms(27, "x86_64"), {"llvmlite"}),
    "glibc-2.26": ("cp315", list_glibc_platforms(26, "x86_64"), set()),
    "free-threaded": ("cp315t", list_glibc_platforms(36, "x86_64"), {"llvmlite"}),
    "riscv": ("cp315", list_glibc_platforms(39, "riscv64"), set()),
    "musl": ("cp315", MUSL, set()),
    "freebsd": ("cp315", ["freebsd_15_0_release_amd64"], set()),
    "mac-arm": ("cp315", list(tags.mac_platforms((15, 0), "arm64")), BOTH),
    "mac-intel": ("cp315", list(tags.mac_platforms((15, 0), "x86_64")), {"pygraphviz"}),
    "windows": ("cp315", ["win_amd64"], BOTH),
    "windows-arm": ("cp315", ["win_arm64"], set()),
}


@pytest.mark.parametrize(("abi", "platforms", "expected"), PLATFORMS.values(), ids=PLATFORMS)
def test_only_packages_with_wheels_are_required(abi, platforms, expected, tmp_path):
    for name in "setup.py", "setup.cfg", "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run([sys.executable, "-c", BUILD_SCRIPT, abi, *platforms], cwd=tmp_path, check=True)
    (wheel,) = (tmp_path / "dist").iterdir()
    _, version, _, (tag,) = parse_wheel_filename(wheel.name)
    path = zipfile.Path(wheel, f"chainrule-{version}.dist-info/METADATA")
    requirements = Metadata.from_email(path.read_bytes()).requires_dist
    names = {requirement.name for requirement in requirements if requirement.marker is None}
    assert names & BOTH == expected
    assert {"numpy", "narwhals", "safetensors"} <= names
    assert tag.platform in platforms
    assert (tag.platform in MUSL) == (platforms is MUSL)
    if abi == "cp315" and "pygraphviz" in expected:
        assert tag.platform not in list_glibc_platforms(27, "x86_64")


def run_make(directory, *arguments):
    for name in "Makefile", "setup.cfg", "setup.py":
        shutil.copy(ROOT / name, directory)
    # Under `make test`, these would turn the child into a sub-make with the parent's options.
    inherited = {"MAKEFLAGS", "MAKELEVEL", "MFLAGS"}
    environment = {name: value for name, value in os.environ.items() if name not in inherited}
    return subprocess.run(
        ["make", *arguments], cwd=directory, env=environment, capture_output=True, text=True
    )


def write_old_python(path):
    """Write an executable that runs `-I -c CODE` with `sys.version_info` set to 3.14."""
    path.unlink(missing_ok=True)
    code = "import sys; sys.version_info = (3, 14, 2); exec(sys.argv[-1])"
    path.write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "{code}" "$@"\n')
    path.chmod(0o755)
    return path


@pytest.mark.skipif(os.name != "posix", reason="needs make and sh")
class TestMake:
    @pytest.mark.parametrize("is_installed", [True, False])
    def test_an_old_or_missing_python_gets_one_line(self, is_installed, tmp_path):
        python = write_old_python(tmp_path / "python3") if is_installed else tmp_path / "python3"
        result = run_make(tmp_path, "test", f"PYTHON={python}")
        (line,) = (result.stdout + result.stderr).splitlines()
        assert result.returncode != 0
        assert "Python 3.15" in line and str(python) in line
        assert not (tmp_path / ".venv").exists()

    @pytest.mark.parametrize("interpreter", ["old", "removed", "upgraded"])
    def test_a_stale_venv_gets_one_line(self, interpreter, tmp_path):
        venv.create(directory := tmp_path / ".venv", symlinks=True)
        if interpreter == "old":
            write_old_python(directory / "bin" / "python")
        elif interpreter == "removed":
            (directory / "bin" / "python").unlink()
            (directory / "bin" / "python").symlink_to(tmp_path / "missing")
        else:
            next((directory / "lib").iterdir()).rename(directory / "lib" / "python3.11")
        result = run_make(tmp_path, "--dry-run", "demo", f"PYTHON={sys.executable}")
        (line,) = (result.stdout + result.stderr).splitlines()
        assert result.returncode != 0
        assert "Python 3.15" in line and "delete .venv" in line

    def test_a_current_venv_does_not_need_python3(self, tmp_path):
        venv.create(tmp_path / ".venv", symlinks=True)
        result = run_make(tmp_path, "--dry-run", "demo", "PYTHON=false")
        assert result.returncode == 0
        assert "examples/demo.py" in result.stdout

    @pytest.mark.parametrize("failing_option", ["--index-url", "--unused"])
    def test_torch_comes_from_the_default_index_last(self, failing_option, tmp_path):
        venv.create(tmp_path / ".venv", symlinks=True)
        pip = tmp_path / "pip"
        pip.write_text(f'echo "$*" >>calls\ncase "$*" in *{failing_option}*) exit 1;; esac\n')
        result = run_make(tmp_path, ".venv/has-torch", f"PIP=sh {pip}", "TORCH_INDEX=file:///cpu")
        *cpu_calls, last_call = (tmp_path / "calls").read_text().splitlines()
        assert result.returncode == 0
        assert last_call.startswith("torch>=") and "--index-url" not in last_call
        assert len(cpu_calls) == (sys.platform == "linux")

"""Graphviz runs safely in threads, forks and subprocesses."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.visualize import gallery
from visualize import draw
from visualize.layout import graphviz

ROOT = gallery.__file__.rsplit("tests", 1)[0]


def test_a_new_process_with_no_dot_draws_the_same_bytes():
    code = (
        "import sys, visualize; assert 'matplotlib' not in sys.modules;"
        "from tests.visualize.gallery import build_scalar_xor;"
        "sys.stdout.buffer.write(visualize.draw(build_scalar_xor()).svg.encode())"
    )
    drawn = subprocess.check_output([sys.executable, "-c", code], env={"PATH": ""}, cwd=ROOT)
    assert drawn.decode() == draw(gallery.build_scalar_xor()).svg


def test_threads_draw_the_same_bytes_and_leave_no_file_open():
    graphs = [gallery.build_random_graph(seed, 8) for seed in range(4)]
    expected, open_files = [draw(y).svg for y in graphs], len(os.listdir("/dev/fd"))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda y: draw(y).svg, graphs * 5)) == expected * 5
    assert len(os.listdir("/dev/fd")) <= open_files


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_worker_forked_during_a_layout_can_draw():
    code = """
import os, signal, threading
from autograd import Value
from visualize import draw
from visualize.layout import graphviz
graphviz._lock.acquire()  # As a layout in another thread does, for a moment.
threading.Timer(0.1, graphviz._lock.release).start()
if not os.fork():
    signal.alarm(20)
    os._exit(0 if draw(Value(1) * 2).svg else 1)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)


def test_the_subprocess_finds_pygraphviz_outside_its_default_path(monkeypatch):
    expected, run = draw(gallery.build_apple()).svg, subprocess.run
    monkeypatch.setattr(graphviz, "MAX_CELLS_IN_PROCESS", 0)
    # With -S, the child starts without site-packages.
    monkeypatch.setattr(subprocess, "run", lambda c, **rest: run([c[0], "-S", *c[1:]], **rest))
    assert draw(gallery.build_apple()).svg == expected


def test_without_graphviz_the_error_names_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ImportError, match="apt install graphviz"):
        draw(gallery.build_apple())

"""Fixtures that start Chromium and JupyterLab, for the interactive views."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    """Chromium from PATH. It is per module, since Playwright keeps an event loop running."""
    executable = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if executable is None:
        pytest.skip("needs Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A fresh tab. `page.errors` lists its uncaught exceptions."""
    tab = browser.new_page(viewport={"width": 1300, "height": 1100})
    tab.errors = []
    tab.on("pageerror", lambda error: tab.errors.append(str(error)))
    yield tab
    tab.close()


class JupyterLabServer:
    def __init__(self, notebook_directory, url, token):
        self.notebook_directory, self.url, self.token = notebook_directory, url, token

    def open(self, page, name, cells):
        """Show a new, untrusted notebook. A cell is its source, or an nbformat cell."""
        from nbformat import v4, write

        cells = [v4.new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
        kernel = {"name": "python3", "display_name": "Python 3"}
        write(
            v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}),
            self.notebook_directory / f"{name}.ipynb",
        )
        page.goto(f"{self.url}lab/workspaces/{name}/tree/{name}.ipynb?token={self.token}")
        page.wait_for_selector(".jp-Notebook .jp-Cell", timeout=90_000)

    def run_all(self, page):
        kernel = "jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel"
        page.wait_for_function(f"{kernel}?.connectionStatus === 'connected'", timeout=90_000)
        page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")


@pytest.fixture(scope="module")
def jupyterlab(browser, tmp_path_factory):
    """A server on loopback, with settings of its own and nothing fetched from outside."""
    home, token = tmp_path_factory.mktemp("lab"), secrets.token_hex(16)
    (notebook_directory := home / "notebooks").mkdir()
    directory_variables = [
        "JUPYTER_CONFIG_DIR",
        "JUPYTER_DATA_DIR",
        "JUPYTER_RUNTIME_DIR",
        "IPYTHONDIR",
    ]
    environment = os.environ | {name: str(home / name) for name in directory_variables}
    environment |= {"JUPYTER_TOKEN": token, "PYTHONPATH": str(ROOT)}
    environment.pop("MPLBACKEND", None)
    command = [
        sys.executable, "-m", "jupyterlab", "--no-browser", "--ip=127.0.0.1", "--port=0",
        "--allow-root", "--expose-app-in-browser", f"--ServerApp.root_dir={notebook_directory}",
        "--LabApp.news_url=None", "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]  # fmt: skip
    with (home / "log").open("w") as log:
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 90
        while "is running at" not in (home / "log").read_text():
            assert server.poll() is None and time.monotonic() < deadline, (home / "log").read_text()
            time.sleep(0.1)
        (server_info_file,) = (home / "JUPYTER_RUNTIME_DIR").glob("jpserver-*.json")
        yield JupyterLabServer(
            notebook_directory, json.loads(server_info_file.read_text())["url"], token
        )
    finally:
        server.terminate()
        server.wait(30)

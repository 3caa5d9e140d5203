from types import SimpleNamespace

import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def notebook_output(monkeypatch):
    """Mock a notebook, and return its display messages as ("new" or "update", image) pairs."""
    messages = []

    def display(image, display_id):
        messages.append(("new", image))
        return SimpleNamespace(update=lambda image: messages.append(("update", image)))

    monkeypatch.setattr("visualize.plots.live._is_in_notebook", lambda: True)
    monkeypatch.setattr("IPython.display.display", display)
    return messages

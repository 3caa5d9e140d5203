"""The progress bar of `fit`, in a terminal and in a notebook."""

import sys
import time

import nbclient
import nbformat
import pytest

from tests.nn.helpers import X, each_compile_mode, make_mlp, train_model, y


@each_compile_mode
def test_short_runs_print_nothing(capsys, monkeypatch, compile):
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    train_model(make_mlp(), progress=True, compile=compile)
    assert capsys.readouterr() == ("", "")


@each_compile_mode
def test_slow_run_shows_a_bar_with_its_losses(capsys, monkeypatch, compile):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[-1])
    options = {"callbacks": lambda t: clock.append(t.epoch * 0.3), "validation": (X, y)}
    history = train_model(make_mlp(), progress=True, compile=compile, **options)
    out, err = capsys.readouterr()
    assert not out
    assert "1/3" not in err
    assert "3/3" in err
    assert f"val_loss={history.val_loss[-1]:.3g}" in err


def test_notebook_widget_reports_success_after_an_early_stop(pytestconfig):
    code = """
import nn
stop = lambda training: training.epoch == 4 and training.stop()
options = dict(epochs=9, progress="always", callbacks=[stop], compile=False)
nn.fit(nn.MLP(2, [2]), *nn.datasets.xor(), loss=nn.cross_entropy, **options);
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    nbclient.execute(notebook, cwd=pytestconfig.rootpath, timeout=60)
    (output,) = notebook.cells[0].outputs
    assert "application/vnd.jupyter.widget-view+json" in output.data
    (widgets,) = notebook.metadata.widgets.values()
    (bar,) = [w["state"] for w in widgets["state"].values() if "bar_style" in w["state"]]
    assert (bar["bar_style"], bar["value"]) == ("success", 4)


@each_compile_mode
@pytest.mark.parametrize("streams", [["stderr"], ["stdout"], ["stderr", "stdout"]])
def test_fit_works_without_standard_streams(monkeypatch, streams, compile):
    for stream in streams:
        monkeypatch.setattr(sys, stream, None)
    assert len(train_model(make_mlp(), progress="always", compile=compile).loss) == 3

"""`save` and `load`: PyTorch interchange, resuming, invalid files and atomic writes."""

import json
import os
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import safetensors.torch
import torch

import nn
from tests.nn.helpers import (
    X,
    assert_close,
    assert_equal,
    each_compile_mode,
    make_mlp,
    make_stateful_model,
    train_model,
    y,
)

VERSION_1 = Path(__file__).with_name("format_version_1.safetensors")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "모델.safetensors"


def build_model_pair(dtype):
    def build(library, **options):
        return library.Sequential(
            library.Linear(2, 5, **options), library.BatchNorm1d(5, **options),
            library.PReLU(**options), library.Dropout(), library.LayerNorm(5, **options),
            library.Sequential(library.Linear(5, 2, bias=False, **options)),
        )  # fmt: skip

    return build(nn, dtype=dtype), build(torch.nn, dtype=getattr(torch, dtype))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-4)])
def test_files_round_trip_through_pytorch(path, dtype, tolerance):
    (model, torch_model), rows = build_model_pair(dtype), torch.tensor(X.astype(dtype))
    train_model(model, compile=False)
    nn.save(model, path)
    saved = safetensors.torch.load_file(path)
    assert {k: v.dtype for k, v in saved.items()} == {
        k: v.dtype for k, v in torch_model.state_dict().items()
    }
    torch_model.load_state_dict(saved)
    assert_close(model.predict(X), torch_model.eval()(rows), tolerance)

    torch_model.train()(rows).square().mean().backward()
    torch.optim.SGD(torch_model.parameters(), 0.1).step()
    safetensors.torch.save_model(torch_model, path)
    nn.load(model, str(path))
    assert_close(model.predict(X), torch_model.eval()(rows), tolerance)


@pytest.mark.parametrize("stored_dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_pytorch_half_precision_loads_exactly(path, stored_dtype, dtype):
    model, torch_model = build_model_pair(dtype)
    torch_model(torch.tensor(X.astype(dtype)))
    safetensors.torch.save_model(torch_model.to(stored_dtype), path)
    nn.load(model, path)
    assert_equal(model.state_dict(), dict(torch_model.double().state_dict()))
    assert all(parameter.dtype == dtype for parameter in model.parameters())


def test_weights_too_large_for_float32_are_rejected(path):
    float64_model, float32_model = make_mlp(1), make_mlp(dtype="float32")
    float64_model[2].bias.data = [1e60, 0]
    nn.save(float64_model, path)
    with pytest.raises(ValueError, match=r"2\.bias holds numbers too large"):
        nn.load(float32_model, path)
    assert_equal(float32_model.state_dict(), make_mlp(dtype="float32").state_dict())


def test_loaded_model_shares_no_memory_with_the_file_or_the_state(path):
    model, state = make_mlp(), make_mlp(2).state_dict()
    nn.save(make_mlp(1), path), nn.load(model, path)
    with path.open("rb+") as file:
        file.write(bytes(path.stat().st_size))
    assert_equal(model.state_dict(), make_mlp(1).state_dict())
    model.load_state_dict(state)
    state["0.weight"][:] = 0
    assert_equal(model.state_dict(), make_mlp(2).state_dict())


def test_empty_and_zero_dimensional_parameters(path):
    model, restored = nn.Module(), nn.Module()
    for each, number in (model, 2.0), (restored, 0.0):
        each.empty, each.number = nn.Parameter(np.zeros((0, 3))), nn.Parameter(number)
    nn.save(model, path), nn.load(restored, path)
    assert_equal(restored.state_dict(), {"empty": np.zeros((0, 3)), "number": 2.0})


def test_layers_that_change_no_prediction_may_differ(path):
    for saved, model in [
        (nn.Sequential(*make_mlp(1), nn.Dropout()), make_mlp()),
        (nn.scalar.MLP.from_tensor(make_mlp(1)), nn.scalar.MLP(2, [5, 2], "tanh")),
    ]:
        nn.save(saved, path), nn.load(model, path)
        assert_equal(model.predict(X), saved.predict(X))


def test_checkpoint_from_a_callback_resumes_with_its_column_names(path):
    def checkpoint(training):
        if training.epoch == 2:
            nn.save(training.model, path, optimizer=training.optimizer)

    model, resumed, frame = (
        make_stateful_model(0),
        make_stateful_model(1),
        pd.DataFrame(X, columns=["a", "b"]),
    )
    train_model(model, (frame, y), epochs=4, callbacks=[checkpoint], compile=False)
    nn.load(resumed, path, optimizer=True)
    train_model(resumed, (frame[["b", "a"]], y), epochs=2, seed=None, compile=False)
    assert_equal(resumed.state_dict(), model.state_dict())


def test_tied_weights_that_pytorch_stores_once(path):
    model, torch_model = (
        lib.Sequential(lib.Linear(2, 2), lib.Linear(2, 2)) for lib in (nn, torch.nn)
    )
    model[1].weight, torch_model[1].weight = model[0].weight, torch_model[0].weight
    safetensors.torch.save_model(torch_model, path)
    nn.load(model, path)
    assert_close(model.predict(X), torch_model.double()(torch.tensor(X)))


def test_scalar_models_and_weights_in_any_memory_order(path):
    scalar, restored = (nn.scalar.MLP(2, [3, 1], seed=seed) for seed in (0, 1))
    nn.save(scalar, path), nn.load(restored, path)
    assert_equal(restored.predict(X), scalar.predict(X))
    layer = nn.Linear(2, 3)
    layer.weight.payload = np.arange(6.0).reshape(2, 3).T
    nn.save(layer, path)
    assert safetensors.numpy.load_file(path)["weight"].tolist() == [[0, 3], [1, 4], [2, 5]]


def build_scheduled_model(seed, T_max):
    model = make_stateful_model(seed)
    optimizer = nn.AdamW(model.parameters(), 0.05, amsgrad=not seed)
    return model, nn.CosineAnnealingLR(optimizer, T_max)


@each_compile_mode
@pytest.mark.parametrize("second_seed", [0, None])
def test_resumed_run_equals_an_uninterrupted_one(path, second_seed, compile):
    (expected, expected_schedule), (first, schedule) = (
        build_scheduled_model(0, 9),
        build_scheduled_model(0, 9),
    )
    train_model(expected, schedule=expected_schedule, epochs=7, compile=compile)
    train_model(first, schedule=schedule, epochs=3, compile=compile)
    nn.save(first, path, optimizer=schedule.optimizer, schedule=schedule)
    resumed, schedule = build_scheduled_model(1, 2)
    nn.load(resumed, path, optimizer=schedule.optimizer, schedule=schedule)
    train_model(resumed, schedule=schedule, epochs=4, seed=second_seed, compile=compile)
    assert_equal(resumed.state_dict(), expected.state_dict())
    assert_equal(schedule.optimizer.state_dict(), expected_schedule.optimizer.state_dict())


@each_compile_mode
def test_unseeded_run_resumes_with_the_default_optimizer(path, compile):
    model, resumed = make_stateful_model(0), make_stateful_model(1)
    train_model(model, seed=None, compile=compile)
    nn.save(model, path, optimizer=True), nn.load(resumed, path, optimizer=True)
    assert train_model(resumed, seed=None, compile=compile) == train_model(
        model, seed=None, compile=compile
    )


def test_loading_only_weights_resets_the_default_optimizer(path):
    model = make_mlp()
    nn.save(model, path, optimizer=True)
    expected = train_model(model)
    nn.load(model, path)
    assert train_model(model) == expected


@pytest.mark.parametrize("columns", [["키", "b"], [3, 1], [("a", 1), ("a", 2)]])
def test_feature_names_are_kept(path, columns):
    model, restored, frame = make_mlp(), make_mlp(1), pd.DataFrame(X, columns=columns)
    train_model(model, (frame, y))
    nn.save(model, path), nn.load(restored, path)
    assert_equal(restored.predict(frame.iloc[:, ::-1]), model.predict(X))


def test_file_of_format_version_1_still_loads_and_resumes():
    """The file holds three epochs of this run, on columns named "left" and "right"."""
    (expected, expected_schedule), (model, schedule) = (
        build_scheduled_model(0, 9),
        build_scheduled_model(1, 2),
    )
    nn.load(model, VERSION_1, schedule=schedule)
    frame = pd.DataFrame({"right": X[:, 1], "left": X[:, 0]})
    train_model(model, (frame, y), schedule=schedule, epochs=2, seed=None, compile=False)
    train_model(expected, schedule=expected_schedule, epochs=5, compile=False)
    assert_close(model.predict(X), expected.predict(X), 1e-6)


def replace_metadata(path, metadata):
    safetensors.numpy.save_file(safetensors.numpy.load(path.read_bytes()), path, metadata)


INVALID_FILES = {
    "empty": (lambda p: p.write_bytes(b""), "not a complete"),
    "truncated in the header": (lambda p: p.write_bytes(p.read_bytes()[:40]), "not a complete"),
    "truncated in the data": (lambda p: p.write_bytes(p.read_bytes()[:-1]), "not a complete"),
    "pickle": (lambda p: torch.save({}, p), "not torch.save"),
    "missing": (lambda p: p.unlink(), "No such file"),
    "newer": (
        lambda p: replace_metadata(p, {"chainrule": json.dumps({"version": 2})}),
        "version 2",
    ),
    "metadata": (lambda p: replace_metadata(p, {"chainrule": "{"}), "corrupt"),
    "wider": (lambda p: nn.save(nn.MLP(2, [5, 3], "tanh"), p), r"2.weight has shape \(3, 5\)"),
    "deeper": (lambda p: nn.save(nn.MLP(2, [5, 2, 2], "tanh"), p), "4.weight"),
    "activation": (lambda p: nn.save(nn.MLP(2, [5, 2]), p), r"ReLU\(\) in the file"),
    "last layer": (
        lambda p: nn.save(nn.Sequential(*make_mlp(), nn.Sigmoid()), p),
        r"Sigmoid\(\) in the file, but absent",
    ),
    "custom activation": (lambda p: nn.save(nn.MLP(2, [5, 2], np.cos), p), r"but Tanh\(\) in this"),
    "mask": (
        lambda p: nn.save(nn.Sequential(*make_mlp()[:2], nn.Linear(5, 2, mask=np.eye(2, 5))), p),
        "mask",
    ),
    "no optimiser": (lambda p: nn.save(make_mlp(1), p), "without optimizer="),
    "other optimiser": (
        lambda p: nn.save(model := make_mlp(1), p, optimizer=nn.AdamW(model.parameters())),
        "AdamW",
    ),
    "float8": (
        lambda p: safetensors.torch.save_model(torch.nn.Linear(2, 2).to(torch.float8_e5m2), p),
        "stored as F8_E5M2",
    ),
}


@pytest.mark.parametrize(("invalidate", "message"), INVALID_FILES.values(), ids=INVALID_FILES)
def test_invalid_file_is_reported_and_changes_nothing(path, invalidate, message):
    other, model = make_mlp(1), make_mlp()
    nn.save(other, path, optimizer=nn.Adam(other.parameters(), 0.5))
    invalidate(path)
    optimizer = nn.Adam(model.parameters())
    with pytest.raises((ValueError, OSError), match=message):
        nn.load(model, path, optimizer=optimizer)
    assert_equal(model.state_dict(), make_mlp().state_dict())
    assert optimizer.lr == 1e-3


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_failed_save_leaves_the_old_file_intact(path, monkeypatch, step):
    def fail(*args):
        raise OSError("No space left on device")

    nn.save(make_mlp(), path)
    before = path.read_bytes()
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(OSError, match="No space"):
        nn.save(make_mlp(1), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_unreadable_file_never_replaces_the_old_one(path):
    model = make_mlp(1)
    model._feature_names = ("a" * 10**8, "b")  # As long a header as a million scalar weights.
    nn.save(make_mlp(), path)
    with pytest.raises(OSError, match=r"could not be written.*(?i:header ?too ?large)"):
        nn.save(model, path)
    assert_equal(safetensors.numpy.load_file(path), make_mlp().state_dict())
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_saving_again_keeps_links_and_permissions(path):
    link, plain = path.with_name("latest"), path.with_name("plain")
    nn.save(make_mlp(), path), plain.touch()
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640), link.symlink_to(path)
    nn.save(make_mlp(1), link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert_equal(safetensors.numpy.load_file(path), make_mlp(1).state_dict())


def test_error_names_the_invalid_argument(path):
    with pytest.raises(TypeError, match=r"\(model, path\)"):
        nn.save(make_mlp().state_dict(), path)
    with pytest.raises(FileNotFoundError, match="does not exist"):
        nn.save(make_mlp(), path / "inner")
    with pytest.raises(PermissionError, match="not a writable"):
        nn.save(make_mlp(), path.parent)
    with pytest.raises(ValueError, match="another model"):
        nn.save(make_mlp(), path, optimizer=nn.SGD(make_mlp().parameters()))

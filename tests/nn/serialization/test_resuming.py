"""Checksums, tied weights, and the optimiser state that a resumed run needs."""

import copy

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import safetensors.torch
import torch

import autograd as ag
import nn
from tests.nn.helpers import (
    X,
    assert_close,
    assert_equal,
    each_compile_mode,
    make_mlp,
    train_model,
    y,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def test_every_flipped_bit_is_rejected_or_has_no_effect(path):
    saved = nn.Linear(2, 1, seed=0)
    saved._feature_names = ("a", "b")
    nn.save(saved, path, optimizer=nn.SGD(saved.parameters()))
    content = path.read_bytes()
    data_start = 8 + int.from_bytes(content[:8], "little")
    for index in range(len(content)):
        corrupted = bytearray(content)
        corrupted[index] ^= 1 << (index % 7)
        path.write_bytes(corrupted)
        model = nn.Linear(2, 1, init=0)
        try:
            nn.load(model, path)
        except ValueError:
            assert not model.weight.data.any()
            continue
        assert index < data_start
        assert_equal(model.state_dict(), saved.state_dict())
        assert model._feature_names == ("a", "b")


def test_edited_file_loads_only_without_its_metadata(path):
    nn.save(make_mlp(), path)
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    safetensors.numpy.save_file(make_mlp(1).state_dict(), path, metadata)
    with pytest.raises(ValueError, match=r"checksum.*without its metadata"):
        nn.load(make_mlp(), path)
    safetensors.numpy.save_file(make_mlp(1).state_dict(), path)
    nn.load(model := make_mlp(), path)
    assert_equal(model.state_dict(), make_mlp(1).state_dict())


def test_saving_twice_gives_the_same_bytes(path):
    contents = set()
    for _ in range(4):
        nn.save(make_mlp(), path)
        contents.add(path.read_bytes())
    assert len(contents) == 1


def test_output_kind_is_kept(path):
    saved, model = make_mlp(), make_mlp(1)
    train_model(saved, epochs=1, compile=False)
    nn.save(saved, path)
    nn.load(model, path)
    assert model._output_kind == "logits"


def test_target_names_are_kept(path):
    saved, model, targets = make_mlp(), make_mlp(1), pd.DataFrame(X * [1, 5], columns=["a", "b"])
    options = {"loss": nn.mse_loss, "compile": False}
    train_model(saved, (X, targets), **options)
    nn.save(saved, path, optimizer=True)
    nn.load(model, path, optimizer=True)
    assert train_model(model, (X, targets[["b", "a"]]), **options) == train_model(
        saved, (X, targets), **options
    )


def build_pair(library, layer_name, tying):
    first, second = (getattr(library, layer_name)(2, 2) for _ in range(2))
    if tying == "weight":
        second.weight = first.weight
    return library.Sequential(first, first if tying == "module" else second)


@pytest.mark.parametrize(
    ("layer_name", "tying"), [("Linear", "weight"), ("Linear", "module"), ("LayerNorm", "module")]
)
def test_tied_weights_load_in_pytorch(path, layer_name, tying):
    saved, torch_model = build_pair(nn, layer_name, tying), build_pair(torch.nn, layer_name, tying)
    train_model(saved, epochs=1, compile=False)
    nn.save(saved, path)
    safetensors.torch.load_model(torch_model.double(), path)
    assert_close(saved.predict(X), torch_model.eval()(torch.tensor(X)))
    for model in build_pair(nn, layer_name, tying), build_pair(nn, layer_name, None):
        nn.load(model, path)
        assert_equal(model.predict(X), saved.predict(X))


@pytest.mark.parametrize("tying", ["weight", "module"])
@pytest.mark.parametrize("source", ["file", "state_dict", "PyTorch"])
def test_untied_weights_are_rejected_by_a_tied_model(path, source, tying):
    untied, model = build_pair(nn, "Linear", None), build_pair(nn, "Linear", tying)
    initial_state = model.state_dict()
    if source == "PyTorch":
        safetensors.torch.save_model(build_pair(torch.nn, "Linear", None), path)
    else:
        nn.save(untied, path)
    with pytest.raises(ValueError, match=r"0\.weight and 1\.weight are tied"):
        if source == "state_dict":
            model.load_state_dict(untied.state_dict())
        else:
            nn.load(model, path)
    assert_equal(model.state_dict(), initial_state)


def build_square_model(seed=0, **options):
    """Swapping its layers' parameters changes no shape."""
    return nn.MLP(2, [2, 2], "tanh", seed=seed, **options)


def swap_layers(model):
    return [*model[2].parameters(), *model[0].parameters()]


def start_run():
    model = build_square_model()
    optimizer = nn.AdamW(model.parameters(), 0.05, weight_decay=1.0)
    optimizer.exempt_from_decay([model[0].weight])
    model[2].weight.requires_grad = False
    train_model(model, optimizer=optimizer, epochs=1, compile=False)
    model[2].weight.requires_grad = True
    train_model(model, optimizer=optimizer, epochs=1, compile=False)
    return model, optimizer


@each_compile_mode
@pytest.mark.parametrize("list_parameters", [nn.Module.parameters, swap_layers])
@pytest.mark.parametrize("source", ["file", "state_dict"])
def test_run_resumes_with_its_exemptions_in_any_order(path, source, list_parameters, compile):
    (saved, saved_optimizer), model = start_run(), build_square_model(1)
    optimizer = nn.AdamW(list_parameters(model)).exempt_from_decay([model[2].bias])
    if source == "file":
        nn.save(saved, path, optimizer=saved_optimizer)
        nn.load(model, path, optimizer=optimizer)
    else:
        model.load_state_dict(saved.state_dict())
        optimizer.load_state_dict(saved_optimizer.state_dict())
    train_model(saved, optimizer=saved_optimizer, compile=compile)
    train_model(model, optimizer=optimizer, compile=compile)
    assert_close(model.state_dict(), saved.state_dict(), 1e-12)


def test_optimizer_state_may_load_before_the_weights_only_in_the_same_order():
    (saved, saved_optimizer), model = start_run(), build_square_model(1)
    swapped = nn.AdamW(swap_layers(model))
    with pytest.raises(ValueError, match="another order"):
        swapped.load_state_dict(saved_optimizer.state_dict())
    assert_equal(swapped.state_dict(), nn.AdamW(swap_layers(model)).state_dict())
    optimizer = nn.AdamW(model.parameters())
    optimizer.load_state_dict(saved_optimizer.state_dict())
    model.load_state_dict(saved.state_dict())
    assert_equal(optimizer.state_dict(), saved_optimizer.state_dict())


def test_equal_values_are_matched_by_creation_order():
    saved = [ag.Value(0), ag.Value(0)]
    saved_optimizer = nn.SGD(saved, lr=0, momentum=0.5)
    saved[0].grad, saved[1].grad = 1, 2
    saved_optimizer.step()
    optimizer = nn.SGD(copy.deepcopy(saved)[::-1])
    optimizer.load_state_dict(saved_optimizer.state_dict())
    assert [optimizer.state_dict()[f"{index}.momentum_buffer"] for index in (0, 1)] == [2, 1]


def test_state_of_an_earlier_release_keeps_the_current_exemptions():
    model, optimizer = start_run()
    new_keys = {"exempt_from_decay", "parameter_checksums", "parameter_ranks"}
    state = {key: x for key, x in optimizer.state_dict().items() if key not in new_keys}
    restored = nn.AdamW(model.parameters()).exempt_from_decay([model[0].weight])
    restored.load_state_dict(state)
    assert_equal(restored.state_dict(), optimizer.state_dict())


def test_parameters_outside_the_model_are_resumed(path):
    def build_run(order=1):
        model, scale, shift = make_mlp(), nn.Parameter(np.ones(2)), nn.Parameter(np.zeros(2))
        optimizer = nn.Adam([*model.parameters(), *[scale, shift][::order]], 0.1)

        def compute_loss(logits, labels):
            return nn.cross_entropy(logits * scale + shift, labels)

        return model, {"optimizer": optimizer, "loss": compute_loss, "compile": False}

    (saved, saved_options), (model, options) = build_run(), build_run()
    train_model(saved, (X, y), **saved_options)
    nn.save(saved, path, optimizer=saved_options["optimizer"])
    nn.load(model, path, optimizer=options["optimizer"])
    assert train_model(model, **options).loss == train_model(saved, **saved_options).loss
    model, options = build_run(order=-1)
    with pytest.raises(ValueError, match="another order"):
        nn.load(model, path, optimizer=options["optimizer"])


def test_optimizer_for_other_parameters_is_rejected(path):
    model = build_square_model()
    nn.save(model, path, optimizer=nn.Adam(model[0].parameters()))
    with pytest.raises(ValueError, match=r"trains \['0.weight', '0.bias'\], not \['2.weight'"):
        nn.load(model, path, optimizer=nn.Adam(model[2].parameters()))

"""What a released version saved loads in a fresh process, and training resumes from it."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nn
from tests.compatibility import scenarios

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_fixtures_give_the_results_of_their_release(version):
    command = [sys.executable, "-m", "tests.compatibility.check_fixtures", FIXTURES / version]
    process = subprocess.run(command, cwd=FIXTURES.parents[2], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_weight_file_with_an_architecture_and_a_checksum_still_loads():
    """The file holds `build_model()`, so a change to how layers are summarised fails here."""
    model, expected = scenarios.build_model(), scenarios.build_model()
    model[2].bias.data = 1
    nn.load(model, FIXTURES / "described_model.safetensors")
    np.testing.assert_allclose(model.predict(scenarios.X), expected.predict(scenarios.X))


def test_pickle_of_state_version_1_still_loads():
    """It holds a layer and a graph, so it calls every function that new pickles name."""
    layer, output = pickle.loads((FIXTURES / "state_version_1.pickle").read_bytes())
    output.backward()
    assert type(layer) is nn.Linear
    np.testing.assert_allclose(layer.weight.grad, 2 * layer.weight.data)

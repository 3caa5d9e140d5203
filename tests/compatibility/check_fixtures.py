"""Loads one release's fixtures, uses them, and compares with that release's results."""

import pickle
import sys
from pathlib import Path

import numpy as np


def compare_results(results, expected, name):
    assert len(results) == sum(key.startswith(f"{name}/") for key in expected)
    # Adagrad divides the rounding error in a zero gradient (a bias before a batch norm) by its
    # eps of 1e-10, and that error depends on the processor.
    rtol, atol = (1e-4, 1e-5) if name in ("float32_model", "run_adagrad") else (1e-6, 1e-8)
    for index, result in enumerate(results):
        key = f"{name}/{index}"
        np.testing.assert_allclose(result, expected[key], rtol, atol, err_msg=key)


def check_fixtures(directory):
    # Before any import of the library: a pickle must import whatever it needs.
    objects = {path.stem: pickle.loads(path.read_bytes()) for path in directory.glob("*.pickle")}

    import nn
    from tests.compatibility import scenarios

    expected = np.load(directory / "expected.npz")
    for name in sorted({key.partition("/")[0] for key in expected}):
        _, use = scenarios.SCENARIOS[name]
        repickled = pickle.loads(pickle.dumps(objects[name]))
        compare_results(use(objects[name]), expected, name)
        compare_results(use(repickled), expected, name)
    for name in scenarios.OPTIMIZERS:
        model, schedule = run = scenarios.build_untrained_run(name)
        nn.load(model, directory / f"run_{name}.safetensors", schedule=schedule)
        compare_results(scenarios.resume_run(run), expected, f"run_{name}")


if __name__ == "__main__":
    check_fixtures(Path(sys.argv[1]))

"""Writes one release's fixtures, with the results that the release itself gets from them.

Run it with that release installed: `python -m tests.compatibility.write_fixtures DIRECTORY`.
Further arguments name the scenarios to skip, for features that the release lacks.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

import nn
from tests.compatibility.scenarios import OPTIMIZERS, SCENARIOS, build_run


def write_fixtures(output_directory, skipped_names):
    output_directory.mkdir(parents=True, exist_ok=True)
    expected = {}
    for name, (build, use) in SCENARIOS.items():
        if name in skipped_names:
            continue
        serialized = pickle.dumps(build())
        (output_directory / f"{name}.pickle").write_bytes(serialized)
        results = use(pickle.loads(serialized))
        expected |= {f"{name}/{index}": np.array(result) for index, result in enumerate(results)}
    for name in OPTIMIZERS:
        model, schedule = build_run(name)
        nn.save(model, output_directory / f"run_{name}.safetensors", schedule=schedule)
    np.savez_compressed(output_directory / "expected.npz", **expected)


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]), sys.argv[2:])

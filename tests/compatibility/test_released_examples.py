"""The examples of training, saving and estimators in the docs of 0.2.0 still run unchanged."""

import os
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).with_name("fixtures") / "0.2.0" / "training_examples.txt"


def test_examples_of_the_training_page_run(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    process = subprocess.run(
        [sys.executable, EXAMPLES], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr

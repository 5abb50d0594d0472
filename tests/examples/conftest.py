import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(reference, tmp_path):
    """`run_example("digits", "mnist")` runs it in quick mode on those data sets: its results."""

    def run(name, *data_sets):
        options = ["--quick", "--output", tmp_path]
        for data_set in data_sets:
            reference(f"data/{data_set}")
        options += ["--data", reference("data") if data_sets else tmp_path]
        result = subprocess.run(
            [sys.executable, EXAMPLES / name / "train.py", *options],
            capture_output=True,
            text=True,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
        assert result.returncode == 0, result.stdout + result.stderr
        assert (tmp_path / "picture.png").stat().st_size < 100_000
        return json.loads((tmp_path / "results.json").read_text())

    return run

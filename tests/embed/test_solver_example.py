import os
import runpy
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.test_examples import EXAMPLES, parse_percentages, run_commands, run_example

pytestmark = pytest.mark.integration


def test_learning_saves_solver_calls_and_recovers_from_drift(tmp_path, need):
    output = run_example("solver_on_demand/in_numba.py")
    lines = dict(line.split(": ") for line in output.splitlines())
    figures = {title: parse_percentages(line) for title, line in lines.items()}
    learning = figures["asking and learning"]
    assert learning[0] > 2 * figures["asking"][0]
    assert learning[1] < figures["never asking"][1] / 10
    assert figures["the same, with a restart"] == learning
    assert " 0 mismatches" not in lines["drift, learning"]
    assert figures["drift, learning"][1] < figures["drift, not learning"][1] / 3
    assert figures["after the drift"][1] <= 0.2

    need("mpicc")
    directory = shutil.copytree(EXAMPLES / "solver_on_demand", tmp_path / "example")
    # Open MPI runs four ranks on any machine, and in a container, only with these settings.
    settings = "ALLOW_RUN_AS_ROOT", "ALLOW_RUN_AS_ROOT_CONFIRM", "MCA_rmaps_base_oversubscribe"
    environment = os.environ | {f"OMPI_{name}": "1" for name in settings}
    environment["PRTE_MCA_rmaps_default_mapping_policy"] = ":oversubscribe"
    first, second, ranks = np.reshape(
        parse_percentages(run_commands(directory, environment)), (3, 2)
    )
    assert_allclose((first + second) / 2, learning, atol=0.2)
    assert ranks[0] > learning[0] - 3
    assert ranks[1] < 0.4


def test_default_model_meets_its_targets_over_ten_seeds():
    example = runpy.run_path(EXAMPLES / "solver_on_demand/in_numba.py")
    steps, thresholds = np.arange(example["N_STEPS"]), (example["MIN_PROBABILITY"], 0.01)
    n_rows, n_calls, n_errors, _ = sum(
        example["simulate"](example["fit_initial_model"](seed).kernel_state(), steps, thresholds)
        for seed in range(10)
    )
    assert n_calls / n_rows <= 0.15
    assert n_errors / n_rows <= 0.002

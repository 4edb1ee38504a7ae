"""Damaged dumps and checkpoints give an error, and never a crash or a wrong model."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from fastlvq import kernels
from fastlvq.embed import (
    dump_model,
    export_runtime,
    merge_states,
    read_checkpoint,
    write_checkpoint,
)
from fastlvq.embed.checkpoints import append_checksum
from tests.embed.hosts import SANITIZER_FLAGS
from tests.embed.kinds import KINDS, fit_kind
from tests.io import test_version_2

pytestmark = pytest.mark.integration
N_TRIALS = int(os.environ.get("FASTLVQ_FUZZ_TRIALS", 1500))


@pytest.fixture(scope="module")
def run_fuzzer(tmp_path_factory, need):
    directory = tmp_path_factory.mktemp("fuzz")
    export_runtime(directory)
    flags = [*SANITIZER_FLAGS, "-fsanitize=float-cast-overflow", "-I."]
    command = [need("gcc"), *flags, Path(__file__).with_name("fuzz.c"), "-o", "fuzz"]
    subprocess.run(command, cwd=directory, check=True)

    def run(*contents):
        paths = [directory / str(index) for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        command = [directory / "fuzz", str(N_TRIALS), *paths]
        process = subprocess.run(command, capture_output=True, text=True, timeout=N_TRIALS)
        assert process.returncode == 0, process.stderr
        return int(process.stdout)

    return run


def make_learnt_state(name):
    model, X, y = fit_kind(name)
    state = model.kernel_state()
    for x, class_index in zip(np.asarray(X), model.classes_.searchsorted(y), strict=True):
        kernels.learn_one(state, x, class_index)
    return state


@pytest.mark.parametrize("name", KINDS)
def test_loader_survives_damaged_dumps(name, run_fuzzer):
    assert 0 < run_fuzzer(dump_model(fit_kind(name)[0])) < N_TRIALS


@pytest.mark.parametrize("name", ["online", "relevances"])
def test_c_survives_damaged_checkpoints(name, run_fuzzer):
    checkpoint = write_checkpoint(make_learnt_state(name))
    assert 0 < run_fuzzer(dump_model(fit_kind(name)[0]), checkpoint) < N_TRIALS


def test_c_survives_damaged_checkpoints_of_the_first_format(run_fuzzer):
    checkpoint = (test_version_2.DIRECTORY / "IOLVQ-mixed.checkpoint").read_bytes()
    assert (
        0 < run_fuzzer(dump_model(test_version_2.load_model("IOLVQ-mixed")), checkpoint) < N_TRIALS
    )


def test_python_refuses_or_survives_damaged_checkpoints():
    state, rng = make_learnt_state("relevances"), np.random.default_rng(0)
    valid, x, n_refused = write_checkpoint(state), np.asarray(fit_kind("relevances")[1][0]), 0
    for _ in range(500):
        words = np.frombuffer(valid[:-4], np.int64).copy()
        words[rng.integers(rng.choice([10, 1000, len(words)]))] ^= rng.choice([1, 4, -1, 2**40])
        with pytest.raises(ValueError, match="checksum"):
            read_checkpoint(state, words.tobytes() + valid[-4:])
        try:
            read_checkpoint(state, append_checksum(words.tobytes()))
        except ValueError:
            assert write_checkpoint(state) == valid
            n_refused += 1
            continue
        kernels.learn_one(state, x, 0)
        assert 0 <= kernels.predict_one(merge_states([state, state]), x) < 3
        read_checkpoint(state, valid)
    assert 0 < n_refused < 500

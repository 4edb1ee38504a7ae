"""Python, Numba, the export and the runtime give the same results for every kind of model."""

import importlib
import re
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlvq
from fastlvq import kernels
from fastlvq.embed import dump_model, export_runtime, read_checkpoint, source, write_checkpoint
from tests.data import ROOT
from tests.embed.hosts import THRESHOLDS, WARNING_FLAGS, compute_expected_abstentions
from tests.embed.kinds import KINDS, fit_kind
from tests.embed.libraries import (
    ExportedModel,
    RuntimeModel,
    compile_runtime,
    restore_checkpoint,
    save_checkpoint,
)
from tests.io import test_version_2

pytestmark = [
    pytest.mark.integration,
    pytest.mark.filterwarnings("ignore:X does not have valid feature names"),
]
SOURCE_DIRECTORY = ROOT / "fastlvq/embed/c"
BAD_MODEL, BAD_BUFFER = -11, -12


@pytest.fixture(scope="module")
def runtime(tmp_path_factory, need):
    return compile_runtime(tmp_path_factory.mktemp("runtime"), need("gcc"))


@pytest.fixture(params=["export", "runtime"])
def load_in_c(request, runtime, tmp_path, need):
    if request.param == "export":
        return lambda model, **options: ExportedModel(tmp_path, need("gcc"), model, **options)
    return lambda model, **options: RuntimeModel(runtime, model, **options)


def assert_strided_calls_match(c_model, model, X):
    """Pass `X` and an invalid row in Fortran's order, and compare every output with `model`'s."""
    field = np.asfortranarray(np.vstack([X.reshape(len(X), -1), np.full(X[0].size, np.inf)]), float)
    n = len(field)
    rows, codes, scalars = (field, n, 1, n), np.zeros(n, np.intc), np.zeros(n)

    def assert_codes(expected, mask=slice(None)):
        assert_array_equal(codes[:-1][mask], np.broadcast_to(expected, n - 1)[mask])
        assert codes[-1] == kernels.BAD_VALUE

    def assert_results(actual, expected, rtol=0):
        assert_allclose(actual[:-1], np.reshape(expected, actual[:-1].shape), rtol=rtol)
        assert np.isnan(actual[-1]).all()

    if hasattr(model, "typicality"):
        c_model.call("typicality_strided", *rows, scalars)
        assert_array_equal(scalars, [*model.typicality(X), kernels.BAD_VALUE])
    if hasattr(model, "prototypes_"):
        c_model.call("apply_strided", *rows, codes, scalars)
        assert_codes(model.apply(X))
        if hasattr(model, "transform"):
            assert_results(scalars, model.transform(X).min(axis=1), rtol=1e-5)
        state = model.kernel_state()
        assert [kernels.apply_one(state, x) for x in np.asarray(X)] == [
            *zip(codes[:-1], scalars[:-1], strict=True)
        ]
    if hasattr(model, "predict_interval"):
        tolerances = np.diff(model.predict_interval(X))[..., 0].mean(axis=0) * 0.51
        expected = model.predict_or_abstain(X, tolerances).reshape(n - 1, -1)
        out = np.zeros((n, expected.shape[1]), order="F")
        c_model.call("predict_values_strided", *rows, out, 1, n, codes)
        assert_codes(0)
        assert_results(out, expected.data)
        thresholds = np.ravel(tolerances), 0.01
        c_model.call("predict_values_or_abstain_strided", *rows, out, 1, n, *thresholds, codes)
        assert_codes(expected.mask[:, 0] * kernels.ABSTAINED)
        if hasattr(model, "predict_jacobian"):
            jacobians = np.zeros((n, out.shape[1] * field.shape[1]), order="F")
            c_model.call("predict_jacobian_strided", *rows, out, 1, n, jacobians, 1, n, codes)
            assert_results(jacobians, model.predict_jacobian(X))
        return
    c_model.call("predict_strided", *rows, codes)
    if not hasattr(model, "classes_"):
        assert_codes(model.predict(X))
        return
    assert_codes(model.classes_.searchsorted(model.predict(X)))
    out = np.zeros((n, len(model.classes_)), order="F")
    c_model.call("predict_proba_strided", *rows, out, 1, n, codes)
    assert_results(out, model.predict_proba(X), rtol=1e-12)
    c_model.call("predict_or_abstain_strided", *rows, *THRESHOLDS, codes)
    assert_codes(*compute_expected_abstentions(model, X))
    assert c_model.call("label", 1).decode() == str(model.classes_[1])


@pytest.mark.parametrize("name", KINDS)
def test_c_equals_python_and_numba(name, load_in_c):
    model, X, _ = fit_kind(name)
    assert_strided_calls_match(load_in_c(model), model, X)


def learn_in_both(c_model, state, X, class_indices):
    for x, class_index in zip(np.asarray(X), class_indices.tolist(), strict=True):
        kernels.learn_one(state, x, class_index)
        assert c_model.call("learn", x.astype(float), class_index) == 0


def assert_states_match(model, c_model, state, X):
    restored = read_checkpoint(model.kernel_state(len(state.labels)), save_checkpoint(c_model))
    assert_array_equal(restored.counters, state.counters)
    assert_array_equal(restored.usage, state.usage)
    for name in source.list_fields("FASTLVQ_STATE_ARRAYS"):
        assert_allclose(getattr(restored, name), getattr(state, name), 1e-3, 1e-5, err_msg=name)
    assert_strided_calls_match(c_model, model.with_kernel_state(restored), X)


@pytest.mark.parametrize("name", ["online", "relevances", "two winners"])
def test_c_grows_replaces_and_merges_as_python_does(name, load_in_c):
    model, X, y = fit_kind(name)
    options = {"capacity": len(model.prototypes_) + 3, "insertion_typicality": 0.1}
    c_model, class_indices = load_in_c(model, **options), model.classes_.searchsorted(y)
    initial, states, memories = save_checkpoint(c_model), [], []
    assert initial == write_checkpoint(model.kernel_state(**options))
    for rows in (np.arange(100) % 60, np.arange(50, 100), np.arange(100)[::-3]):
        assert restore_checkpoint(c_model, initial) == 0
        states.append(model.kernel_state(**options))
        learn_in_both(c_model, states[-1], X[rows], class_indices[rows])
        assert_states_match(model, c_model, states[-1], X)
        memories.append(c_model.memory.copy())
    assert len(model.with_kernel_state(states[0]).prototypes_) == options["capacity"]

    memories = np.array(memories)
    assert c_model.call("merge_states", memories, 3) == 0
    assert_states_match(model, c_model, fastlvq.embed.merge_states(states), X)
    pair = np.array([memories[1], c_model.memory])
    assert c_model.call("merge_states", pair, 2) == 0
    expected = fastlvq.embed.merge_states([states[1], fastlvq.embed.merge_states(states)])
    assert_states_match(model, c_model, expected, X)
    merged = save_checkpoint(c_model)
    memories[2, 0] += 1  # the fingerprint
    assert (
        c_model.call("merge_states", memories, 3) == c_model.call("merge_states", memories, 0) == -9
    )
    assert save_checkpoint(c_model) == merged


@pytest.mark.parametrize(("name", "expected"), test_version_2.EXPECTED["restored"].items())
def test_c_restores_released_checkpoints(name, expected, load_in_c):
    model = test_version_2.load_model(name)
    c_model = load_in_c(model)
    checkpoint = (test_version_2.DIRECTORY / f"{name}.checkpoint").read_bytes()
    assert restore_checkpoint(c_model, checkpoint) == 0
    state = read_checkpoint(model.kernel_state(), save_checkpoint(c_model))
    assert_allclose(model.with_kernel_state(state).prototypes_, expected, rtol=1e-6)
    assert write_checkpoint(read_checkpoint(model.kernel_state(), checkpoint)) == save_checkpoint(
        c_model
    )


def test_failed_load_keeps_the_previous_model(runtime):
    model, X, _ = fit_kind("tree")
    c_model = RuntimeModel(runtime, model)
    other, other_rows, _ = fit_kind("mixture")
    data = np.frombuffer(dump_model(other), np.uint8).copy()
    assert c_model.call("load", data, data.size - 1) == c_model.call("load", data, 0) == BAD_MODEL
    assert c_model.call("load", np.append(data[:1], data)[1:], data.size) == BAD_BUFFER
    assert_strided_calls_match(c_model, model, X)
    assert c_model.call("load", data, data.size) == 0
    assert_strided_calls_match(c_model, other, other_rows)


def test_runtime_refuses_calls_for_another_kind_of_model(runtime):
    tree, regressor, clusterer, online = (
        RuntimeModel(runtime, fit_kind(name)[0])
        for name in ("tree", "leaf means", "quantizer", "online")
    )
    x, out = np.array(fit_kind("tree")[1][-1], float), np.zeros(64)
    assert {
        tree.call("apply", x, out),
        tree.call("predict_values", x, out),
        regressor.call("predict", x),
        regressor.call("predict_jacobian", x, out, out),
        clusterer.call("predict_or_abstain", x, 0.8, 0.01),
    } == {kernels.UNSUPPORTED}
    assert tree.call("typicality", x) == kernels.NO_TYPICALITY
    assert tree.call("learn", x, 0) == tree.call("start", out, out.nbytes) == kernels.CANNOT_LEARN
    assert online.call("start", out, out.nbytes) == BAD_BUFFER


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_each_source_file_compiles_alone(compiler, need):
    flags = ["-std=c99", "-fsyntax-only", "-Wshadow", "-Wconversion", *WARNING_FLAGS]
    for path in SOURCE_DIRECTORY.glob("*.[ch]"):
        command = [need(compiler), *flags, "-Wno-sign-conversion", "-xc", "-"]
        assert subprocess.run(command, input=f'#include "{path}"\n', text=True).returncode == 0, (
            path
        )


def test_sources_pass_clang_tidy(need):
    command = [need("clang-tidy"), "--quiet", *SOURCE_DIRECTORY.glob("*.c"), "--", "-std=c99"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout


def test_c_constants_equal_those_of_the_kernels(tmp_path, need):
    modules = (
        "kernels.tree.nodes embed.fields models.calibration models.stream kernels.gradient.mixture "
        "kernels.neighbors.duplicates kernels.one_row.learning kernels.one_row.states "
        "kernels.online.rules kernels.preprocessing.encodings kernels.probabilities.calibration "
        "kernels.probabilities.decisions kernels.probabilities.novelty kernels.simd.tiles "
        "kernels.probabilities.recalibration kernels.probabilities.support "
        "kernels.regression.mixture"
    )
    expected = {"TILE_BYTES": 64}
    for module in modules.split():
        expected |= vars(importlib.import_module(f"fastlvq.{module}"))
    text = re.sub(r"(?s)/\*.*?\*/", "", (SOURCE_DIRECTORY / "constants.h").read_text())
    names = sorted(set(re.findall(r"\b[A-Z]\w+", text)) - {"FASTLVQ_CONSTANTS_H"})
    prints = "".join(f'printf("%a ", (double){name});' for name in names)
    code = f'#include <stdio.h>\n#include "constants.h"\nint main(void) {{ {prints} }}'
    command = [need("gcc"), "-I", SOURCE_DIRECTORY, "-xc", "-", "-o", tmp_path / "host"]
    subprocess.run(command, input=code, text=True, check=True)
    values = map(float.fromhex, subprocess.check_output(tmp_path / "host", text=True).split())
    assert dict(zip(names, values, strict=True)) == {name: float(expected[name]) for name in names}
    codes = {name: value for name, (value, _) in source.list_status_codes().items()}
    assert all(codes[name] == getattr(kernels, name) for name in codes.keys() & kernels.__all__)


def test_no_model_name_collides_with_an_internal_function():
    suffixes = tuple(f"_{name}" for name in [*source.list_functions(), "state"])
    text = "".join(path.read_text() for path in SOURCE_DIRECTORY.glob("*.[ch]"))
    names = re.findall(r"(?m)^(?:static|INTERNAL) [^(=]*?(\w+)\(", text)
    assert len(names) > 50
    # export_c refuses the model name "fastlvq", which is the prefix of the runtime's functions.
    internal_names = [name for name in names if not name.startswith("fastlvq_")]
    assert [name for name in internal_names if name.endswith(suffixes)] == []


FORTRAN_HOST = """
program host
  use, intrinsic :: iso_c_binding
  use fastlvq_runtime_module
  implicit none
  type(fastlvq_model) :: model
  integer(c_int8_t), allocatable, target :: bytes(:)
  real(c_double) :: field(100, 3), out(100, 3)
  integer(c_int) :: classes(100), i, unit, n_bytes
  inquire(file="model", size=n_bytes)
  allocate(bytes(n_bytes))
  open(newunit=unit, file="model", access="stream")
  read (unit) bytes
  read *, field
  if (fastlvq_load(model, bytes, size(bytes, kind=c_size_t)) /= 0) error stop
  do concurrent (i = 1:100)
    call fastlvq_predict_proba_strided(model, field(i, 1), 1_c_size_t, 1_c_size_t, 100_c_size_t, &
      out(i, 1), 1_c_size_t, 100_c_size_t, classes(i))
  end do
  print *, out, fastlvq_label(model, 2)
end program
"""


def test_fortran_loads_a_model_and_calls_it_concurrently(tmp_path, need):
    model, X, _ = fit_kind("local maps")
    _, c_path, module = export_runtime(tmp_path)
    (tmp_path / "model").write_bytes(dump_model(model))
    (tmp_path / "host.f90").write_text(FORTRAN_HOST)
    subprocess.run([need("gcc"), "-c", c_path], cwd=tmp_path, check=True)
    files = module, "host.f90", "fastlvq_runtime.o"
    subprocess.run(
        [need("gfortran"), "-std=f2008", *WARNING_FLAGS, *files], cwd=tmp_path, check=True
    )
    text = " ".join(map(str, np.ravel(X, "F")))
    output = subprocess.check_output(
        tmp_path / "a.out", cwd=tmp_path, input=text, text=True
    ).split()
    assert_array_equal(np.array(output, float), [*model.predict_proba(X).ravel("F"), 2])

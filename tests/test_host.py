"""Behaviour inside another program: imports, output, threads, fork, Ctrl-C and memory."""

import ast
import signal
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fastlvq
from tests.catalogue import ESTIMATORS, create_seeded
from tests.data import ROOT, make_blobs
from tests.processes import run_python, start_python, wait_for_output

# A part of the package imports only from its own layer and those before it.
LAYERS = [
    {"extras"},
    {"kernels"},
    {"parallel"},
    {"preprocessing"},
    {"neighbors", "symbolic"},
    {"models"},
    {"model_selection", "inspection", "io"},
    {"cluster", "tree", "editing"},
    {"lvq", "gradient", "regression"},
    {"estimators"},
    {"datasets", "plot", "study", "distributed"},
    {"embed"},
]
# The same for the directories of `kernels`.
KERNEL_LAYERS = [
    {"runtime"},
    {"simd"},
    {"preprocessing"},
    {"neighbors", "probabilities"},
    {"online", "gradient", "cluster", "editing", "tree"},
    {"regression"},
    {"one_row", "inspection"},
]


def iterate_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    ("package", "layers"), [("fastlvq", LAYERS), ("fastlvq.kernels", KERNEL_LAYERS)]
)
def test_imports_run_one_way(package, layers):
    layer_of = {part: number for number, parts in enumerate(layers) for part in parts}
    directory, seen = ROOT / package.replace(".", "/"), set()
    for path in set(directory.rglob("*.py")) - {directory / "__init__.py"}:
        seen.add(part := path.relative_to(directory).parts[0].removesuffix(".py"))
        for module in iterate_imported_modules(path):
            if module.startswith(f"{package}."):
                other = module.removeprefix(f"{package}.").split(".")[0]
                assert other == part or layer_of[other] < layer_of[part], (path, module)
    assert seen == layer_of.keys()


@pytest.mark.integration
def test_kernels_and_models_do_not_import_scikit_learn():
    code = """
        import importlib, pkgutil, sys, fastlvq.kernels, fastlvq.models
        for package in (fastlvq.kernels, fastlvq.models):
            for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
                importlib.import_module(module.name)
        print("sklearn" in sys.modules)
    """
    assert run_python(code) == "False"


@pytest.mark.parametrize("cls", [cls for cls in ESTIMATORS if "verbose" in cls().get_params()])
def test_silent_unless_asked_and_no_global_randomness(cls, capsys):
    def fit_and_search(model):
        model.fit(*make_blobs())
        getattr(model, "kneighbors", list)()

    before = np.random.get_state()  # noqa: NPY002
    fit_and_search(cls())
    assert capsys.readouterr() == ("", "")
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002
    fit_and_search(cls(verbose=True))
    assert cls.__name__ in capsys.readouterr().err


def test_threads_can_fit_and_predict_at_once():
    X, y = make_blobs(3000, 8)
    shared = fastlvq.KNNClassifier().fit(X, y)

    def fit_and_predict(_):
        return create_seeded(fastlvq.OLVQ1).fit(X, y).predict(X), shared.predict(X)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(fit_and_predict, range(4)))
    assert_array_equal(results, [fit_and_predict(0)] * 4)


@pytest.mark.integration
@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs fork")
def test_a_forked_child_can_use_threads():
    code = """
        import multiprocessing, numpy as np, fastlvq
        X = np.random.default_rng(0).normal(size=(200_000, 4))
        model = fastlvq.OLVQ1(n_prototypes=60, n_jobs=2).fit(X[:999], X[:999, 0] > 0)
        def count(): return model.predict(X).sum()
        expected = count()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(count).get(120) == expected)
    """
    assert run_python(code) == "True"


@pytest.mark.integration
@pytest.mark.parametrize(
    ("estimator", "longer"),
    [
        ("IOLVQ(n_prototypes=9, early_stopping=False)", "n_steps=10**12"),
        ("WilsonEditing()", ""),
        ("HartCondensing()", ""),
    ],
)
def test_ctrl_c_stops_a_fit_and_leaves_the_earlier_model(estimator, longer):
    process = start_python(
        f"""
        import signal, numpy as np, fastlvq
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).random((600_000, 64), np.float32)
        y = np.arange(len(X)) % 2
        model = fastlvq.{estimator}.fit(X[:3000], y[:3000]).set_params({longer})
        before = dict(vars(model))
        try:
            print(flush=True)
            model.fit(X, y)
        except KeyboardInterrupt:
            print(all(vars(model)[name] is value for name, value in before.items()))
        """
    )
    process.stdout.readline()
    time.sleep(2)
    process.send_signal(signal.SIGINT)
    try:
        process.wait(60)  # left alone, each of these runs for X_large minutes
    finally:
        process.kill()
    assert wait_for_output(process) == "True"


def measure_peak_bytes(call):
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize(
    "make_container",
    [
        np.copy,
        np.asfortranarray,
        lambda X: pd.concat([pd.Series(column) for column in X.T], axis=1),
    ],
    ids=["rows", "columns", "frame"],
)
def test_prediction_needs_little_memory_beyond_its_result(make_container):
    X, y = make_blobs(2000, 16, dtype=np.float32)
    model = fastlvq.OLVQ1(n_prototypes=50, n_jobs=2).fit(X, y)
    X_large = make_container(np.tile(X, (1000, 1)))
    assert measure_peak_bytes(lambda: model.predict(X_large)) < 0.25 * 1000 * X.nbytes

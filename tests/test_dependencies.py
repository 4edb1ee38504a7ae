"""What fastlvq imports is declared, and the private names that it uses still work.

If one of the last tests fails after an upgrade, its name says which private name has changed.
"""

import ast
import re
import sys
import tomllib

import numpy as np
import pandas as pd
import pytest
from numba import NumbaError, config
from numba.core import caching, cgutils, codegen

import fastlvq
from fastlvq.kernels.runtime.jit import inline, kernel
from fastlvq.kernels.simd.panels import has_cpu_feature
from tests.data import ROOT

SOURCES = {
    path.relative_to(ROOT / "fastlvq").as_posix(): path.read_text("utf-8")
    for path in (ROOT / "fastlvq").rglob("*.py")
}
INTERNALS = "kernels/runtime/internals.py"
DOCUMENTED = {"numba.core.event"}  # public, although it lies in `core`
# The private attributes and options of Numba and scikit-learn that have no public counterpart.
PRIVATE_NAME_FILES = {
    "_cache": INTERNALS,
    "_cache_file": INTERNALS,
    "_getvalue": INTERNALS,
    "_nrt": INTERNALS,
    "_optimize_final_module": INTERNALS,
    "_optimize_functions": INTERNALS,
    "_sklearn_output_config": "estimators/transformers.py",
}


def iterate_imports():
    """Yield each file, with each dotted name that it imports."""
    for file, source in SOURCES.items():
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((file, prefix + alias.name) for alias in node.names)


def test_every_import_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    required = [*project["dependencies"], *extras["plot"], *extras["pandas"], *extras["dask"]]
    names = (re.match(r"[\w-]+", line)[0] for line in required)
    declared = {name.replace("scikit-", "sk").removeprefix("python-") for name in names}
    used = {name.partition(".")[0] for _, name in iterate_imports()}
    assert used - sys.stdlib_module_names - {"fastlvq"} <= declared


def test_one_module_imports_private_names():
    private = re.compile(r"numba\.core\.|(numba|llvmlite|sklearn|scipy|numpy)\b.*\._[^_]")
    violations = [
        (file, name)
        for file, name in iterate_imports()
        if private.match(name) and name not in DOCUMENTED and file != INTERNALS
    ]
    assert violations == []


@pytest.mark.parametrize(("name", "expected_file"), PRIVATE_NAME_FILES.items())
def test_one_module_uses_each_private_attribute(name, expected_file):
    assert [file for file, source in SOURCES.items() if re.search(rf"\b{name}\b", source)] == [
        expected_file
    ]


def test_kernels_cannot_allocate():
    """Check the option that disables reference counting, without which nothing allocates."""
    with pytest.raises(NumbaError, match="NRT"):
        kernel(lambda: len([1, 2]))()


def test_helpers_are_optimized_only_inside_kernels():
    """Check the methods that `HelperCompiler` overrides, without which compiling is much slower."""
    assert {"_optimize_functions", "_optimize_final_module"} <= set(vars(codegen.CPUCodeLibrary))
    add_one = inline(lambda value: value + 1)
    assert kernel(lambda value: add_one(value))(1) == 2


@pytest.mark.parametrize("extension", ["avx2", "avx512f", "avx512vnni"])
@pytest.mark.parametrize("enable_avx", [0, 1])
def test_cpu_features_match_numba(extension, enable_avx, monkeypatch):
    monkeypatch.setattr(config, "CPU_FEATURES", None)
    monkeypatch.setattr(config, "ENABLE_AVX", enable_avx)
    assert has_cpu_feature(extension) == (
        f"+{extension}" in codegen.get_host_cpu_features().split(",")
    )


def test_numba_has_the_cgutils_that_we_call():
    used = set(re.findall(r"\bcgutils\.(\w+)", "".join(SOURCES.values())))
    assert used
    assert used <= set(dir(cgutils))


def test_numba_uses_our_cache_file():
    """Without them kernels would still run, but every process would compile them again."""
    cache = fastlvq.kernels.predict_one._cache
    assert isinstance(cache, caching.FunctionCache)
    assert type(cache._cache_file).__module__ == "fastlvq.kernels.runtime.cache"
    called = {name for name in vars(caching.IndexDataCacheFile) if not name.startswith("_")}
    assert called <= set(dir(cache._cache_file))


def test_scaler_reads_the_output_config_of_scikit_learn():
    scaler = fastlvq.IntervalScaler().set_output(transform="pandas")
    assert isinstance(scaler.fit_transform(np.arange(8.0).reshape(2, 2, 2)), pd.DataFrame)

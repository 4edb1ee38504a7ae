import shutil

import pytest

import fastlvq
from tests.data import ROOT
from tests.processes import run_python, start_python, wait_for_output

pytestmark = pytest.mark.integration

# A small kernel whose distance is defined in another file, and its arithmetic in another package.
SCRIPT_TEMPLATE = """
    import numpy as np
    from fastlvq.kernels.neighbors.brute_force import compute_winner_distances as kernel
    X, out = np.array([[1.0], [4.0]], "{dtype}"), np.empty(2, "{dtype}")
    kernel(X, X, X[:, :0], np.array([1, {row}]), out)
    print(out[0], sum(kernel.stats.cache_hits.values()))
"""


def make_script(dtype="f8", row=0):
    return SCRIPT_TEMPLATE.format(dtype=dtype, row=row).replace("X[:, :0]", "X[:, :0].copy()")


@pytest.fixture
def project_copy(tmp_path):
    shutil.copytree(
        ROOT / "fastlvq", tmp_path / "fastlvq", ignore=shutil.ignore_patterns("__pycache__")
    )
    return tmp_path


def test_cache_hits_until_callee_is_edited_or_entry_is_truncated(project_copy):
    def run_script():
        return run_python(make_script(), project_copy, NUMBA_CACHE_DIR=project_copy / "cache")

    assert [run_script(), run_script()] == ["9.0 0", "9.0 1"]
    source = project_copy / "fastlvq" / "kernels" / "neighbors" / "distance.py"
    source.write_text(
        source.read_text().replace("total + (x - w) * (x - w)\n", "total + (w - x)\n")
    )
    assert run_script() == "3.0 0"
    (entry,) = (project_copy / "cache").rglob("*.nbc")
    entry.write_bytes(entry.read_bytes()[:100])
    assert [run_script(), run_script()] == ["3.0 0", "3.0 1"]


def test_edit_in_another_kernel_subpackage_invalidates_cache(project_copy):
    def run_script():
        return run_python(make_script(), project_copy, NUMBA_CACHE_DIR=project_copy / "cache")

    assert [run_script(), run_script()] == ["9.0 0", "9.0 1"]
    source = project_copy / "fastlvq" / "kernels" / "simd" / "panels.py"
    source.write_text(source.read_text().replace("self.builder.fmul", "self.builder.fadd"))
    assert run_script() == "-6.0 0"


def test_upgrade_invalidates_cache_of_user_function(project_copy):
    fastlvq.save(fastlvq.LVQ1().fit([[0], [1]], [0, 1]), project_copy / "model")
    (project_copy / "host.py").write_text(
        "import numba\nfrom fastlvq.kernels import try_predict_one\n"
        "@numba.njit(cache=True)\ndef predict_row(state, x): return try_predict_one(state, x)"
    )
    code = """
        import numpy as np, fastlvq, host
        state, _ = fastlvq.load_kernel_state("model")
        print(host.predict_row(state, np.zeros(5)), len(host.predict_row.stats.cache_hits))
    """
    assert [run_python(code, project_copy), run_python(code, project_copy)] == ["-2 0", "-2 1"]
    source = project_copy / "fastlvq" / "kernels" / "one_row" / "pipeline.py"
    source.write_text(source.read_text().replace("-1, -2, -3", "-1, -22, -3"))
    assert run_python(code, project_copy) == "-22 0"


def test_cache_file_names_fit_windows_path_limit(tmp_path):
    run_python(make_script(), NUMBA_CACHE_DIR=tmp_path)
    (entry,) = tmp_path.rglob("*.nbc")
    assert len(entry.name) <= 42


def test_recompile_bypasses_cache(tmp_path):
    run_python(make_script(), NUMBA_CACHE_DIR=tmp_path)
    code = make_script() + "    kernel.recompile(); print(len(kernel.stats.cache_misses))"
    assert run_python(code, NUMBA_CACHE_DIR=tmp_path).split() == ["9.0", "1", "1"]


def test_enabling_bounds_checks_invalidates_cache(tmp_path):
    run_python(make_script(), NUMBA_CACHE_DIR=tmp_path, NUMBA_BOUNDSCHECK=0)
    with pytest.raises(AssertionError, match="IndexError"):
        run_python(make_script(row=2), NUMBA_CACHE_DIR=tmp_path, NUMBA_BOUNDSCHECK=1)


def test_concurrent_processes_can_populate_one_cache(tmp_path):
    processes = [
        start_python(make_script(dtype), NUMBA_CACHE_DIR=tmp_path) for dtype in ["f4", "f8"] * 4
    ]
    assert [wait_for_output(process).split()[0] for process in processes] == ["9.0"] * 8
    assert [run_python(make_script(dtype), NUMBA_CACHE_DIR=tmp_path) for dtype in ("f4", "f8")] == [
        "9.0 1"
    ] * 2


def test_kernel_runs_without_writable_cache_directory(project_copy):
    blocking_file = project_copy / "fastlvq" / "kernels" / "neighbors" / "__pycache__"
    blocking_file.touch()  # unlike permissions, a regular file also blocks root
    environment = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], blocking_file)
    assert run_python(make_script(), project_copy, **environment) == "9.0 0"


def test_each_kernel_compiles_once_for_any_input_layout(tmp_path):
    code = """
        import sys, numpy as np, pandas as pd, fastlvq
        from numba.types import none
        X = np.random.default_rng(0).normal(size=(3000, 6))
        y = X[:, 0] * X[:, 1] > 0
        intervals = np.sort(X.reshape(-1, 3, 2))
        for rows in (X, np.asfortranarray(X), pd.DataFrame(X), (X * 9).astype(int), intervals):
            for model in (fastlvq.IOLVQ(max_iter=1), fastlvq.LVQ3(), fastlvq.KNNClassifier()):
                model.fit(rows, y).predict(rows[::2])
        modules = [module for name, module in sys.modules.items() if "fastlvq.kernels" in name]
        def is_recompiled(kernel):  # passing None for a stage compiles a separate variant
            signatures = getattr(kernel, "signatures", ())
            return len(signatures) > len({tuple(t == none for t in types) for types in signatures})
        members = [item for module in modules for item in vars(module).items()]
        assert any(getattr(value, "signatures", ()) for _, value in members)
        print({name for name, value in members if is_recompiled(value)})
    """
    # A caller that is loaded from the cache records no signature in its callees.
    assert run_python(code, NUMBA_CACHE_DIR=tmp_path) == "set()"

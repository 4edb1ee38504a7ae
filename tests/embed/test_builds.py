"""Exported C under other compilers, flags, languages and processors."""

import re
import subprocess
from functools import cache

import pytest
from numpy.testing import assert_array_equal

import fastlvq
from tests.data import make_blobs
from tests.embed.hosts import (
    SANITIZER_FLAGS,
    WARNING_FLAGS,
    append_boundary_rows,
    run_exported_model,
    run_host,
)
from tests.embed.test_export import assert_output_matches

pytestmark = pytest.mark.integration

# Together these models use every method of a classifier.
MODELS = {
    "nearest": lambda: fastlvq.AdaptiveOLVQ(n_prototypes=37, scaling="unit", random_state=0),
    "mixture": lambda: fastlvq.SoftLVQ(n_prototypes=20, random_state=0),
    "local": lambda: fastlvq.GLVQ("local_matrix", n_prototypes=8, random_state=0),
    "neighbors": lambda: fastlvq.KNNClassifier(4, weights="distance", scaling="standard"),
    "tree": lambda: fastlvq.CART(random_state=0),
}
CORTEX_M4 = ["--target=thumbv7em-none-eabihf", "-mcpu=cortex-m4", "-ffreestanding"]


@cache
def fit_case(name):
    X, y = make_blobs(400, 5, 4, deviation=2)
    model = MODELS[name]().fit(X, y)
    return model, append_boundary_rows(model, X)


def run_command(*command, cwd):
    return subprocess.check_output(command, cwd=cwd, text=True)


@pytest.mark.parametrize("name", ["nearest", "mixture", "neighbors"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    "flags",
    [
        *(f"-O{level} -march=native" for level in range(4)),
        "-O2 -march=native -ffp-contract=fast",
        "-O2 -march=native -mno-avx512f -ffp-contract=fast",
        "-O2 -march=native -U__SSE2__ -ffp-contract=fast",  # the code for processors without SIMD
        "-O2 -xc++ -std=c++11 " + " ".join(WARNING_FLAGS),
        " ".join(SANITIZER_FLAGS),
    ],
)
def test_boundary_rows_match_python_in_every_build(name, compiler, flags, tmp_path, need):
    if "avx" in flags and "x86" not in run_command(need(compiler), "-dumpmachine", cwd=tmp_path):
        pytest.skip("needs x86")
    model, X = fit_case(name)
    assert_output_matches(
        model, X, run_exported_model(model, X, tmp_path, need(compiler), flags.split())
    )


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    "flags",
    [
        "-Ofast",
        "-O2 -ffast-math -fno-finite-math-only",
        "-O0 -ffast-math -fno-finite-math-only",
        "-O1 -funsafe-math-optimizations",
        "-O3 -fassociative-math -fno-signed-zeros -fno-trapping-math",
        "-O2 -fno-signed-zeros -freciprocal-math -ffp-contract=fast",
    ],
)
def test_unsafe_flags_match_python_or_fail_to_compile(compiler, flags, tmp_path, need, capfd):
    for model, X in map(fit_case, ["nearest", "mixture"]):
        try:
            host_output = run_exported_model(
                model, X, tmp_path, need(compiler), [*flags.split(), "-march=native"]
            )
        except subprocess.CalledProcessError:
            assert "without -ffast-math" in capfd.readouterr().err
        else:
            assert_array_equal(host_output.indices, model.predict(X))


@pytest.mark.parametrize(
    ("flag", "message"), [("--target=avr", "a double of 64 bits"), ("-D_M_FP_FAST", "/fp:fast")]
)
def test_inexact_targets_fail_to_compile(flag, message, tmp_path, need):
    fastlvq.export_c(fit_case("mixture")[0], tmp_path, name="m")
    command = [need("clang"), flag, "-ffreestanding", "-fsyntax-only", "m.c"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert re.search(f"error: .*{message}", process.stderr)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("level", ["-O0", "-Os", "-O2"])
def test_cortex_m4_build_needs_no_library(name, level, tmp_path, need):
    fastlvq.export_c(fit_case(name)[0], tmp_path, name="m")
    run_command(
        need("clang"), *CORTEX_M4, *WARNING_FLAGS, "-nostdlibinc", level, "-c", "m.c", cwd=tmp_path
    )
    undefined_symbols = run_command(need("nm"), "-u", "m.o", cwd=tmp_path).split()[1::2]
    # The compiler's own routines for doubles and long integers are all that may be called.
    assert [symbol for symbol in undefined_symbols if not re.match("__aeabi_(?!mem)", symbol)] == []


@pytest.mark.parametrize("cls", [fastlvq.AdaptiveOLVQ, fastlvq.KNNClassifier, fastlvq.CART])
def test_float_entry_point_uses_no_doubles(cls, tmp_path, need):
    model = cls() if cls is fastlvq.CART else cls(scaling=None)
    fastlvq.export_c(model.fit(*make_blobs(dtype="f4")), tmp_path, name="m")
    run_command(need("clang"), *CORTEX_M4, "-Os", "-S", "m.c", cwd=tmp_path)
    assembly = (tmp_path / "m.s").read_text()
    pattern = r"^(\w+):\s.*?\.fnstart(.*?)\.fnend"
    bodies = dict(re.findall(pattern, assembly, re.MULTILINE | re.DOTALL))

    def find_external_calls(function):
        callees = set(re.findall(r"\sb[l.w]*\s+([A-Za-z_]\w+)", bodies[function]))
        return (callees - set(bodies)).union(*map(find_external_calls, callees & set(bodies)))

    assert find_external_calls("m_predict_float") == set()
    assert find_external_calls("m_predict") != set()


# Fills a stack with a sentinel byte, predicts on it, and counts the overwritten bytes.
STACK_USAGE_HOST = r"""
#include <stdio.h>
#include <string.h>
#include <ucontext.h>
#include "m.h"
static unsigned char stack[1 << 18];
static double x[M_N_VALUES] = {1};
static void predict_row(void) { m_predict(x); m_predict_or_abstain(x, 0.8, 0.01); }
int main(void) {
    ucontext_t caller, callee;
    size_t unused = 0;
    memset(stack, 0xA5, sizeof stack);
    getcontext(&callee);
    callee.uc_stack.ss_sp = stack, callee.uc_stack.ss_size = sizeof stack, callee.uc_link = &caller;
    makecontext(&callee, predict_row, 0);
    swapcontext(&caller, &callee);
    while (stack[unused] == 0xA5) unused++;
    printf("%zu %d %d", sizeof stack - unused, M_STACK_BYTES, M_FLASH_BYTES);
}
"""


@pytest.mark.parametrize("name", MODELS)
def test_header_sizes_match_measured_stack_and_flash(name, tmp_path, need):
    model = MODELS[name]().fit(*make_blobs(100, 5 if name in ("local", "mixture") else 300))
    fastlvq.export_c(model, tmp_path, name="m")
    flags = ["-O2", "-march=native", "-Wl,-z,now"]  # lazy binding would add to the stack usage
    process = run_host(STACK_USAGE_HOST, tmp_path, need("gcc"), flags)
    used_bytes, stack_bytes, flash_bytes = map(int, process.stdout.split())
    assert stack_bytes / 3 - 1024 < used_bytes <= stack_bytes
    run_command(need("gcc"), "-O0", "-c", "m.c", cwd=tmp_path)
    symbols = map(str.split, run_command(need("nm"), "-S", "m.o", cwd=tmp_path).splitlines())
    table_bytes = sum(int(symbol[1], 16) for symbol in symbols if symbol[-2] == "r")
    assert abs(table_bytes - flash_bytes) < 512  # the series and the zeros belong to the code

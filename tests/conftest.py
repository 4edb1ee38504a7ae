import shutil

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

# Hypothesis also draws the literals of whichever project modules a worker has imported so far.
# Despite `derandomize`, its examples would then depend on how the tests are scheduled.
providers._get_local_constants = providers.Constants

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=60,
    deadline=None,  # the first example compiles
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("long", settings.get_profile("seeded"), max_examples=1500)
settings.load_profile("seeded")


@pytest.fixture(params=[False, True], ids=["points", "intervals"])
def intervals(request):
    return request.param


@pytest.fixture(scope="session")
def need():
    def find_program(program):
        return shutil.which(program) or pytest.skip(f"needs {program}")

    return find_program


def pytest_runtest_setup(item):
    if item.get_closest_marker("imbalanced_learn"):
        pytest.importorskip("imblearn", reason="run `python run.py test-imbalanced-learn`")

"""Import, fit and predict in a new process."""

from .inputs import FIRST_CALL_SCRIPT, START_UP_SCRIPT

_EMPTY_CACHE_SCRIPT = """
import os, tempfile
cache = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = cache.name
"""


class StartUp:
    repeat = 3

    def setup_cache(self):
        exec(START_UP_SCRIPT)

    def timeraw_warm(self):
        return START_UP_SCRIPT

    def timeraw_cold(self):
        return START_UP_SCRIPT, _EMPTY_CACHE_SCRIPT


class FirstCall:
    params, param_names = (["IOLVQ", "CART", "SoftLVQ"],), ("estimator",)
    repeat = rounds = 1

    def timeraw_cold(self, name):
        return FIRST_CALL_SCRIPT.format(name), _EMPTY_CACHE_SCRIPT

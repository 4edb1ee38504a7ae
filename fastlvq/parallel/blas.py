"""Limit the threads of NumPy's BLAS.

After a product or a decomposition, BLAS threads spin for about 0.1 s. They would take the cores
from this library's threads, and they ignore ``n_jobs``.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

from threadpoolctl import ThreadpoolController


@functools.cache
def _get_blas_controller() -> Any:
    """Return a controller of each BLAS that uses pthreads, as in NumPy's wheels.

    Limiting a BLAS that uses OpenMP would lower the OpenMP thread limit, which all users of OpenMP
    share and `resolve_thread_count` reads.
    """
    return ThreadpoolController().select(user_api="blas").select(threading_layer="pthreads")


@contextlib.contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit the BLAS to one thread, as a context manager or a decorator.

    The setting is process-wide, and interleaved changes by several threads could restore the wrong
    value. So this has no effect on any thread but the main one.
    """
    is_main = threading.current_thread() is threading.main_thread()
    with _get_blas_controller().limit(limits=1) if is_main else contextlib.nullcontext():
        yield

"""Resolve the thread count of a call, and run its tasks on a shared pool of worker threads."""

import contextlib
import functools
import itertools
import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numba
lazy from joblib import cpu_count
lazy from threadpoolctl import ThreadpoolController

# Waking an idle worker costs far less than starting a thread. A worker exits after this many idle
# seconds, so that an idle process has none.
_IDLE_TIMEOUT_SECONDS = 1.0


@functools.cache
def _detect_cpu_resources() -> tuple[int, list[Any]]:
    """Return the core count that affinity and quota allow, and the loaded OpenMP libraries."""
    return cpu_count(), ThreadpoolController().select(user_api="openmp").lib_controllers


def resolve_thread_count(n_jobs: int | None) -> int:
    """Return the thread count for `n_jobs`: None and -1 mean all, -2 all but one, and so on.

    "All" respects the limits that joblib and threadpoolctl set for OpenMP, as scikit-learn does.
    """
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    n_cores, libraries = _detect_cpu_resources()
    limits = [library.num_threads for library in libraries]
    if hasattr(os, "sched_getaffinity"):  # the process may change its affinity at any time
        limits.append(len(os.sched_getaffinity(0)))
    available = min(numba.config.NUMBA_NUM_THREADS, n_cores, *limits)
    return available if n_jobs is None else max(1, available + 1 + n_jobs)


class _Pool:
    """The worker threads that all calls share, so that nested and concurrent calls add none."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Reset to a pool without threads, as a forked child must."""
        self._requests: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._lock, self._n_threads = threading.Lock(), 0
        _detect_cpu_resources.cache_clear()

    def submit_request(self, request: Callable[[], None], count: int) -> None:
        """Queue `request` for up to `count` workers. If all are busy, it runs late or never."""
        # If no thread can be started, as at interpreter exit, the caller runs all tasks.
        with self._lock, contextlib.suppress(RuntimeError):
            while self._n_threads < count:
                threading.Thread(target=self._serve_requests, name="fastlvq", daemon=True).start()
                self._n_threads += 1
        for _ in range(min(count, self._n_threads)):
            self._requests.put(request)

    def _serve_requests(self) -> None:
        with contextlib.suppress(queue.Empty):
            while True:
                self._requests.get(timeout=_IDLE_TIMEOUT_SECONDS)()
        with self._lock:
            self._n_threads -= 1


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


class _TaskCancelledError(Exception):
    """Cancels a task whose call has failed on another thread."""


class _CallStack(threading.local):
    """The calls of `map_tasks` whose tasks this thread is running, outermost first."""

    calls: tuple[_TaskGroup, ...] = ()


_call_stack = _CallStack()


def check_cancellation() -> None:
    """Raise if an enclosing call has failed, since Ctrl-C itself reaches only the main thread."""
    for call in _call_stack.calls:
        if call.errors:
            raise _TaskCancelledError


class _TaskGroup:
    """The items of one call of `map_tasks`, which any thread may claim one at a time."""

    def __init__(
        self, task: Callable[[Any], Any], items: Sequence[Any], stop: threading.Event | None
    ) -> None:
        self.results: list[Any] = [None] * len(items)
        self.errors: list[BaseException] = []
        self._task, self._items, self._stop = task, items, stop
        self._indices = itertools.count()
        self._outer_calls = _call_stack.calls
        self._worker_locks: list[threading.Lock] = []  # each is held while a worker runs tasks
        self._inner_calls: list[_TaskGroup] = []  # the unfinished calls that the tasks have made
        # An entry wakes `wait_for_workers` whenever a worker finishes or an inner call starts.
        self._notifications: queue.SimpleQueue[None] = queue.SimpleQueue()

    def record_failure(self, error: BaseException) -> None:
        self.errors.append(error)
        if self._stop:
            self._stop.set()

    def run_tasks(self) -> None:
        """Run tasks on this thread until none is left."""
        previous_calls, _call_stack.calls = _call_stack.calls, (*self._outer_calls, self)
        try:
            while (index := next(self._indices)) < len(self._items):
                check_cancellation()
                self.results[index] = self._task(self._items[index])
        finally:
            _call_stack.calls = previous_calls

    def run_as_worker(self) -> None:
        """Call `run_tasks` on a thread other than the caller's, and record any error."""
        lock = threading.Lock()
        try:
            with lock:
                self._worker_locks.append(lock)
                try:
                    self.run_tasks()
                except BaseException as error:
                    self.record_failure(error)
        finally:
            self._notifications.put(None)

    def register_with_outer_calls(self) -> None:
        """Let the callers of the enclosing calls run these tasks once they are idle."""
        for outer in self._outer_calls:
            outer._inner_calls.append(self)
            outer._notifications.put(None)

    def unregister_from_outer_calls(self) -> None:
        for outer in self._outer_calls:
            with contextlib.suppress(ValueError):  # the outer caller has claimed it
                outer._inner_calls.remove(self)

    def release_results(self) -> list[Any]:
        """Return the results, and drop the call's data, as a busy pool may keep it in its queue."""
        results, self.results, self._items = self.results, [], ()
        del self._task
        return results

    def wait_for_workers(self) -> None:
        """Run the tasks of inner calls until the workers have finished.

        A worker that starts later finds no task, so the caller never waits for a busy pool.
        """
        while any(lock.locked() for lock in self._worker_locks):
            try:
                inner = self._inner_calls.pop()
            except IndexError:
                self._notifications.get()
            else:
                inner.run_as_worker()


def map_tasks[Result](
    task: Callable[[Any], Result],
    items: Sequence[Any],
    n_jobs: int | None,
    stop: threading.Event | None = None,
) -> list[Result]:
    """Return the result of `task` for each of `items`, in order. The caller is one of the threads.

    After an error or Ctrl-C no further item is started. The event `stop` is then set, which
    long tasks can poll. A running task is also cancelled when it next calls this function or
    `check_cancellation`.
    """
    check_cancellation()
    if len(items) < 2 or (n_threads := min(resolve_thread_count(n_jobs), len(items))) < 2:
        return [task(item) for item in items]
    call = _TaskGroup(task, items, stop)
    try:
        _pool.submit_request(call.run_as_worker, n_threads - 1)
        call.register_with_outer_calls()
        call.run_tasks()
        call.wait_for_workers()
    except BaseException as error:
        call.record_failure(error)
        call.wait_for_workers()
        if not isinstance(error, Exception):  # Ctrl-C takes precedence over other errors
            raise
    finally:
        call.unregister_from_outer_calls()
    results = call.release_results()
    if call.errors:
        raise call.errors[0]
    return results

"""The pool of worker threads for native code. No result depends on a worker having started."""

import os
import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from autograd.core.arrays import Array
from autograd.core.traits import Function

# Waking a thread takes a tenth of the time of starting one, so idle workers wait before exiting.
_IDLE_TIMEOUT_SECONDS = 0.5


class _Pool:
    def __init__(self) -> None:
        self.reset_state()

    def reset_state(self) -> None:
        self.lock = threading.Lock()
        self.tasks: queue.SimpleQueue[tuple[Function, Array, tuple[int, ...]]] = queue.SimpleQueue()
        self.threads: list[threading.Thread] = []

    def run_tasks(self) -> None:
        with suppress(queue.Empty):
            while True:
                function, table, args = self.tasks.get(timeout=_IDLE_TIMEOUT_SECONDS)
                function(table.ctypes.data, *args)


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset_state)


@contextmanager
def reserve_threads(thread_count: int) -> Iterator[int]:
    """Yield `thread_count`, which includes the caller, or 1 if another caller holds the pool."""
    lock = _pool.lock
    if thread_count == 1 or not lock.acquire(blocking=False):
        yield 1
        return
    try:
        _pool.threads = [thread for thread in _pool.threads if thread.is_alive()]
        while len(_pool.threads) < thread_count - 1:
            _pool.threads.append(threading.Thread(target=_pool.run_tasks, daemon=True))
            _pool.threads[-1].start()
        yield thread_count
    finally:
        lock.release()


def submit_task(function: Function, table: Array, *args: int) -> None:
    """Have a worker call `function(address of table, *args)`, and keep `table` alive meanwhile."""
    _pool.tasks.put((function, table, args))

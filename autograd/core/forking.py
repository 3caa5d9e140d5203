"""Keeps `os.fork` from copying a lock that another thread holds, which would hang the child."""

import importlib
import os
import threading

_locks: list[threading.RLock] = []
_acquired_locks: list[threading.RLock] = []


def make_fork_safe_lock() -> threading.RLock:
    """Return a reentrant lock that `os.fork` acquires first, so that no other thread owns it.

    A fork acquires these locks from the newest to the oldest, and so must any code that nests
    them. They are never freed, so call this only at import.
    """
    _locks.append(lock := threading.RLock())
    return lock


# Held for the import of llvmlite and for every call into it, since both take locks of their own.
# It is the oldest lock, because a trace or a backward pass may compile.
LLVM_LOCK = make_fork_safe_lock()


def _acquire_locks() -> None:
    if threading.active_count() > 1:
        # Complete the compiler's lazy import, whose module lock another thread may be holding.
        importlib.import_module("autograd.compiler")
    locks = _locks[::-1]
    for lock in locks:
        lock.acquire()
    _acquired_locks[:] = locks  # A concurrent fork cannot get here until they are released.


def _release_locks() -> None:
    locks, _acquired_locks[:] = _acquired_locks[::-1], []
    for lock in locks:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_locks, after_in_parent=_release_locks, after_in_child=_release_locks
    )

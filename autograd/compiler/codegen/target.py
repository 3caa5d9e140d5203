"""The processor that code is generated for."""

import os
import platform
from functools import cache
from typing import NamedTuple

lazy from llvmlite import binding

from autograd.core.forking import LLVM_LOCK

ITEM_BYTES = frozendict({"float": 4, "double": 8, "i64": 8, "i32": 4, "i8": 1})
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_MAX_THREADS = 4


class Target(NamedTuple):
    """A CPU and its features as LLVM names them, and its vector registers."""

    cpu: str
    features: str
    vector_bytes: int
    register_count: int

    def get_lane_count(self, size: int, element: str) -> int:
        """Return the lanes for an axis of `size`: the most that fit, unless fewer cover it."""
        return min(self.vector_bytes // ITEM_BYTES[element], 1 << (size - 1).bit_length())

    def get_vector_count(self, size: int, element: str) -> int:
        """Return how many vectors of `element` cover an axis of `size`."""
        return -(-size // self.get_lane_count(size, element))


@cache
def get_host_target() -> Target:
    """Return the processor that this process runs on."""
    with LLVM_LOCK:
        cpu, features = binding.get_host_cpu_name(), binding.get_host_cpu_features()
    # Without AVX it is SSE, with 16 registers, or NEON, with 32.
    vector_bytes = 64 if features.get("avx512f") else 32 if features.get("avx") else 16
    register_count = 16 if IS_X86 and vector_bytes < 64 else 32
    return Target(cpu, features.flatten(), vector_bytes, register_count)


def get_thread_count() -> int:
    """Return how many threads to use. It obeys OMP_NUM_THREADS, which joblib sets in workers."""
    # The affinity mask, `-X cpu_count` or PYTHON_CPU_COUNT.
    core_count = os.process_cpu_count() or 1
    # In a list, the first number is for the outermost level of parallelism.
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(core_count, _MAX_THREADS, int(limit) if limit.isdecimal() else core_count))

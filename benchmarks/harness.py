"""Interleaved timing of chainrule and its peers, with a check that their results agree."""

import gc
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

type Workload = Callable[[], object]

WARMUP_SECONDS = 0.2
MIN_SAMPLE_SECONDS = 0.03


@dataclass
class Row:
    """One result. `target` is the minimum ratio or, without a peer, the maximum `value`."""

    label: str
    value: float
    peer_name: str = ""
    peer_value: float | None = None
    target: float | None = None
    unit: str = "s"

    @property
    def ratio(self) -> float | None:
        return None if self.peer_value is None else self.peer_value / self.value

    @property
    def misses_target(self) -> bool:
        if self.target is None:
            return False
        return self.value > self.target if self.ratio is None else self.ratio < self.target

    def format_value(self, value: float) -> str:
        scale, unit = 1.0, self.unit
        if unit == "s" and value < 1:
            scale, unit = (1e6, "µs") if value < 1e-3 else (1e3, "ms")
        rounded = round(float(f"{value * scale:.3g}"), 6)
        return f"{rounded:,g}{unit}" if unit in ("", "×") else f"{rounded:,g} {unit}"

    def __str__(self) -> str:
        """Return the row as a line of a Markdown table."""
        peer = ratio = target = ""
        if self.peer_value is not None:
            peer = f"{self.peer_name} {self.format_value(self.peer_value)}"
            ratio = f"{self.ratio:.2f}×"
        if self.target is not None:
            target = f"{self.target:g}×" if ratio else f"≤ {self.format_value(self.target)}"
        if self.misses_target:
            target += ", missed"
        return f"| {self.label} | {self.format_value(self.value)} | {peer} | {ratio} | {target} |"


def measure_seconds(workload: Workload, call_count: int = 1) -> float:
    """Return the mean duration of `call_count` calls of `workload`."""
    start = time.perf_counter()
    for _ in range(call_count):
        workload()
    return (time.perf_counter() - start) / call_count


def warm_up(workload: Workload) -> Workload:
    """Run `workload` until the eager JIT has compiled its kernels, and return it."""
    workload()
    deadline = time.perf_counter() + WARMUP_SECONDS
    while time.perf_counter() < deadline:
        workload()
    return workload


def measure_interleaved(workloads: dict[str, Workload], round_count: int = 5) -> dict[str, float]:
    """Return each workload's median seconds per call. Interleaving cancels the machine's drift."""
    call_counts = {}
    for name, workload in workloads.items():
        if measure_seconds(workload) > 10 * MIN_SAMPLE_SECONDS:
            call_counts[name] = 1
        else:
            call_counts[name] = max(1, round(MIN_SAMPLE_SECONDS / measure_seconds(workload)))
    samples: dict[str, list[float]] = {name: [] for name in workloads}
    for _ in range(round_count):
        for name, workload in workloads.items():
            gc.collect(0)
            # Wait for the previous workload's threads to stop spinning.
            time.sleep(0.12 if call_counts[name] < 200 else 0.01)
            samples[name].append(measure_seconds(workload, call_counts[name]))
    return {name: statistics.median(durations) for name, durations in samples.items()}


def measure_peak_megabytes(workload: Workload) -> float:
    """Return the peak memory that tracemalloc records during one call of `workload`."""
    gc.collect()
    tracemalloc.start()
    workload()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes / 1e6


def assert_close(actual, expected, tolerance: float, message: str) -> None:
    """Compare arrays, or nested sequences of them, relative to the largest expected element."""
    if isinstance(actual, tuple | list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_close(actual_item, expected_item, tolerance, message)
    else:
        scale = max(1.0, float(np.max(np.abs(np.asarray(expected)), initial=0)))
        np.testing.assert_allclose(actual, expected, tolerance, tolerance * scale, err_msg=message)


def compare_speed(
    label: str,
    workload: Workload,
    peers: dict[str, Workload],
    *,
    target: float | None = None,
    tolerance: float | None = 1e-7,
    steps_per_call: int = 1,
    round_count: int = 5,
) -> Row:
    """Time `workload` against the fastest of `peers`, in seconds per step.

    The first results must agree to `tolerance`. Pass None only where the caller checks them.
    """
    if tolerance is not None:
        result = workload()
        for name, peer in peers.items():
            assert_close(result, peer(), tolerance, f"{label}: chainrule and {name} disagree")
    if target is not None:  # Timings on a shared machine are noisy, so take more samples.
        round_count = 2 * round_count + 1
    durations = measure_interleaved({"": workload, **peers}, round_count)
    duration = durations.pop("") / steps_per_call
    if not durations:
        return Row(label, duration, target=target)
    fastest = min(durations, key=durations.__getitem__)
    return Row(label, duration, fastest, durations[fastest] / steps_per_call, target)


def print_groups(groups: dict[str, Callable[[], Iterable[Row]]], names: Sequence[str]) -> None:
    """Print the rows of the `groups` listed in `names`, or of all groups if it is empty."""
    if unknown := [name for name in names if name not in groups]:
        raise SystemExit(f"unknown groups {unknown}; expected any of {list(groups)}")
    for name in names or groups:
        for row in groups[name]():
            print(row, flush=True)

"""Benchmarks against peer libraries. Each `bench_*` module's `measure_rows()` yields `Row`s."""

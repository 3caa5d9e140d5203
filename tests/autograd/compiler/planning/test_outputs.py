"""Results that kernels write directly into the returned arrays, and reshapes as views."""

import numpy as np
import pytest

import autograd as ag

FUNCTIONS = {
    "outer product": lambda x: x[:, :, None] * x[:, None, :],
    "read after write": lambda x: (y := x * 2.0, y @ y.T, ag.tanh(y).sum(0)),
    "returned twice": lambda x: (y := x + 1.0, y, y.reshape(-1)),
    "transposed": lambda x: (x + 1.0).T,
    "argument": lambda x: x,
    "mask": lambda x: x > 0.0,
    "stack": lambda x: ag.stack([x, -x]),
    "merged axes": lambda x: (x * x).reshape(-1) + 1.0,
    "split axis": lambda x: ag.tanh(x.T.reshape(-1, 4, 128)).sum(1),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(
    ("columns", "dtype"), [(9, np.float64), (10, np.float32), (64, np.float64)]
)
def test_large_results_are_correct_and_independent(name, columns, dtype):
    function = FUNCTIONS[name]
    arguments = np.random.default_rng(0).normal(size=(2, 512, columns)).astype(dtype)
    program = ag.compile(function)
    results = [program(x) for x in arguments]  # The second call must not overwrite the first.
    for x, result in zip(arguments, results, strict=True):
        actual, expected = (r if type(r) is tuple else (r,) for r in (result, function(x)))
        for array, expected_array in zip(actual, expected, strict=True):
            assert array.dtype == expected_array.dtype
            assert array.flags.writeable
            assert not any(np.shares_memory(array, a) for a in (x, *actual) if a is not array)
            np.testing.assert_allclose(array, expected_array, rtol=1e-4, atol=1e-3)

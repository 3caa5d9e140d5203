"""Every dispatched function and method against NumPy, over ranks, axes and keyword forms.

Each call runs on an array, on a `Tensor` and compiled. The results agree, or all three raise.
"""

import itertools
from operator import methodcaller

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd as ag
import nn
from autograd.numpy_api.tables import FUNCTIONS, REDUCERS

SHAPES = [(), (3,), (3, 3), (2, 3), (2, 3, 3), (3, 1, 2, 3)]
SINGLE_AXES = [0, 1, -1, -2, np.int64(2), 4]
AXIS_TUPLES = [(), (0,), (1, 0), (-1, 0), (0, 2), (2, -2, 0), (0, 0)]
AXES = [None, *SINGLE_AXES, *AXIS_TUPLES]
AXIS_PAIRS = [(0, 1), (1, 0), (-1, 0), (2, 1), (-2, -1), (0, 0)]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:numpy.dot received")


def make_array(shape, seed=0):
    return np.asarray(np.random.default_rng(seed).uniform(0.5, 2, shape))


def combine_keywords(**choices):
    """Return a call `f(x, **keywords)` for every combination of the choices."""
    products = itertools.product(*choices.values())
    return [((), dict(zip(choices, values, strict=True))) for values in products]


def combine_arguments(*choices):
    return [(arguments, {}) for arguments in itertools.product(*choices)]


NO_ARGUMENTS = [((), {})]
OTHER_OPERANDS = [2.0, [1, 2, 3], *[make_array(shape, 1) for shape in SHAPES]]
WEIGHTS = [[1, 2, 3], *[make_array(shape, 1) for shape in [*SHAPES, (2,), (3, 2), (3, 3, 2)]]]
INDICES = [1, -1, [2, 0], [[0, -1], [1, 1]], np.uint8([1, 0]), [True, False], [], 7]

# The arguments that follow the node, for each group of functions.
CALLS = {
    "sum mean prod max amax min amin var std average argmax argmin": [
        *combine_keywords(axis=AXES, keepdims=[False, True]),
        *combine_arguments([0, -1]),
    ],
    "sum max var std": combine_arguments([True]),
    "var std": combine_keywords(axis=[None, 0, (0, -1)], ddof=[1, 0.5, 3]),
    "average": [
        *combine_keywords(axis=AXES, weights=WEIGHTS, keepdims=[False, True]),
        *combine_keywords(axis=[None, 0, -1], weights=[None, [1, 2, 3]], returned=[True]),
        *combine_arguments([-1], [[1, -1, 0]]),
    ],
    "norm": [
        *combine_keywords(
            ord=[None, 1, -1, np.inf, -np.inf, "fro"],
            axis=[None, 0, -1, (0,), (1, 0), (-1, 0), (0, 2)],
            keepdims=[False, True],
        ),
        *combine_keywords(ord=[2, 3, 0.5, -2], axis=[0, -1], keepdims=[False, True]),
    ],
    "cumsum sort argsort": NO_ARGUMENTS + combine_keywords(axis=[None, *SINGLE_AXES]),
    "flip squeeze expand_dims size": combine_keywords(axis=AXES),
    "transpose": combine_arguments([*AXES, [2, 0, 1], (-2, -1), (3, 1, 0, 2)]),
    "swapaxes moveaxis": [(pair, {}) for pair in AXIS_PAIRS],
    "moveaxis": combine_keywords(source=[(0, 1), [-1, 0]], destination=[(1, 0), (2, -2)]),
    "reshape broadcast_to": combine_arguments([-1, 3, (), (3, -1), [3, 3], (2, 3, 3), (1, 1)]),
    "trace diagonal": [((offset, *pair), {}) for offset in (0, 1, -1, 5) for pair in AXIS_PAIRS],
    "diag tril triu": NO_ARGUMENTS + combine_keywords(k=[1, -1, 4]),
    "diff": combine_keywords(n=[0, 1, 2, 4, -1], axis=SINGLE_AXES),
    "take": combine_keywords(indices=INDICES, axis=[None, 0, -1, 2]),
    "take_along_axis": combine_keywords(
        indices=[np.array([1, 0]), np.array([[1], [-1]]), np.ones((1, 3, 2), int)],
        axis=[None, 0, 1, -1],
    ),
    "repeat": combine_keywords(repeats=[0, 2, [1, 0, 2]], axis=[None, 0, -1]),
    "tile": combine_keywords(reps=[0, 2, (2, 1), (1, 2, 1, 2)]),
    "roll": combine_keywords(shift=[1, -4, (1, 2)], axis=[None, 0, -1, (0, -1)]),
    "split array_split": combine_arguments([1, 2, 3, [1], [2, 1, 5]], [0, -1, 1]),
    "pad": combine_keywords(
        pad_width=[1, (0, 4), ((1, 0), (0, 2))],
        mode=["constant", "edge", "reflect", "symmetric", "wrap"],
    ),
    "clip": [
        *combine_arguments([None, 1, [1, 0, 2]], [None, 1.5, make_array((2, 1))]),
        *combine_keywords(min=[None, 1], max=[None, 1.5]),
    ],
    "dot vdot inner outer matmul solve append polyval isclose allclose": combine_arguments(
        OTHER_OPERANDS
    ),
    "isclose allclose": combine_keywords(b=[1.2], rtol=[0, 0.3], atol=[0, 2]),
    "append": combine_keywords(values=OTHER_OPERANDS, axis=[0, -1]),
    "tensordot": combine_arguments(
        OTHER_OPERANDS, [0, 1, 2, (0, 0), (-1, [0]), ([1, 0], [-1, 0]), ([], [])]
    ),
    "where": combine_arguments([1.0, [1, 2, 3]], OTHER_OPERANDS),
    "astype": combine_arguments(["float32", float]),
    "zeros_like ones_like": combine_keywords(dtype=[None, "float32"], shape=[None, (2,)]),
    "full_like": combine_keywords(fill_value=[2, [1, 2, 3]], shape=[None, (2, 3)]),
    "inv slogdet transpose matrix_transpose ravel flatten copy atleast_1d atleast_2d shape ndim": (
        NO_ARGUMENTS
    ),
    "concatenate stack": combine_keywords(axis=[None, *SINGLE_AXES]),
    "hstack vstack column_stack": NO_ARGUMENTS,
    "einsum": combine_arguments(["...", "...i->i...", "i...->...", "ii", "ji", "...ii->...i"]),
    "reduce": NO_ARGUMENTS + combine_keywords(axis=[None, *SINGLE_AXES], keepdims=[False, True]),
}
JOINS = (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack)
METHOD_NAMES = [
    name
    for name in dir(np.ndarray)
    if not name.startswith("_") and callable(getattr(ag.Tensor, name, None)) and name != "item"
]


def get_calls(name):
    calls = [call for names, group in CALLS.items() if name in names.split() for call in group]
    assert calls
    return calls


def call_function(function, x, arguments, keywords):
    if function in JOINS:
        return function([x, np.arange(x.size).reshape(x.shape), 2 * x], **keywords)
    if function is np.einsum:
        return function(*arguments, x)
    return function(x, *arguments, **keywords)


def evaluate(f, x):
    """Return the results of `f(x)` as a list of arrays, or the exception that it raises."""
    try:
        result = f(x)
    except (TypeError, ValueError, IndexError, ZeroDivisionError) as error:
        return error
    parts = result if isinstance(result, list | tuple) else [result]
    return [np.asarray(part.data if isinstance(part, ag.Node) else part) for part in parts]


def match_results(actual, expected):
    if isinstance(actual, np.exceptions.AxisError) and actual.ndim == 0:
        return True  # Some NumPy functions accept axis 0 of a 0-d array, and others do not.
    if isinstance(actual, Exception) or isinstance(expected, Exception):
        return isinstance(actual, Exception) and isinstance(expected, Exception)
    return [x.shape for x in actual] == [x.shape for x in expected] and all(
        np.allclose(a, b, 1e-9, 0, equal_nan=True) for a, b in zip(actual, expected, strict=True)
    )


def check_calls(name, call, is_traceable=True):
    mismatches = []
    cases = list(itertools.product(SHAPES, get_calls(name)))
    compiled_count = 0
    for index in np.random.default_rng(0).permutation(len(cases)):
        shape, (arguments, keywords) = cases[index]
        x = make_array(shape)

        def f(x, arguments=arguments, keywords=keywords):
            return call(x, arguments, keywords)

        expected = evaluate(f, x)
        results = [evaluate(f, ag.Tensor(x))]
        # Compiling is slow, so it covers a sample of the valid calls.
        if is_traceable and compiled_count < 4 and not isinstance(expected, Exception):
            compiled_count += 1
            results.append(evaluate(lambda x, f=f: ag.compile(f, x + 1)(x), x))
        mismatches += [
            f"{shape}, {arguments!r:.60}, {keywords!r:.90}: {result!r:.99} != {expected!r:.99}"
            for result in results
            if not match_results(result, expected)
        ]
    assert not mismatches, "\n".join(mismatches)


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_function(function):
    check_calls(
        function.__name__,
        lambda x, arguments, keywords: call_function(function, x, arguments, keywords),
        is_traceable=function is not np.allclose,  # It returns a Python bool.
    )


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_method(name):
    check_calls(name, lambda x, args, keywords: methodcaller(name, *args, **keywords)(x))


@pytest.mark.parametrize("ufunc", REDUCERS, ids=lambda ufunc: ufunc.__name__)
def test_ufunc_reduce(ufunc):
    check_calls("reduce", lambda x, arguments, keywords: ufunc.reduce(x, **keywords))


def test_average_broadcasts_weights_along_a_middle_axis():
    x, weights = np.arange(18.0).reshape(2, 3, 3), np.array([1.0, 2, 3])
    assert_allclose(np.average(ag.Tensor(x), axis=1, weights=[1, 2, 3]).data[0], [4, 5, 6])
    assert ag.gradcheck(lambda x, weights: np.average(x, 1, weights), x, weights)


def test_compiled_average_checks_the_sum_of_the_weights():
    program = ag.compile(lambda x, weights: np.average(x, weights=weights), np.ones(2), np.ones(2))
    with pytest.raises(ZeroDivisionError, match="sum to 0"):
        program(np.ones(2), np.array([1.0, -1.0]))


def test_take_accepts_an_untracked_node_as_indices():
    table, indices = ag.Tensor([10, 20, 30]), ag.Tensor([2, 2, 0], requires_grad=False)
    np.take(table, indices).sum().backward()
    assert table.grad.tolist() == [1, 0, 2]
    assert np.take(table.data, indices).tolist() == [30, 30, 10]
    assert ag.compile(lambda: table.take(indices))().tolist() == [30, 30, 10]
    with pytest.raises(IndexError, match="whole numbers"):
        table.take(indices / 4)


def test_take_along_axis_of_a_plain_array_with_traced_indices():
    table, indices = make_array((2, 3)), np.array([[2], [0]])
    program = ag.compile(lambda indices: np.take_along_axis(table, indices, 1), 0 * indices)
    assert_allclose(program(indices), np.take_along_axis(table, indices, 1))


@pytest.mark.parametrize("ufunc", [np.bitwise_and, np.bitwise_or])
def test_bitwise_ufuncs_reject_nodes_as_numpy_rejects_floats(ufunc):
    with pytest.raises(TypeError, match="take masks"):
        ufunc(ag.Tensor([2, 3]), 1)


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("table", [make_array((3, 4)), np.eye(3, dtype=int), [0.5, 2.0, 4.0]])
def test_take_from_a_plain_array_with_traced_indices(table, axis):
    indices = np.array([[2, 0], [-1, 1]])
    expected = np.take(table, indices, axis)
    program = ag.compile(lambda indices: np.take(table, indices, axis), 0 * indices)
    assert_allclose(program(indices), expected)
    with pytest.raises(IndexError):
        program(indices + 20)
    node = ag.Tensor(indices, requires_grad=False)
    assert_allclose(ag.compile(lambda: np.take(table, indices=node, axis=axis))(), expected)


def test_class_weights_in_a_compiled_loss():
    (X, y), class_weights = nn.datasets.moons(40), np.array([0.2, 5.0])

    def compute_loss(logits, target):
        weights = np.take(class_weights, target.astype(int))
        return (weights * nn.cross_entropy(logits, target, "none")).mean()

    models = [nn.MLP(2, [4, 2], seed=0) for _ in range(2)]
    for model, is_compiled in zip(models, (False, True), strict=True):
        nn.fit(model, X, y, loss=compute_loss, epochs=3, seed=0, compile=is_compiled)
    assert_allclose(models[0].predict(X), models[1].predict(X), 1e-9)

"""Contractions of any rank compile to `dot_general`, and match NumPy."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import autograd as ag
from autograd.compiler.passes.layout import Layout
from autograd.ops.contraction import dot_general


def make_arrays(shapes, dtype="float64"):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(dtype) for shape in shapes]


def assert_compiles_to(function, arrays, expected):
    program = ag.compile(function, *arrays)
    tolerance = 500 * np.finfo(expected.dtype).eps
    np.testing.assert_allclose(program(*arrays), expected, tolerance, tolerance, strict=True)
    assert {line.op for line in program.listing()}.isdisjoint({"matmul", "einsum"})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "shapes",
    [
        [(300, 2, 2), (300, 2, 2)],
        [(3, 13, 37), (3, 37, 29)],
        [(2, 1, 5, 4), (3, 4, 17)],
        [(4, 17, 9), (9, 20)],
        [(4, 3, 9), (1, 9, 20)],
        [(5, 40), (3, 40, 2)],
        [(1, 5, 4), (1, 4, 3)],
        [(6, 1, 4), (6, 4, 3)],
        [(4,), (6, 4, 3)],
    ],
    ids=str,
)
def test_batched_products_in_every_orientation(backend, shapes, dtype):
    def multiply(a, b, b_transposed):
        return np.stack([np.maximum(a @ b, 0.0), a @ b_transposed.mT + 1.0])

    a, b = make_arrays(shapes, dtype)
    arrays = a, b, b.mT.copy()
    assert_compiles_to(multiply, arrays, multiply(*arrays))


@settings(
    max_examples=40, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(data=st.data())
def test_random_einsums(backend, data):
    sizes = {letter: data.draw(st.sampled_from([3, 2, 1, 9])) for letter in "abcde"}
    subscripts = st.lists(st.sampled_from("abcde"), max_size=4, unique=True).map("".join)
    terms = data.draw(st.lists(subscripts, min_size=1, max_size=3))
    result = "".join(letter for letter in data.draw(subscripts) if letter in "".join(terms))
    equation = ",".join(terms) + "->" + result
    arrays = make_arrays([[sizes[letter] for letter in term] for term in terms])
    expected = np.einsum(equation, *arrays)
    assert_compiles_to(lambda *xs: ag.einsum(equation, *xs), arrays, expected)


def test_several_free_and_contracted_axes(backend):
    arrays = make_arrays([(2, 3, 4, 17, 5), (5, 6, 2, 4, 7)])
    equation = "bikjl,lmbkn->bijmn"
    assert_compiles_to(lambda *xs: ag.einsum(equation, *xs), arrays, np.einsum(equation, *arrays))


def test_a_constant_operand_of_another_dtype(backend):
    (x,), weight = make_arrays([(3, 20, 4)]), make_arrays([(4, 5)], "float32")[0]
    assert_compiles_to(lambda x: x @ weight, [x], x @ weight)


def test_an_empty_contraction_gives_zeros(backend):
    program = ag.compile(lambda a, b: a @ b + ag.einsum("bij,bjk->bik", a, b))
    np.testing.assert_array_equal(
        program(np.ones((2, 3, 0)), np.ones((2, 0, 4))), np.zeros((2, 3, 4))
    )


@pytest.mark.parametrize(
    ("contracting_axes", "message"),
    [(((0,), (0,)), "equal sizes"), (((2,), (0,)), "distinct"), (((1, 1), (0, 0)), "distinct")],
)
def test_invalid_axes_are_rejected(contracting_axes, message):
    with pytest.raises(ValueError, match=message):
        dot_general(
            np.ones((2, 3)), np.ones((3, 4)), contracting_axes=contracting_axes, batch_axes=((), ())
        )


@pytest.mark.parametrize("vector_axis", range(4))
def test_any_axis_of_a_batched_product_can_be_the_vector_axis(monkeypatch, vector_axis):
    def get_vector_axis(self, graph_index, value_id):
        shape = self.graphs[graph_index].instructions[value_id].type.shape
        return vector_axis if len(shape) == 4 else len(shape) - 1

    monkeypatch.setattr(Layout, "get_vector_axis", get_vector_axis)
    # The sizes differ between the cases, since plans are cached by graph.
    shapes = (19 + vector_axis, 5, 3, 2), (5, 2, 7), (3, 7)
    a, b, c = make_arrays(shapes)
    assert_compiles_to(lambda a, b, c: a @ b + c, [a, b, c], a @ b + c)

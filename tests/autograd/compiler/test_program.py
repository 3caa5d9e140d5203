"""`compile` as a decorator: signatures, keyword arguments, static arguments and pickling."""

import copy
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import Tensor


@ag.compile
def scale_and_reduce(x, scale=2.0, *, reduction="sum", negate=False):
    """Scale `x`, and reduce it."""
    total = getattr(x * scale, reduction)()
    return -total if negate else total


def test_a_decorated_function_keeps_its_name_and_signature():
    assert (scale_and_reduce.__name__, scale_and_reduce.__doc__) == (
        "scale_and_reduce",
        "Scale `x`, and reduce it.",
    )
    assert list(inspect.signature(scale_and_reduce).parameters)[:2] == ["x", "scale"]


def test_keyword_and_static_arguments():
    x = np.array([1.0, 3.0])
    assert scale_and_reduce(x) == scale_and_reduce(x=x) == 8
    assert scale_and_reduce(scale=3, x=x) == scale_and_reduce(x, 3) == 12
    assert scale_and_reduce(x, reduction="max") == 6
    assert scale_and_reduce(x, negate=True, reduction="min") == -2
    assert ag.compile(lambda x, y: x - y, 0.0, 0.0)(y=1, x=5) == 4


def test_each_signature_is_traced_once():
    program = ag.compile(lambda x: x * 2)
    with pytest.raises(RuntimeError, match="call it first"):
        program.listing()
    arguments = [1.5, np.ones(2), np.ones((2, 3), np.float32), np.arange(2), np.ones(2, bool)]
    for argument in arguments * 2:
        np.testing.assert_array_equal(program(argument), argument * 2, strict=True)
    assert len(program._specializations) == len(arguments)
    assert program([1.0, 2.0]).tolist() == [2, 4]


def test_structures_and_nodes_have_their_own_signatures():
    program = ag.compile(lambda tree: sum(tree.values() if isinstance(tree, dict) else tree))
    assert [program((1, 2)), program({"a": 1}), program({"b": 4}), program((1, 2, 3))] == [
        3,
        1,
        4,
        6,
    ]
    differentiate = ag.compile(lambda x: (x * x).sum().backward())
    for node in Tensor([1.0]), nn.Parameter([2.0]), Tensor([3.0, 4.0]):
        differentiate(node)
        assert node.grad.tolist() == (2 * node.data).tolist()


def test_a_decorated_method_follows_its_instance():
    class Scaler:
        def __init__(self, scale):
            self.scale = scale

        @ag.compile
        def apply(self, x):
            return x * self.scale

    first, second = Scaler(2), Scaler(3)
    assert [first.apply(1.0), second.apply(1.0)] == [2, 3]
    first.scale = 5
    assert first.apply(1.0) == 5


def test_a_float_argument_where_the_example_was_an_integer_is_not_truncated():
    program = ag.compile(lambda x: x * 2, np.array([1, 2]))
    assert program([0.25, 1]).tolist() == [0.5, 2]
    with pytest.raises(ValueError, match="compile it again"):
        program([0.25])


def test_programs_load_in_a_new_process(tmp_path):
    offset = np.array([1.0, 2.0])
    programs = [ag.compile(ag.grad(lambda x: ((x + offset) ** 2).sum()), offset), scale_and_reduce]
    (tmp_path / "programs.pickle").write_bytes(pickle.dumps(programs))
    code = """
import pickle
gradient, decorated = pickle.load(open("programs.pickle", "rb"))
assert "mul" in str(gradient) and gradient([1, 1]).tolist() == [4, 6]
assert decorated([1.0, 3.0], reduction="max") == 6
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_program_stays_tied_to_the_model_that_is_copied_with_it(duplicate):
    model = nn.Sequential(nn.Linear(2, 1, seed=0), nn.Dropout(seed=0))
    x = np.ones((4, 2))
    new_model, program = duplicate((model, ag.compile(lambda x: model(x), x)))
    new_model.eval()[0].bias.data = 100
    np.testing.assert_allclose(program(x), model.predict(x) + 100)

"""Declaring operations, and their introspection."""

import copy
import inspect
import pickle
import pydoc
from dataclasses import fields

import pytest

import autograd as ag
from autograd.core.operation import OPERATIONS, Operation
from autograd.core.traits import Traits


def test_define_accepts_every_trait():
    keyword_fields = {field.name for field in fields(Operation) if field.kw_only and field.init}
    assert keyword_fields == set(Traits.__annotations__)


@pytest.mark.parametrize(("op", "signature"), [(ag.exp, "exp(x)"), (ag.arctan2, "arctan2(y, x)")])
def test_help_shows_the_signature_and_the_docstring(op, signature):
    text = pydoc.render_doc(op, renderer=pydoc.plaintext)
    assert signature in text and "Args:" in text and op.__doc__.splitlines()[0] in text


def test_a_one_line_doc_becomes_the_summary():
    op = Operation("double", None, lambda x: 2 * x, (lambda g, out, x: 2 * g,), doc="Double `x`.")
    assert op.__doc__.startswith("Double `x`.\n\nArgs:\n    x: ")


def test_every_operation_has_a_signature_and_is_copied_by_name():
    for op in OPERATIONS.values():
        inspect.signature(op)
        assert pickle.loads(pickle.dumps(op)) is copy.deepcopy(op) is copy.copy(op) is op

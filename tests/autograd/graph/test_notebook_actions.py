"""Random sequences of notebook actions, checked against a reference implementation."""

import copy
import math
import operator
import pickle
from dataclasses import dataclass, field
from xml.etree import ElementTree

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from autograd import Tensor, Value, no_grad
from visualize import draw


@dataclass(eq=False)
class ReferenceNode:
    data: float
    requires_grad: bool = True
    local_derivatives: list = field(default_factory=list)  # Pairs of a parent and a float.
    grad: float = 0.0

    def compute_derivatives(self):
        """Return the derivative for each tracked ancestor, as a sum over paths."""
        totals = {self: 1.0}
        for parent, local_derivative in self.local_derivatives:
            for node, parent_derivative in (
                parent.compute_derivatives().items() if parent.requires_grad else ()
            ):
                totals[node] = totals.get(node, 0.0) + local_derivative * parent_derivative
        return totals

    def zero_grad(self):
        self.grad = 0.0
        for parent, _ in self.local_derivatives:
            parent.zero_grad()


OPERATIONS = [
    (operator.add, lambda a, b: (a + b, 1, 1)),
    (operator.sub, lambda a, b: (a - b, 1, -1)),
    (operator.mul, lambda a, b: (a * b, b, a)),
    (lambda a, b: a.sin() * b, lambda a, b: (math.sin(a) * b, math.cos(a) * b, math.sin(a))),
]
numbers, indices = st.sampled_from([-1.5, -1.0, 0.0, 0.5, 1.0]), st.integers(0, 50)
node_types = st.sampled_from([Value, Value, Tensor, lambda x: Tensor([x])])


class Notebook(RuleBasedStateMachine):
    def get_cell(self, index):
        return self.cells[-1 - index % len(self.cells)]

    @initialize(make_node=node_types)
    def create_first_leaf(self, make_node):
        self.cells = [(make_node(0.5), ReferenceNode(0.5))]

    @rule(make_node=node_types, number=numbers)
    def create_leaf(self, make_node, number):
        self.cells.append((make_node(number), ReferenceNode(number)))

    @rule(operation=st.sampled_from(OPERATIONS), i=indices, j=indices)
    def apply_operation(self, operation, i, j):
        (a, left), (b, right) = self.get_cell(i), self.get_cell(j)
        data, *local_derivatives = operation[1](left.data, right.data)
        requires_grad = left.requires_grad or right.requires_grad
        local_derivatives = (
            list(zip((left, right), local_derivatives, strict=True)) if requires_grad else []
        )
        self.cells.append(
            (operation[0](a, b), ReferenceNode(data, requires_grad, local_derivatives))
        )

    @rule(i=indices, uses_detach=st.booleans())
    def detach_node(self, i, uses_detach):
        node, reference = self.get_cell(i)
        with no_grad():
            self.cells.append(
                (node.detach() if uses_detach else node * 1, ReferenceNode(reference.data, False))
            )

    @rule(i=indices, upstream=numbers)
    def backward(self, i, upstream):
        node, reference = self.get_cell(i)
        if not reference.requires_grad:
            with pytest.raises(RuntimeError):
                node.backward(upstream)
            return
        node.backward(upstream)
        for ancestor, derivative in reference.compute_derivatives().items():
            ancestor.grad = upstream * derivative + (
                0.0 if ancestor.local_derivatives else ancestor.grad
            )

    @rule(i=indices)
    def zero_gradients(self, i):
        for target in self.get_cell(i):
            target.zero_grad()

    @rule(i=indices, name=st.sampled_from(["data", "grad"]), number=numbers)
    def assign_attribute(self, i, name, number):
        for target in self.get_cell(i):
            setattr(target, name, number)

    @rule(i=indices, duplicate=st.sampled_from([copy.copy, copy.deepcopy]))
    def copy_node(self, i, duplicate):
        node, reference = self.get_cell(i)
        if duplicate is copy.deepcopy or not reference.local_derivatives:
            self.cells.append((duplicate(node), duplicate(reference)))

    @rule()
    def restart_from_a_pickle(self):
        nodes, references = zip(*self.cells, strict=True)
        self.cells = list(zip(pickle.loads(pickle.dumps(nodes)), references, strict=True))

    @rule(i=indices)
    def draw_node(self, i):
        assert ElementTree.fromstring(draw(self.get_cell(i)[0]).svg).tag.endswith("svg")

    @invariant()
    def check_against_reference(self):
        for node, reference in self.cells:
            assert node.requires_grad == reference.requires_grad
            assert node.item() == pytest.approx(reference.data)
            assert node.grad == pytest.approx(reference.grad, abs=1e-9)


TestNotebook = Notebook.TestCase
TestNotebook.settings = settings(max_examples=60, stateful_step_count=30)

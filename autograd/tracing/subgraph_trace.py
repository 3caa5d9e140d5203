"""The trace of a loop body. It keeps composite operations whole, so that their VJPs still apply."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from autograd.core.array_type import ArrayType, get_type, make_ones
from autograd.core.arrays import Numeric
from autograd.core.operands import Params
from autograd.core.operation import Operation
from autograd.tracing.errors import ImpureBodyError
from autograd.tracing.graph_trace import GraphTrace
from autograd.tracing.ir import Graph
from autograd.tracing.monitor import run_unmonitored
from autograd.tracing.nested_trace import NestedTrace
from autograd.tracing.tracer import Tracer


class SubgraphTrace(NestedTrace, GraphTrace):
    """Its inputs are the arguments, and then the `captured` values that the body closes over."""

    def __init__(self) -> None:
        NestedTrace.__init__(self)
        GraphTrace.__init__(self)
        self.captured: list[Numeric] = []
        self._inputs_by_id: dict[int, Tracer] = {}

    def capture(self, value: Numeric) -> Tracer:
        if id(value) in self._inputs_by_id:
            return self._inputs_by_id[id(value)]
        tracer = self.add_input(get_type(value))
        if isinstance(value, np.ndarray):  # The body may refill an array that it has made.
            self.captured.append(value.copy())
        else:
            self.captured.append(value)
            self._inputs_by_id[id(value)] = tracer
        return tracer

    def infer_opaque_type(self, op: Operation, args: list[Tracer], params: Params) -> ArrayType:
        if op.is_composite:
            with _DecomposingTrace() as trace:
                tracers = [trace.add_input(arg.type) for arg in args]
                return get_type(op.array_kernel(*tracers, **params))
        try:
            ones = [make_ones(arg.type) for arg in args]
            with np.errstate(all="ignore"):
                return get_type(run_unmonitored(lambda: op.bind(*ones, **params)))
        except Exception as error:  # A user's primitive may need the real operands.
            raise ImpureBodyError from error

    def refuse_update(self) -> NoReturn:
        raise ImpureBodyError

    def build_graph(self, results: Sequence[Numeric]) -> Graph:
        value_ids = tuple([self.lift(result).value for result in results])
        instructions = self.instructions
        return Graph(tuple([instructions[i] for i in range(len(instructions))]), value_ids)


class _DecomposingTrace(SubgraphTrace):
    """A scratch trace that finds the type of a composite operation from its decomposition."""

    def process(self, op: Operation, args: Sequence[Numeric], params: Params) -> Numeric:
        if op.is_composite:
            return op.array_kernel(*args, **params)
        return super().process(op, args, params)

"""One compiled trace of a function: for one signature, and one state of what the function reads."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from autograd.compiler.codegen import jit
from autograd.compiler.planning.plan import get_plan
from autograd.compiler.program_trace import ProgramTrace, run_program_trace
from autograd.compiler.runtime.executable import Executable
from autograd.compiler.runtime.executor import Executor
from autograd.compiler.signature import NodeArguments, Signature
from autograd.core.arrays import Numeric
from autograd.core.pytree import PyTree, flatten
from autograd.core.traits import Function
from autograd.tracing.guards import Guards
from autograd.tracing.purity import PureTrace, trace_pure_function

_NUMPY_TYPES = (np.ndarray, np.generic)


class Specialization:
    """It is valid for calls that match `signature`, while `check_guards()` is true."""

    def __init__(self, function: Function, signature: Signature, values: list[Numeric]) -> None:
        self.signature = signature
        guards = Guards()
        trace, (result, self._stores) = run_program_trace(
            lambda trace: self._trace_function(function, values, trace, guards)
        )
        for stand_in in signature.stand_ins.values():
            guards.require("{}.requires_grad == {}", stand_in, stand_in.requires_grad)
        self.check_guards = guards.compile()
        self._captured = {binding.node for binding in trace.bindings}
        changed_slots = [*(slot for slot, _ in result.updates), *result.cleared]
        self._changed = {trace.bindings[slot].node for slot in changed_slots}
        self.executable = Executable(trace, [result])
        graphs = self.executable.graphs
        if jit.has_native_code():
            executor = Executor(get_plan(graphs, {}, is_repeated=False), graphs, {})
            executor.load_constants(self.executable.constants)
            self.executable.set_executor(executor)

        value_ids, use_counts = iter(graphs[0].results), Counter(graphs[0].outputs)
        self._result_ids = [None if is_none else next(value_ids) for is_none in self._is_none]
        # A result that is also a node's new payload, or is returned twice, needs its own copy.
        self._shared_ids = {value_id for value_id in graphs[0].results if use_counts[value_id] > 1}

    def _trace_function(
        self, function: Function, values: list[Numeric], trace: ProgramTrace, guards: Guards
    ) -> PureTrace:
        signature = self.signature

        def call_and_flatten(*leaves: object) -> list[object]:
            returned = signature.call_function(function, leaves)
            results, self._rebuild = flatten(returned, lists_are_arrays=False)
            if type(returned) is tuple and not any(
                isinstance(result, tuple | list | dict) for result in returned
            ):
                self._rebuild = tuple  # The usual case, made quick.
            self._is_none = [result is None for result in results]
            return [result for result in results if result is not None]

        leaves = signature.bind_leaves(trace, values)
        return trace_pure_function(trace, guards, call_and_flatten, *leaves)

    def check_nodes(self, nodes: NodeArguments) -> None:
        self.signature.check_aliasing(nodes, self._captured, self._changed)

    def run(self, arguments: Sequence[Numeric], nodes: NodeArguments) -> PyTree:
        if nodes:
            self.check_nodes(nodes)
        values = self.executable.get_state_inputs()
        values.update(enumerate(arguments))
        outputs = self.executable.run(0, values)
        if nodes:
            self.signature.store_nodes(nodes, self._changed)
        for store in self._stores:
            store.apply()
        results = []
        for value_id in self._result_ids:
            value = None if value_id is None else outputs[value_id]
            if type(value) is np.ndarray and value.ndim:
                value = value.copy() if value_id in self._shared_ids else value
            elif isinstance(value, _NUMPY_TYPES):
                value = value.item()
            results.append(value)
        return self._rebuild(results)

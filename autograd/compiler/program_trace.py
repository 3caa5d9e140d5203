"""The trace behind `compile`. It reduces each operation to those that the back end knows."""

from collections.abc import Callable, Sequence

from autograd.compiler import scalar_backward
from autograd.compiler.passes.loop_lowering import lower_scan
from autograd.compiler.passes.rewrites import REWRITES, check_indices
from autograd.compiler.scalar_trace import ScalarTrace
from autograd.core.arrays import Numeric
from autograd.core.operands import Params
from autograd.core.operation import Operation
from autograd.ops import elementwise as ew
from autograd.ops.checks import require_operation
from autograd.ops.indexing import index_operation, is_gather_key
from autograd.ops.shapes import to_weak_scalar
from autograd.tracing.ir import INPUT
from autograd.tracing.tracer import Tracer
from autograd.transforms.scan_operation import scan_operation


class ProgramTrace(ScalarTrace):
    """The outermost trace of `compile` and of `BatchLoop`."""

    def __init__(self) -> None:
        super().__init__()
        # Set while the library gathers rows with indices that it has generated itself.
        self.trusts_indices = False

    propagate_scalars = scalar_backward.trace_scalar_backward

    def process(self, op: Operation, args: Sequence[Numeric], params: Params) -> Numeric:
        """Trace `op(*args, **params)`, or the simpler operations that it rewrites to."""
        if op.is_composite:
            return op.array_kernel(*args, **params)
        if op is scan_operation and not params["loop"].is_lowered:
            return lower_scan(self, ProgramTrace(), args, params["loop"])
        rewrite = REWRITES.get(op)
        if rewrite is not None and (rewritten := rewrite(*args, **params)) is not None:
            return rewritten
        result = super().process(op, args, params)
        if op is require_operation:
            self.add_check(result, to_weak_scalar(ew.select(args[0], 0.0, 1.0).sum()))
        elif op is index_operation and is_gather_key(params["key"]) and not self.trusts_indices:
            check_indices(args[0].shape, list(map(self._get_constant_or_tracer, args[1:])))
        return result

    def add_check(self, check: Tracer, error_count: Numeric) -> None:
        """Keep the instruction `check`. The interpreter raises at it if `error_count` is not 0."""
        self.checks.append(check.value)
        self.error_count = self.lift(self.error_count + error_count)

    def _get_constant_or_tracer(self, value: Numeric) -> Numeric:
        if not self.owns(value) or self.instructions.ops[value.value] is not INPUT:
            return value
        constant = self.bindings[self.get_slot(value)].constant
        return value if constant is None else constant


def run_program_trace[T](function: Callable[[ProgramTrace], T]) -> tuple[ProgramTrace, T]:
    """Call `function` with a new trace, close the trace, and return it and the result."""
    trace = ProgramTrace()
    try:
        return trace, function(trace)
    finally:
        trace.close()

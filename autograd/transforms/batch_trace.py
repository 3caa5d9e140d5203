"""The trace behind `vmap`. Each tracer holds the values of all examples, along axis 0."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from autograd.core.array_type import MULTI_RESULT, ArrayType, get_type, promote_to_float
from autograd.core.arrays import FLOAT64, Numeric
from autograd.core.batching import BatchedCall
from autograd.core.operands import Operand, Params
from autograd.core.operation import Operation
from autograd.core.traits import Category, Function
from autograd.core.type_rules import infer_result_type
from autograd.ops.integers import convert
from autograd.ops.shapes import align_ranks, stack_operation, to_weak_scalar
from autograd.tracing.errors import TracingError
from autograd.tracing.nested_trace import NestedTrace
from autograd.tracing.tracer import Tracer


class BatchTrace(NestedTrace):
    subject = "a function under vmap"
    variation = "differs between the examples"

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def process(self, op: Operation, args: Sequence[Numeric], params: Params) -> Numeric:
        rule = op.batch or _CATEGORY_RULES.get(op.category)
        if rule is None and op.is_composite:
            return op.array_kernel(*args, **params)
        is_batched = [self.owns(arg) for arg in args]
        values = [self.get_value(arg) for arg in args]
        is_weak = op is to_weak_scalar
        if op.is_elementwise:
            is_weak = self._cast_weak_scalars(op, args, values, params)
        call = BatchedCall(op, values, is_batched, self.size)
        if any(isinstance(value, Operand) for value in values):
            batch = self.run_outside(lambda: (rule or _batch_by_looping)(call, **params))
        else:
            batch = (rule or _batch_by_looping)(call, **params)
        if op.category is Category.CHECK:
            return batch
        if batch.dtype == MULTI_RESULT.dtype:
            return Tracer(self, batch, MULTI_RESULT)
        return Tracer(self, batch, ArrayType(batch.shape[1:], batch.dtype, is_weak))

    def _cast_weak_scalars(
        self, op: Operation, args: Sequence[Numeric], values: list[Numeric], params: Params
    ) -> bool:
        """A batch of weak scalars is a float64 array, which must not promote float32.

        Return whether the result is a weak scalar.
        """
        weak = [i for i, arg in enumerate(args) if self.owns(arg) and arg.is_weak_scalar]
        if not weak:
            return False
        types = [get_type(arg) for arg in args]
        result_type = infer_result_type(op, types, params)
        if (
            result_type is not None
            and result_type.dtype != FLOAT64
            and promote_to_float(*types) != FLOAT64
        ):
            for index in weak:
                values[index] = self.run_outside(convert, values[index], np.dtype("float32"))
        return all(t.is_weak_scalar for t in types)

    def refuse_update(self) -> NoReturn:
        raise TracingError(
            "a function under vmap runs once for all examples, so it cannot update a node or an "
            "array that was made outside it, as backward(), Dropout and BatchNorm1d in training "
            "mode do. Return the new value, use grad, or call model.eval()"
        )


def _batch_elementwise(call: BatchedCall, **params: object) -> Numeric:
    return call.op.bind(*align_ranks(call), **params)


def _batch_along_axes(call: BatchedCall, axes: tuple[int, ...], **params: object) -> Numeric:
    return call.op.bind(*call.args, axes=tuple(axis + 1 for axis in axes), **params)


def _batch_by_looping(call: BatchedCall, **params: object) -> Numeric:
    """The rule for an operation that declares none, such as a user's primitive."""
    pairs = list(zip(call.args, call.is_batched, strict=True))
    if not call.size:  # The result's type is known only from a call.
        ones = [np.ones(x.shape[1:], x.dtype) if is_batched else x for x, is_batched in pairs]
        return stack_operation.bind(call.op.bind(*ones, **params), axis=0)[:0]
    results = [
        call.op.bind(*[x[index] if is_batched else x for x, is_batched in pairs], **params)
        for index in range(call.size)
    ]
    return stack_operation.bind(*results, axis=0)


_CATEGORY_RULES: dict[Category, Function] = {
    Category.ELEMENTWISE: _batch_elementwise,
    Category.REDUCTION: _batch_along_axes,
    Category.NORMALIZATION: _batch_along_axes,
}

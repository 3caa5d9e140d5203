"""Operations with several results return one `MultiResult`, from which `get_result` reads."""

from collections.abc import Sequence

import numpy as np

from autograd.core.array_type import MULTI_RESULT, ArrayType, make_zeros
from autograd.core.arrays import DType, Numeric, Shape
from autograd.core.batching import BatchedCall
from autograd.core.operands import Operand, Params
from autograd.core.operation import Operation, define
from autograd.core.traits import Category


class MultiResult(Operand):
    """The results by index, or their cotangents or tangents. A missing one is zero."""

    level = -1

    def __init__(self, values: dict[int, Numeric]) -> None:
        self.values = values
        # The VJP computes all operands' cotangents at once, and caches them here.
        self.operand_cotangents: dict[int, Numeric] | None = None

    @property
    def shape(self) -> Shape:
        return MULTI_RESULT.shape

    @property
    def dtype(self) -> DType:
        return MULTI_RESULT.dtype

    @property
    def is_weak_scalar(self) -> bool:
        return False

    def apply_operation(self, op: Operation, args: Sequence[Numeric], params: Params) -> Numeric:
        return op.array_kernel(*args, **params)

    def __add__(self, other: MultiResult) -> MultiResult:
        common_indices = self.values.keys() & other.values.keys()
        sums = {index: self.values[index] + other.values[index] for index in common_indices}
        return MultiResult(self.values | other.values | sums)


def _read_result(results: MultiResult, index: int, result_type: ArrayType) -> Numeric:
    value = results.values[index] if index in results.values else make_zeros(result_type)
    return np.float64(value) if type(value) is float else value


def _batch_get_result(call: BatchedCall, index: int, result_type: ArrayType) -> Numeric:
    batch_type = ArrayType((call.size, *result_type.shape), result_type.dtype)
    return call.op.bind(*call.args, index=index, result_type=batch_type)


get_result = define(
    "get_result",
    _read_result,
    lambda g, out, results, index, result_type: MultiResult({index: g}),
    category=Category.LOOP,
    infer_type=lambda results, index, result_type: result_type,
    batch=_batch_get_result,
    is_linear=True,
)

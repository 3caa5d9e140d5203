"""Operations that keep every value, and change its dtype or its role in the graph."""

from numpy.typing import DTypeLike

from autograd.core.array_type import WEAK_FLOAT, ArrayType
from autograd.core.arrays import FLOAT64, Numeric, to_float_dtype
from autograd.core.operands import ArrayLike
from autograd.core.operation import Operation, define
from autograd.core.traits import Category
from autograd.ops.signatures import preserve_operand_type

# fmt: off
identity = define("identity", lambda x: x, lambda g, out, x: g, float_kernel=lambda x: x,
    category=Category.ELEMENTWISE, is_piecewise_linear=True, is_composite=True,
    doc="Return the value of `x`. For a node, the result is a new node of the same graph.")
# It has no VJP, so its result is outside the graph at every trace level.
stop_gradient = define("stop_gradient", lambda x: x, float_kernel=lambda x: x,
    category=Category.ELEMENTWISE, is_composite=True, accepts_integers=True)
# From a 0-d Tensor to a Value, so that a Value's gradient is a Value at every order.
to_weak_scalar = define("to_number", float, lambda g, out, x: g, float_kernel=float,
    category=Category.CAST, infer_type=lambda x: WEAK_FLOAT, is_linear=True, accepts_integers=True,
    batch=lambda call: astype_operation.bind(*call.args, dtype=FLOAT64))
astype_operation: Operation = define("astype", lambda x, dtype: x.astype(dtype),
    lambda g, out, x, dtype: g,
    category=Category.CAST, infer_type=lambda x, dtype: ArrayType(x.shape, dtype),
    batch=lambda call, dtype: call.op.bind(*call.args, dtype=dtype),
    is_linear=True, accepts_integers=True)
# fmt: on


@preserve_operand_type
def astype(x: ArrayLike, dtype: DTypeLike) -> Numeric:
    """Return `x` converted to `dtype`. The gradient is converted back to the dtype of `x`.

    Args:
        x: The input.
        dtype: float32 or float64.

    Raises:
        TypeError: For any other `dtype`.
    """
    return astype_operation(x, dtype=to_float_dtype(dtype))

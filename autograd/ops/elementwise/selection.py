"""Selection by a mask. An element that is not selected gets a gradient of exactly 0."""

from autograd.core.arrays import Numeric
from autograd.core.operands import ArrayLike
from autograd.core.operation import Operation
from autograd.ops import kernels
from autograd.ops.elementwise.definition import define_elementwise

# fmt: off
apply_mask: Operation = define_elementwise("gate", lambda x, mask: x if mask else 0.0,
    kernels.apply_mask,
    lambda g, out, x, mask: apply_mask(g, mask),
    None,
    is_piecewise_linear=True, accepts_masks=True,
    doc="Return `x` where `mask` is true and 0 elsewhere, even where `x` is infinite or NaN.")

select = define_elementwise("where", lambda condition, a, b: a if condition else b, kernels.select,
    None,
    lambda g, out, condition, a, b: apply_mask(g, condition),
    lambda g, out, condition, a, b: apply_mask(g, condition == 0.0),
    is_piecewise_linear=True, accepts_masks=True, accepts_integers=True,
    doc="Return `a` where `condition` is true and `b` elsewhere.")
# fmt: on


def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike) -> Numeric:
    """Return `x` where `condition` is true and `y` elsewhere.

    The branch that is not selected gets a gradient of 0, even if its derivative is NaN.

    Args:
        condition: A mask, such as the result of a comparison. It broadcasts with `x` and `y`.
        x: The values where `condition` is true.
        y: The values where `condition` is false.
    """
    return select(condition, x, y)

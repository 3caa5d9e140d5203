"""Comparisons and logical operations. They have no VJPs, so they return masks and not nodes."""

import operator

import numpy as np

from autograd.core.operation import Operation
from autograd.core.traits import Function
from autograd.core.type_rules import infer_predicate_type
from autograd.ops.elementwise.definition import define_elementwise


def _define_predicate(name: str, float_kernel: Function, ufunc: np.ufunc) -> Operation:
    return define_elementwise(
        name,
        float_kernel,
        ufunc,
        infer_type=infer_predicate_type,
        accepts_masks=True,
        accepts_integers=True,
    )


less = _define_predicate("less", operator.lt, np.less)
less_equal = _define_predicate("less_equal", operator.le, np.less_equal)
equal = _define_predicate("equal", operator.eq, np.equal)
not_equal = _define_predicate("not_equal", operator.ne, np.not_equal)
logical_and = _define_predicate("and", lambda a, b: bool(a and b), np.logical_and)
logical_or = _define_predicate("or", lambda a, b: bool(a or b), np.logical_or)

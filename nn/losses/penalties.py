"""Regularisation terms."""

from collections.abc import Iterable
from typing import Any

import autograd as ag
from autograd import Node, Tensor
from autograd.core.arrays import Array
from autograd.core.operands import is_weak_scalar


def l2_penalty(parameters: Iterable[Node | Array]) -> Tensor | Any:
    """Return the sum of the squares of all the elements of `parameters`.

    Args:
        parameters: Tensors and `Value`s in any combination, such as `model.parameters()`.

    Returns:
        A scalar tensor, or a `Value` if all the parameters are `Value`s.
    """
    parameters = list(parameters)
    scalars = [p for p in parameters if is_weak_scalar(p)]
    with ag.scope("l2_penalty"):
        terms = [(p * p).sum() for p in parameters if not is_weak_scalar(p)]
        terms += [ag.dot(scalars, scalars)] if scalars or not terms else []
        return sum(terms[1:], terms[0])

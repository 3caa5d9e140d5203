"""What an operation declares, and provides, beyond its kernels and VJPs.

The transforms, the compiler and `help` read these. A plain backward pass needs none of them.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from types import MethodType
from typing import Any, Self, TypedDict

import numpy as np

from autograd.core.array_type import ArrayType
from autograd.core.arrays import Numeric
from autograd.core.operands import Operand, Param, Params

type Function = Callable[..., Any]


class Category(Enum):
    """How an operation's result relates to its operands.

    The first three imply a type rule and a batching rule.
    """

    ELEMENTWISE = auto()
    REDUCTION = auto()  # Its params are `axes` and `keepdims`.
    NORMALIZATION = auto()  # It mixes elements along `axes` and keeps the shape, as softmax does.
    CAST = auto()
    VIEW = auto()  # It selects or rearranges the elements of one operand.
    ASSEMBLY = auto()  # It puts the elements of several operands into one array.
    CONTRACTION = auto()  # A sum of products.
    SOURCE = auto()
    CHECK = auto()
    LOOP = auto()
    OTHER = auto()


class Traits(TypedDict, total=False):
    """The keyword arguments of `define`. `BaseOperation` documents them."""

    variadic_vjp: Function | None
    category: Category
    infer_type: Callable[..., ArrayType] | None
    batch: Function | None
    jvp: Function | None
    check_operands: Callable[..., None] | None
    is_linear: bool
    is_multilinear: bool
    is_piecewise_linear: bool
    is_composite: bool
    is_singular: bool
    libm_name: str | None
    accepts_masks: bool
    accepts_integers: bool
    doc: str


@dataclass(eq=False, repr=False, kw_only=True)
class _TraitFields:
    # Replaces `vjps` for any number of inputs: `variadic_vjp(index, g, out, inputs, **params)`.
    variadic_vjp: Function | None = None
    category: Category = Category.OTHER
    # `infer_type(*operand_types, **params)` and `batch(call, **params)`. A composite operation
    # needs neither, and nor does one whose category implies them. Otherwise `vmap` loops.
    infer_type: Callable[..., ArrayType] | None = None
    batch: Function | None = None
    # `jvp(tangents_by_index, out, inputs, **params)`. By default, forward mode derives it.
    jvp: Function | None = None
    # `check_operands(*args)` may reject arguments that are about to be converted to arrays.
    check_operands: Callable[..., None] | None = None
    # Linear in its first input, so forward mode applies it to the tangent.
    is_linear: bool = False
    # Linear in each input, as a product is, so forward mode substitutes each tangent in turn.
    is_multilinear: bool = False
    # Its VJPs only pass or block `g`, so they cannot turn a zero into NaN.
    is_piecewise_linear: bool = False
    # Its array kernel calls only other operations, so the compiler traces through it.
    is_composite: bool = False
    # Its derivative can be infinite or NaN at a finite input.
    is_singular: bool = False
    # The C library's function for one double. Native code calls it if it has no other lowering.
    libm_name: str | None = None
    # Boolean arrays reach its kernel unconverted.
    accepts_masks: bool = False
    # Its kernel takes integers and masks too. A trace uses that, through `bind`.
    accepts_integers: bool = False
    # What `help` shows. A single line becomes the summary of a generated docstring.
    doc: str = ""
    is_elementwise: bool = field(init=False)


class BaseOperation(_TraitFields):
    """The base of `Operation`: its traits, `bind`, and what makes it behave as a function."""

    name: str
    array_kernel: Function
    vjps: tuple[Function | None, ...]

    def __post_init__(self) -> None:
        self.is_elementwise = self.category is Category.ELEMENTWISE
        self.__name__, self.__doc__ = self.name, self._make_docstring()

    def __call__(self, *args: Numeric, **params: Param) -> Numeric:
        raise NotImplementedError

    def compute_floats(self, inputs: Sequence[float], params: Params) -> Numeric:
        """Return the result for `inputs` that are all Python floats."""
        raise NotImplementedError

    def bind(self, *args: Numeric, **params: Param) -> Numeric:
        """As `self(*args, **params)`, but integer `args` stay integers if `accepts_integers`."""
        if not self.accepts_integers:
            return self(*args, **params)
        if operands := [arg for arg in args if isinstance(arg, Operand)]:
            handler = max(operands, key=lambda operand: operand.level)
            return handler.apply_operation(self, args, params)
        if not self.is_elementwise:
            args = tuple(np.asarray(x)[()] if type(x) in (float, bool) else x for x in args)
        elif all(type(arg) in (float, bool) for arg in args):
            return self.compute_floats(args, params)
        return self.array_kernel(*args, **params)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """Bind like a function, so that `exp = elementwise.exp` in a class is a method."""
        return self if instance is None else MethodType(self, instance)

    @property
    def __signature__(self) -> inspect.Signature:
        """The parameters of the first VJP that follow `g` and `out`, for `help` and editors."""
        vjp = next(filter(None, self.vjps), lambda g, out, *inputs: None)
        parameters = list(inspect.signature(vjp).parameters.values())[2:]
        if not parameters:  # The VJP is `lambda g, *args`, or the like.
            return inspect.signature(lambda *inputs: None)
        return inspect.Signature([p.replace(annotation=p.empty) for p in parameters])

    def _make_docstring(self) -> str:
        if "\n" in self.doc:
            return inspect.cleandoc(self.doc)
        # This runs for every operation at import, where `inspect.signature` is too slow.
        code = getattr(next(filter(None, self.vjps), None), "__code__", None)
        names = code.co_varnames[2 : code.co_argcount][: len(self.vjps)] if code else ()
        operands = ", ".join(names) or "*inputs"
        manner = " elementwise" if self.is_elementwise else ""
        summary = self.doc or f"Compute `{self.name}({operands})`{manner}."
        return (
            f"{summary}\n\nArgs:\n    {operands}: Numbers, arrays, `Value`s or `Tensor`s.\n\n"
            "Returns:\n    A node if an operand is a node, otherwise a float or an array."
        )

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<operation {self.name}>"

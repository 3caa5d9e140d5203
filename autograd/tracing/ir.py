"""The intermediate representation: a list of typed operations, each on earlier results.

An instruction's index in the list is its `value_id`. A loop's body is a `Graph` among its params.
"""

from array import array
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from autograd.core.array_type import ArrayType
from autograd.core.operands import Param, Params
from autograd.core.operation import Operation
from autograd.core.traits import Category

# An input is an argument, a node's payload or gradient, or a constant array. Its param is `slot`.
INPUT = Operation("input", None, NotImplemented, category=Category.SOURCE)
LITERAL = Operation("literal", None, NotImplemented, category=Category.SOURCE)


def _to_hashable(value: object) -> Hashable:
    if type(value) is int:
        return value
    if type(value) is float:
        return value.hex()  # Tells 0.0 from -0.0, and lets NaN equal itself.
    if isinstance(value, tuple | list):
        return tuple(map(_to_hashable, value))
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.tobytes()
    if isinstance(value, slice):
        return "slice", value.start, value.stop, value.step
    if isinstance(value, float | np.floating):
        return float(value).hex()
    return getattr(value, "__code__", value)


class FrozenParams(dict[str, Param]):
    """An operation's params, hashable so that equal instructions can be found."""

    __slots__ = ("_hash", "_key")

    def __init__(self, params: Params) -> None:
        super().__init__(params)
        self._key = tuple([(name, _to_hashable(value)) for name, value in params.items()])
        self._hash = hash(self._key)

    def __hash__(self) -> int:  # type: ignore[override]
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FrozenParams) and self._key == other._key


NO_PARAMS = FrozenParams({})


class Instruction(NamedTuple):
    op: Operation
    args: tuple[int, ...]  # The operands' value IDs.
    params: FrozenParams
    type: ArrayType


class InstructionList:
    """A growing list of instructions, stored by column.

    A scalar network traces to hundreds of thousands, and an object for each would keep the garbage
    collector busy.
    """

    def __init__(self) -> None:
        self.ops: list[Operation] = []
        self.types: list[ArrayType] = []
        # Instruction i's operands are operands[starts[i] : starts[i + 1]].
        self.operands, self.starts = array("q"), array("q", [0])
        self.params: dict[int, FrozenParams] = {}  # By value ID, for those that have any.

    def __len__(self) -> int:
        return len(self.ops)

    def get_args(self, value_id: int) -> Sequence[int]:
        return self.operands[self.starts[value_id] : self.starts[value_id + 1]]

    def __getitem__(self, value_id: int) -> Instruction:
        args, params = tuple(self.get_args(value_id)), self.params.get(value_id, NO_PARAMS)
        return Instruction(self.ops[value_id], args, params, self.types[value_id])

    def __hash__(self) -> int:
        return hash(self.operands.tobytes())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InstructionList) and vars(self) == vars(other)


class Graph(NamedTuple):
    instructions: tuple[Instruction, ...]
    results: tuple[int, ...]
    # Pairs of an input's slot and the ID of its new value.
    updates: tuple[tuple[int, int], ...] = ()
    # The ID of the number of failed checks, if there are any checks.
    error_count: int | None = None

    @property
    def outputs(self) -> list[int]:
        value_ids = [*self.results, *(value_id for _, value_id in self.updates)]
        return value_ids if self.error_count is None else [*value_ids, self.error_count]

    def find_live_values(self) -> list[int]:
        """Return the IDs that the outputs need. The others only explain a failed check."""
        return find_live_values(lambda value_id: self.instructions[value_id].args, self.outputs)

    def get_input_types(self) -> dict[int, ArrayType]:
        return {i.params["slot"]: i.type for i in self.instructions if i.op is INPUT}


def find_live_values(get_args: Callable[[int], Sequence[int]], roots: Sequence[int]) -> list[int]:
    """Return the IDs of `roots` and of everything that they depend on, in order."""
    is_live = bytearray(max(roots, default=-1) + 1)
    for root in roots:
        is_live[root] = True
    for value_id in reversed(range(len(is_live))):
        if is_live[value_id]:
            for arg in get_args(value_id):
                is_live[arg] = True
    return np.flatnonzero(is_live).tolist()

"""Runs instructions through the operations themselves: on arrays, or on nodes or tracers."""

from collections.abc import Mapping, Sequence

import numpy as np

from autograd.core.arrays import Numeric
from autograd.tracing.ir import INPUT, LITERAL, Instruction, InstructionList


@np.errstate(all="ignore")
def interpret(
    instructions: Sequence[Instruction] | InstructionList,
    inputs: Sequence[Numeric] | Mapping[int, Numeric],
    values: list[Numeric],
) -> list[Numeric]:
    """Append to `values` the result of each instruction that it lacks. `inputs` go by slot."""
    for value_id in range(len(values), len(instructions)):
        op, args, params, _ = instructions[value_id]
        if op is INPUT:
            values.append(inputs[params["slot"]])
        elif op is LITERAL:
            values.append(params["value"])
        else:
            values.append(op.bind(*[values[arg] for arg in args], **params))
    return values

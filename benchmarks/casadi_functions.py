"""The peer for scalar programs: CasADi SX functions, called through their buffer interface."""

import casadi
import numpy as np


def build_casadi_function(function, argument, with_gradient=True):
    """Return a workload that evaluates `function`, and optionally its gradient, at `argument`.

    `function` receives a list of SX scalars, which is faster to index than an SX vector.
    """
    symbols = casadi.SX.sym("p", len(argument))
    output = function(casadi.vertsplit(symbols))
    outputs = [output, casadi.gradient(output, symbols)] if with_gradient else [output]
    compiled = casadi.Function("f", [symbols], outputs)
    buffer, evaluate = compiled.buffer()
    value, gradient = np.zeros(1), np.zeros(len(argument))
    buffer.set_arg(0, memoryview(argument))
    buffer.set_res(0, memoryview(value))
    if with_gradient:
        buffer.set_res(1, memoryview(gradient))

    def call(keep_alive=(compiled, buffer, argument)):
        evaluate()
        return (value[0], gradient) if with_gradient else value[0]

    return call

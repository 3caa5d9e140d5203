"""The errors for functions that a trace cannot reproduce."""


class TracingError(TypeError):
    """The function did something that `compile`, `vmap` or `scan` cannot reproduce."""


class ImpureBodyError(BaseException):
    """The body of a `scan` has a side effect. `scan` catches it, and traces each step instead.

    It is no `Exception`, so that no handler in the body can intercept it.
    """


def make_leak_error() -> TracingError:
    return TracingError(
        "this value leaked out of compile, vmap or scan: it is a tracer from a finished trace, and "
        "holds no numbers. Return it from the function, or store it in an nn.Buffer"
    )

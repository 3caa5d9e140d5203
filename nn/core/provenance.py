"""Distinguishes library objects from user-defined ones, whose behaviour is unknown."""


def is_built_in(instance: object) -> bool:
    """Return whether `instance` has a class from `nn` and no function-valued attribute."""
    if not type(instance).__module__.startswith("nn."):
        return False
    callables = list(filter(callable, vars(instance).values()))
    # Submodules are callable too, but are checked separately. `predict` runs this on every call,
    # so the common case of no callables avoids creating the generator.
    return not callables or all(hasattr(member, "forward") for member in callables)

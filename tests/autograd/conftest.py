import pytest

from autograd.compiler.codegen import jit, target


@pytest.fixture(params=["host", "narrow", "numpy"])
def backend(request, monkeypatch):
    """Runs a test with the host's vectors, with 16-byte ones, and as if llvmlite were missing."""
    if request.param == "narrow":
        narrow = target.get_host_target()._replace(vector_bytes=16)
        monkeypatch.setattr(target, "get_host_target", lambda: narrow)
    if request.param == "numpy":
        monkeypatch.setattr(jit, "has_native_code", lambda: False)
    return request.param

"""Recording and native code. docs/architecture.md describes the stages."""

from autograd.compiler.batch_loop import BatchLoop
from autograd.compiler.codegen.jit import has_native_code
from autograd.compiler.eager.functions import FusedFunction
from autograd.compiler.listing import Line
from autograd.compiler.program import Program
from autograd.tracing.errors import TracingError

__all__ = [
    "BatchLoop",
    "FusedFunction",
    "Line",
    "Program",
    "TracingError",
    "has_native_code",
]

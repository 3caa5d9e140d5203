"""The steps of a plan: calls of native kernels, and operations that run in NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass

from autograd.compiler.codegen.kernels.copies import CopyKernel
from autograd.compiler.codegen.kernels.elementwise import LoopKernel
from autograd.compiler.codegen.kernels.matmul import MatmulKernel
from autograd.compiler.codegen.kernels.scalars import ScalarCopyKernel, TapeKernel
from autograd.compiler.codegen.kernels.scan import CallSequenceKernel, UnrolledBodyKernel
from autograd.compiler.codegen.memory import View
from autograd.core.array_type import ArrayType
from autograd.tracing.ir import Instruction

type Kernel = (
    LoopKernel
    | MatmulKernel
    | CopyKernel
    | ScalarCopyKernel
    | TapeKernel
    | CallSequenceKernel
    | UnrolledBodyKernel
)
type Step = Call | NumpyStep


@dataclass(eq=False)
class Call:
    """A call of `kernel`. A view or a kernel among `args` is passed as its address."""

    kernel: Kernel
    args: Sequence[View | int | Kernel]

    @property
    def kernels(self) -> list[Kernel]:
        """The kernels whose machine code this call needs."""
        return [self.kernel, *[arg for arg in self.args if not isinstance(arg, View | int)]]

    @property
    def views(self) -> list[View]:
        """The views that this call reads or writes."""
        return [arg for arg in self.args if isinstance(arg, View)]


@dataclass(eq=False)
class NumpyStep:
    """An instruction with no native lowering. `views` holds its operands and then its results."""

    instruction: Instruction
    operand_types: list[ArrayType]
    views: list[View]

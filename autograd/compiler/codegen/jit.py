"""Compiles kernels to machine code with llvmlite. Each distinct kernel is compiled once."""

import ctypes
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import Protocol

lazy from llvmlite import binding

from autograd.compiler.codegen.llvm_ir import FunctionBuilder
from autograd.compiler.codegen.target import Target, get_host_target
from autograd.core.forking import LLVM_LOCK


class Emitter(Protocol):
    """A kernel, as `loop_nest.py` describes."""

    def emit(self, builder: FunctionBuilder) -> None:
        """Emit the kernel's body into `builder`."""


@cache
def has_native_code() -> bool:
    """Return whether llvmlite is installed and may run code. If not, programs are interpreted."""
    try:
        with LLVM_LOCK:
            binding.check_jit_execution()  # Under a policy that forbids it, the code would crash.
    except ImportError, OSError:
        return False
    return True


class Library:
    """Machine code for some functions, by name. It is freed when this object is collected."""

    def __init__(
        self,
        builders: dict[str, FunctionBuilder],
        signatures: dict[str, str],
        target: Target,
        optimization_level: int = 2,
    ) -> None:
        declarations = sorted(
            {line for builder in builders.values() for line in builder.declarations}
        )
        text = "\n".join(
            [
                *declarations,
                *(builder.format_function(signatures[n]) for n, builder in builders.items()),
            ]
        )
        with LLVM_LOCK:
            _close_released()
            binding.initialize_native_target()
            binding.initialize_native_asmprinter()
            # A context of its own, since LLVM never frees what a context has seen.
            context = binding.create_context()
            module = binding.parse_assembly(text, context)
            module.verify()  # LLVM would abort the process on a malformed module.
            llvm_target = binding.Target.from_triple(binding.get_process_triple())
            machine = llvm_target.create_target_machine(
                cpu=target.cpu, features=target.features, opt=optimization_level, jit=True
            )
            engine = binding.create_mcjit_compiler(module, machine)
            # Before the slow part: after a Ctrl-C there, these must still be freed in order.
            weakref.finalize(self, _release, engine, context).atexit = False
            engine.finalize_object()
            self.addresses = {name: engine.get_function_address(name) for name in builders}


# The LLVM objects of collected libraries, until a thread that holds `LLVM_LOCK` closes them.
_released: deque[tuple[binding.ExecutionEngine, binding.ContextRef]] = deque()


def _release(engine: binding.ExecutionEngine, context: binding.ContextRef) -> None:
    # A finalizer runs under any lock that its thread holds, so waiting here could deadlock.
    _released.append((engine, context))
    if LLVM_LOCK.acquire(blocking=False):
        try:
            _close_released()
        finally:
            LLVM_LOCK.release()


def _close_released() -> None:
    """Free the machine code of collected libraries. The caller holds `LLVM_LOCK`."""
    with suppress(IndexError):
        while True:
            engine, context = _released.popleft()
            engine.close()
            context.close()


class RuntimeLibrary(Library):
    """Functions that Python calls with integers, each given as (emitter, parameter types)."""

    def __init__(self, **functions: tuple[Callable[..., None], str]) -> None:
        builders, signatures = {name: FunctionBuilder() for name in functions}, {}
        for name, (emit, types) in functions.items():
            builder = builders[name]
            parameters = [
                builder.parameter(f"a{i}", element) for i, element in enumerate(types.split())
            ]
            emit(builder, *parameters)
            signatures[name] = f"@{name}({', '.join(map(str, parameters))})"
        # They only call kernels, so compiling them quickly matters more than compiling them well.
        super().__init__(builders, signatures, get_host_target(), optimization_level=0)
        self._calls = {
            name: ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(types.split()))(
                self.addresses[name]
            )
            for name, (_, types) in functions.items()
        }

    def __getitem__(self, name: str) -> Callable[..., None]:
        return self._calls[name]


def compile_once(build: Callable[[], RuntimeLibrary]) -> Callable[[], RuntimeLibrary]:
    """Cache `build()` for the life of the process, so that its raw addresses stay valid.

    `cache` alone runs `build` in every thread that misses, and keeps only one of the results.
    """
    cached_build = cache(build)

    @cache  # Later calls take no lock.
    def get_routines() -> RuntimeLibrary:
        with LLVM_LOCK:
            return cached_build()

    return get_routines


class CompiledKernel:
    """The address of a kernel's machine code, which stays valid while this object is alive."""

    def __init__(self, library: Library, name: str) -> None:
        self.library, self.address = library, library.addresses[name]


_compiled: weakref.WeakValueDictionary[tuple[str, Target], CompiledKernel] = (
    weakref.WeakValueDictionary()
)


def compile_kernels[K: Emitter](kernels: Iterable[K], target: Target) -> dict[K, CompiledKernel]:
    """Compile `kernels` for `target`. Those with the same IR share their machine code."""
    texts: dict[K, str] = {}
    builders: dict[str, FunctionBuilder] = {}
    for kernel in kernels:
        builder = FunctionBuilder()
        kernel.emit(builder)
        texts[kernel] = "\n".join(builder.lines)
        builders[texts[kernel]] = builder
    compiled = {text: cached for text in builders if (cached := _compiled.get((text, target)))}
    missing = {f"kernel{i}": text for i, text in enumerate(builders) if text not in compiled}
    if missing:
        signatures = {name: f"@{name}(ptr %args, i64 %begin, i64 %end)" for name in missing}
        library = Library(
            {name: builders[text] for name, text in missing.items()}, signatures, target
        )
        for name, text in missing.items():
            compiled[text] = _compiled[text, target] = CompiledKernel(library, name)
    return {kernel: compiled[text] for kernel, text in texts.items()}

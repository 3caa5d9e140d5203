"""Watches a traced function through `sys.monitoring`, and stops it at an impure call."""

import gc
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType

from autograd.core.forking import make_fork_safe_lock
from autograd.core.operands import Operand
from autograd.numpy_api.dispatch import TAKE_CODE, redirect_take
from autograd.tracing.errors import TracingError
from autograd.tracing.known_code import (
    CodeOrigin,
    describe_impure_call,
    get_frame_origin,
    get_package,
    is_pure_module,
    summarize_code,
)
from autograd.tracing.saved_state import SavedAttribute
from autograd.tracing.snapshot import Snapshot

_EVENTS = sys.monitoring.events
_TOOL_IDS = (
    4,
    3,
    5,
    2,
    1,
    0,
)  # The first two are not reserved for debuggers, coverage or profilers.
# Python runs these at any time, on behalf of no caller: imports and finalizers.
_BACKGROUND_PACKAGES = frozenset({"frozen_importlib", "importlib", "weakref", "weakrefset"})
_IMPURE_CALL_ADVICE = (
    "which may have a side effect or give another result on each call. Call it outside the "
    "compiled function and pass the result as an argument, or wrap it in a primitive"
)

# One thread at a time installs hooks, and a fork never copies installed ones.
_lock = make_fork_safe_lock()


_collection = threading.local()


def _enter_collection(phase: str, info: object) -> None:
    _collection.is_running = True


def _exit_collection(phase: str, info: object) -> None:
    _collection.is_running = phase == "start"


def run_unmonitored[T](function: Callable[[], T]) -> T:
    """Call `function`, and ignore what it does. For kernels, which a program runs on every call."""
    return function()


def format_location(code: CodeType, line_number: int | None) -> str:
    return f"{code.co_qualname} ({os.path.basename(code.co_filename)}, line {line_number})"


class Monitor:
    """Reports each code object to `snapshot` before it runs, and checks each call in user code.

    Reading one of the `overwritten` attributes before the function has written it is an error.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        overwritten: Collection[SavedAttribute] = (),
        error_type: type[BaseException] = TracingError,
    ) -> None:
        self._error_type = error_type
        self.user_code: list[CodeType] = []
        self.analysed_code: list[CodeType] = []
        self._snapshot = snapshot
        self._overwritten = overwritten
        self._overwritten_names = {attribute.name for attribute in overwritten}
        self._thread_id = threading.get_ident()
        self._seen_code_ids: set[int] = set()
        self._pure_callables: dict[int, object] = {}
        self._error: BaseException | None = None

    def call[T](self, function: Callable[..., T], *args: object) -> T:
        with _lock, self._install_hooks():
            result = function(*args)
        if self._error is not None:  # The function caught it, and took a path that eager would not.
            raise self._error
        return result

    @contextmanager
    def _install_hooks(self) -> Iterator[None]:
        monitoring = sys.monitoring
        self._tool_id = next((i for i in _TOOL_IDS if monitoring.get_tool(i) is None), -1)
        if self._tool_id < 0:
            raise self._error_type("compile needs a sys.monitoring tool ID, and all six are in use")
        callbacks: dict[int, Callable[..., object]] = {
            _EVENTS.PY_START: self._on_start,
            _EVENTS.RAISE: self._on_raise,
            _EVENTS.CALL: self._on_call,
            _EVENTS.INSTRUCTION: self._on_instruction,
        }
        monitoring.use_tool_id(self._tool_id, "chainrule")
        try:
            for event, callback in callbacks.items():
                monitoring.register_callback(self._tool_id, event, callback)
            # The garbage collector's callbacks and finalizers run between these two.
            gc.callbacks[:] = [_enter_collection, *gc.callbacks, _exit_collection]
            monitoring.set_events(self._tool_id, _EVENTS.PY_START | _EVENTS.RAISE)
            yield
        finally:
            for code in self.analysed_code:
                monitoring.set_local_events(self._tool_id, code, 0)
            monitoring.free_tool_id(self._tool_id)  # This removes the other events too.
            gc.callbacks.remove(_enter_collection)
            gc.callbacks.remove(_exit_collection)

    def _on_start(self, code: CodeType, offset: int) -> object:
        # DISABLE can last into the next trace, so it is only for code that is never analysed.
        if id(code) in self._seen_code_ids:
            return None
        frame = sys._getframe(1)
        if code is TAKE_CODE:
            if threading.get_ident() == self._thread_id:
                redirect_take(frame)
            return None
        origin = get_frame_origin(frame)
        if origin is CodeOrigin.ENGINE:
            return sys.monitoring.DISABLE
        if threading.get_ident() != self._thread_id:
            return None
        if origin is CodeOrigin.STANDARD_LIBRARY:
            return self._check_standard_library_frame(frame)
        if _is_exempt(frame):
            return None
        self._seen_code_ids.add(id(code))
        self.analysed_code.append(code)
        self._snapshot.add_code(code, frame.f_globals, origin)
        events = 0
        if origin is CodeOrigin.USER:
            self.user_code.append(code)
            events |= _EVENTS.CALL
        if not self._overwritten_names.isdisjoint(summarize_code(code).attribute_names):
            events |= _EVENTS.INSTRUCTION
        sys.monitoring.set_local_events(self._tool_id, code, events)
        if self._snapshot.iterator_paths:
            self._refuse(
                frame,
                f"uses the iterator `{self._snapshot.iterator_paths[0]}`, which gives another item "
                "on each call. Take the item outside, and pass it as an argument",
            )
        return None

    def _check_standard_library_frame(self, frame: FrameType) -> object:
        """Catch what is not a call in user code: `os.environ[name]`, or a layer's random seed."""
        module_name = frame.f_globals.get("__name__")
        if is_pure_module(module_name):
            return sys.monitoring.DISABLE
        caller = frame.f_back
        is_called_by_user = caller is not None and get_frame_origin(caller) is CodeOrigin.USER
        if is_called_by_user or module_name == "random":
            name = f"{module_name}.{frame.f_code.co_qualname}"
            self._refuse(frame, f"calls {name}, {_IMPURE_CALL_ADVICE}")
        return None

    def _on_call(self, code: CodeType, offset: int, function: object, argument: object) -> None:
        if threading.get_ident() != self._thread_id:
            return
        if id(function) not in self._pure_callables:
            if (name := describe_impure_call(function)) is not None:
                self._refuse(sys._getframe(1), f"calls {name}, {_IMPURE_CALL_ADVICE}")
            if not hasattr(function, "__self__"):  # A bound method is a new object each time.
                self._pure_callables[id(function)] = function
        if function is type and isinstance(argument, Operand) and not argument.is_node:
            self._refuse(sys._getframe(1), "calls type() on a traced value: use isinstance()")
        elif function is iter and callable(argument):  # As in `iter(time.time, None)`.
            self._on_call(code, offset, argument, None)
        elif self._overwritten and function in (getattr, hasattr, vars):
            self._check_reads(sys._getframe(1), argument, self._overwritten_names)

    def _on_instruction(self, code: CodeType, offset: int) -> None:
        load = summarize_code(code).attribute_loads.get(offset)
        if load is None or threading.get_ident() != self._thread_id:
            return
        name, variable = load
        if name in self._overwritten_names:
            frame = sys._getframe(1)
            self._check_reads(frame, frame.f_locals[variable] if variable else None, {name})

    def _check_reads(self, frame: FrameType, receiver: object, names: set[str]) -> None:
        for attribute in self._overwritten:
            is_read = attribute.name in names and (
                receiver is None
                or receiver is attribute.owner
                or (isinstance(attribute.owner, type) and isinstance(receiver, attribute.owner))
            )
            if is_read and not attribute.is_changed():
                self._refuse(
                    frame,
                    f"reads `{attribute.path}`, which the function also assigns, so each call "
                    "depends on the one before. Keep such state in the .data of a node that is "
                    "made outside the function, such as an nn.Buffer",
                )

    def _on_raise(self, code: CodeType, offset: int, error: BaseException) -> None:
        is_ours = isinstance(error, TracingError) and threading.get_ident() == self._thread_id
        if is_ours and code in self.user_code and not _is_exempt(sys._getframe(1)):
            self._error = self._error or error

    def _refuse(self, frame: FrameType, problem: str) -> None:
        if _is_exempt(frame):
            return
        user_frames = (f for f in _walk_frames(frame) if get_frame_origin(f) is CodeOrigin.USER)
        frame = next(user_frames, frame)
        error = self._error_type(f"{format_location(frame.f_code, frame.f_lineno)} {problem}")
        self._error = self._error or error
        raise error


def _walk_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """Yield `frame` and its callers, as far as the start of the monitored call."""
    while frame is not None and frame.f_code is not Monitor.call.__code__:
        yield frame
        frame = frame.f_back


def _is_exempt(frame: FrameType) -> bool:
    return getattr(_collection, "is_running", False) or any(
        caller.f_code is run_unmonitored.__code__
        or caller.f_code.co_name == "__del__"
        or get_package(caller.f_globals.get("__name__")) in _BACKGROUND_PACKAGES
        for caller in _walk_frames(frame)
    )

"""A builder of textual LLVM IR. Registers overload Python's operators, so kernels read as maths."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from autograd.compiler.codegen.target import ITEM_BYTES

# A register, or a constant that takes the type of the register that it is combined with.
type Value = Register | float
# An i64, known at run time or at compile time.
type Index = Register | int

FLOATS = frozendict({"float": "f32", "double": "f64"})  # With the suffixes of their intrinsics.


def format_type(element: str, lanes: int) -> str:
    """Return the LLVM type of `lanes` elements."""
    return element if lanes == 1 else f"<{lanes} x {element}>"


def _make_operator(
    float_opcode: str, integer_opcode: str, is_reflected: bool = False
) -> Callable[[Register, Value], Register]:
    def emit(self: Register, other: Value) -> Register:
        left, right = (self.coerce(other), self) if is_reflected else (self, self.coerce(other))
        opcode = float_opcode if self.element in FLOATS else integer_opcode
        element = "i1" if "cmp" in opcode else self.element
        return self.builder.assign(f"{opcode} {left}, {right.name}", element, self.lanes)

    return emit


class Register:
    """An SSA value: a scalar or a vector of `float`, `double`, `i1`, `i8`, `i32`, `i64` or `ptr`.

    On integers, comparisons are signed, and `//`, `%` and `>>` are unsigned.
    """

    __slots__ = ("builder", "constant", "element", "lanes", "name")

    def __init__(
        self,
        builder: FunctionBuilder,
        name: str,
        element: str,
        lanes: int,
        constant: float | None = None,
    ) -> None:
        self.builder, self.name, self.element, self.lanes = builder, name, element, lanes
        self.constant = constant

    @property
    def type(self) -> str:
        """The LLVM type."""
        return format_type(self.element, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def coerce(self, value: Value) -> Register:
        """Return `value` as a register. A Python number gets this register's type."""
        if isinstance(value, Register):
            return value
        return self.builder.constant(value, self.element, self.lanes)

    __add__ = __radd__ = _make_operator("fadd", "add")
    __mul__ = __rmul__ = _make_operator("fmul", "mul")
    __sub__ = _make_operator("fsub", "sub")
    __rsub__ = _make_operator("fsub", "sub", is_reflected=True)
    __truediv__ = _make_operator("fdiv", "")
    __rtruediv__ = _make_operator("fdiv", "", is_reflected=True)
    __floordiv__ = _make_operator("", "udiv")
    __mod__ = _make_operator("", "urem")
    signed_divide = _make_operator("", "sdiv")
    __and__ = _make_operator("", "and")
    __or__ = _make_operator("", "or")
    __xor__ = _make_operator("", "xor")
    __lshift__ = _make_operator("", "shl")
    __rshift__ = _make_operator("", "lshr")
    arithmetic_shift_right = _make_operator("", "ashr")
    __lt__ = _make_operator("fcmp olt", "icmp slt")
    __le__ = _make_operator("fcmp ole", "icmp sle")
    __gt__ = _make_operator("fcmp ogt", "icmp sgt")
    __ge__ = _make_operator("fcmp oge", "icmp sge")
    equals = _make_operator("fcmp oeq", "icmp eq")
    not_equals = _make_operator("fcmp une", "icmp ne")

    def __neg__(self) -> Register:
        if self.element not in FLOATS:
            return 0 - self
        return self.builder.assign(f"fneg {self}", self.element, self.lanes)

    def __abs__(self) -> Register:
        return self.intrinsic("fabs") if self.element in FLOATS else (self < 0).select(-self, self)

    def intrinsic(self, name: str, *others: Value) -> Register:
        """Call `llvm.<name>` on this register and `others`, all of one type."""
        suffix = f"v{self.lanes}" * (self.lanes > 1) + FLOATS.get(self.element, self.element)
        args = [self, *map(self.coerce, others)]
        return self.builder.call(f"llvm.{name}.{suffix}", args, self.element, self.lanes)

    def fma(self, factor: Value, addend: Value) -> Register:
        """Return `self * factor + addend`, fused if the target can."""
        return self.intrinsic("fmuladd", factor, addend)

    def select(self, if_true: Value, if_false: Value) -> Register:
        """Choose by this `i1`. At least one of `if_true` and `if_false` must be a register."""
        typed = if_true if isinstance(if_true, Register) else if_false
        assert isinstance(typed, Register)
        text = f"select {self}, {typed.coerce(if_true)}, {typed.coerce(if_false)}"
        return self.builder.assign(text, typed.element, typed.lanes)

    def convert(self, opcode: str, element: str) -> Register:
        """Apply the cast instruction `opcode`, such as `trunc` or `bitcast`."""
        text = f"{opcode} {self} to {format_type(element, self.lanes)}"
        return self.builder.assign(text, element, self.lanes)

    def to(self, element: str) -> Register:
        """Return the same values as `element`. A float out of range becomes the lowest integer."""
        if element == self.element:
            return self
        is_float = self.element in FLOATS
        if self.constant is not None and (element == "i1" or is_float == (element in FLOATS)):
            return self.builder.constant(self.constant, element, self.lanes)
        if element == "i1":
            return self.not_equals(0)
        if self.element == "i1":
            return self.select(self.builder.constant(1, element, self.lanes), 0)
        is_wider = ITEM_BYTES[element] > ITEM_BYTES[self.element]
        if element in FLOATS:
            opcode = ("fpext" if is_wider else "fptrunc") if is_float else "sitofp"
            return self.convert(opcode, element)
        if not is_float:
            return self.convert("sext" if is_wider else "trunc", element)
        # Out of range, `fptosi` is poison. The lowest integer is what NumPy gives on x86.
        limit = 1 << (8 * ITEM_BYTES[element] - 1)
        return (abs(self) < limit).select(self.convert("fptosi", element), -limit)

    def extract(self, lane: int) -> Register:
        """Return the scalar in `lane`."""
        if self.lanes == 1:
            return self
        return self.builder.assign(f"extractelement {self}, i32 {lane}", self.element)

    def shuffle(self, lanes: Sequence[int]) -> Register:
        """Return a vector of the elements in `lanes`."""
        if len(lanes) == 1:
            return self.extract(lanes[0])
        mask = self.builder.constant_vector(lanes, "i32")
        text = f"shufflevector {self}, {self.type} poison, {mask}"
        return self.builder.assign(text, self.element, len(lanes))

    def splat(self, lanes: int) -> Register:
        """Return this scalar in each of `lanes` lanes."""
        if lanes == self.lanes:
            return self
        if self.constant is not None:
            return self.builder.constant(self.constant, self.element, lanes)
        return self.builder.build_vector([self], lanes).shuffle([0] * lanes)

    def offset(self, count: Index, element: str) -> Register:
        """Return this pointer, advanced by `count` items of type `element`."""
        if isinstance(count, int) and count == 0:
            return self
        index = self.builder.to_register(count)
        return self.builder.assign(f"getelementptr {element}, {self}, {index}", "ptr")

    def load(self, element: str, lanes: int = 1, index: Index = 0) -> Register:
        """Load `lanes` consecutive items of type `element`, starting at `index`."""
        text = f"load {format_type(element, lanes)}, {self.offset(index, element)}, align 1"
        return self.builder.assign(text, element, lanes)

    def store(self, value: Register, index: Index = 0) -> None:
        """Store `value`, starting at `index`."""
        self.builder.emit(f"store {value}, {self.offset(index, value.element)}, align 1")

    def load_acquire(self) -> Register:
        """Atomically load an i64. Later loads see all that preceded its `store_release`."""
        return self.builder.assign(f"load atomic i64, {self} acquire, align 8", "i64")

    def store_release(self, value: Index) -> None:
        """Atomically store the i64 `value`, after all earlier stores."""
        operand = self.builder.to_register(value)
        self.builder.emit(f"store atomic {operand}, {self} release, align 8")

    def atomic_add(self, increment: Register) -> Register:
        """Atomically add `increment` to an i64, and return its previous value."""
        return self.builder.assign(f"atomicrmw add {self}, {increment} monotonic", "i64")

    def compare_exchange(self, expected: Index, desired: Index) -> Register:
        """Atomically replace the i64 `expected` with `desired`. Return whether it succeeded."""
        old, new = map(self.builder.to_register, (expected, desired))
        pair = self.builder.assign(f"cmpxchg {self}, {old}, {new} acq_rel acquire", "{i64, i1}")
        return self.builder.assign(f"extractvalue {pair}, 1", "i1")


@dataclass
class Loop:
    """An open loop. Assign the next iteration's values to `carried`; afterwards it has the last."""

    index: Index
    carried: list[Register]


class FunctionBuilder:
    """Accumulates the body of one function."""

    def __init__(self) -> None:
        self.lines = ["entry:"]
        self.declarations: set[str] = set()
        self._block = "entry"
        self._name_count = 0

    def _make_name(self, prefix: str) -> str:
        self._name_count += 1
        return f"{prefix}{self._name_count}"

    def emit(self, text: str) -> None:
        """Append the instruction `text`."""
        self.lines.append(f"  {text}")

    def assign(self, text: str, element: str, lanes: int = 1) -> Register:
        """Append the instruction `text`, and return its result."""
        name = self._make_name("%r")
        self.emit(f"{name} = {text}")
        return Register(self, name, element, lanes)

    def parameter(self, name: str, element: str) -> Register:
        """Return the function's parameter `name`."""
        return Register(self, f"%{name}", element, 1)

    def get_function(self, name: str) -> Register:
        """Return a pointer to the function `name` of the same library."""
        return Register(self, f"@{name}", "ptr", 1)

    def alloca(self, initial: Register) -> Register:
        """Return a pointer to a new stack slot that holds `initial`."""
        pointer = Register(self, self._make_name("%r"), "ptr", 1)
        self.lines[0] += f"\n  {pointer.name} = alloca {initial.type}"  # Outside any loop.
        pointer.store(initial)
        return pointer

    def constant(self, value: float, element: str, lanes: int = 1) -> Register:
        """Return `value` as a constant of type `element`, in each of `lanes` lanes."""
        if element in FLOATS:
            with np.errstate(over="ignore"):
                value = float(np.float32(value) if element == "float" else value)
            text = "0x" + struct.pack(">d", value).hex()
        else:
            value = bool(value) if element == "i1" else int(value)
            text = str(value).lower()
        name = text if lanes == 1 else f"splat ({element} {text})"
        return Register(self, name, element, lanes, value)

    def to_register(self, index: Index) -> Register:
        """Return `index` as an i64 register."""
        return index if isinstance(index, Register) else self.constant(index, "i64")

    def constant_vector(self, values: Sequence[int], element: str) -> Register:
        """Return a constant with one of the integers `values` in each lane."""
        if len(values) == 1:
            return self.constant(values[0], element)
        text = ", ".join(f"{element} {value}" for value in values)
        return Register(self, f"<{text}>", element, len(values))

    def build_vector(self, scalars: Sequence[Register], lanes: int) -> Register:
        """Return a vector of `lanes` lanes that starts with `scalars`."""
        if lanes == 1:
            return scalars[0]
        vector = Register(self, "poison", scalars[0].element, lanes)
        for lane, scalar in enumerate(scalars):
            text = f"insertelement {vector}, {scalar}, i32 {lane}"
            vector = self.assign(text, vector.element, lanes)
        return vector

    def call(
        self,
        callee: str | Register,
        args: Sequence[Register],
        element: str = "void",
        lanes: int = 1,
    ) -> Register:
        """Call `callee`, an external symbol or a pointer, which returns `lanes` of `element`."""
        return_type = format_type(element, lanes)
        if isinstance(callee, str):
            parameter_types = ", ".join(arg.type for arg in args)
            self.declarations.add(f"declare {return_type} @{callee}({parameter_types})")
        name = f"@{callee}" if isinstance(callee, str) else callee.name
        text = f"call {return_type} {name}({', '.join(map(str, args))})"
        if element != "void":
            return self.assign(text, element, lanes)
        self.emit(text)
        return Register(self, "", element, 1)

    def _start_block(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self._block = label

    def _jump(self, label: str) -> None:
        self.emit(f"br label %{label}")

    def _branch(self, condition: Register, if_true: str, if_false: str) -> None:
        self.emit(f"br {condition}, label %{if_true}, label %{if_false}")

    @contextmanager
    def if_then(self, condition: Register) -> Iterator[None]:
        """Run the body only if `condition` is true."""
        then_label, end_label = self._make_name("then"), self._make_name("end")
        self._branch(condition, then_label, end_label)
        self._start_block(then_label)
        yield
        self._jump(end_label)
        self._start_block(end_label)

    def break_if(self, condition: Register, exit_label: str) -> None:
        """Jump to `exit_label` if `condition` is true."""
        continue_label = self._make_name("continue")
        self._branch(condition, exit_label, continue_label)
        self._start_block(continue_label)

    @contextmanager
    def infinite_loop(self) -> Iterator[str]:
        """Repeat the body. Yield the exit label, for `break_if`."""
        body_label, exit_label = self._make_name("loop"), self._make_name("exit")
        self._jump(body_label)
        self._start_block(body_label)
        yield exit_label
        self._jump(body_label)
        self._start_block(exit_label)

    @contextmanager
    def loop(self, start: Index, stop: Index, carried: Sequence[Register] = ()) -> Iterator[Loop]:
        """Count from `start` up to `stop`, with loop-carried values. It runs at least once."""
        if isinstance(start, int) and isinstance(stop, int) and stop == start + 1:
            yield Loop(start, list(carried))
            return
        preheader, body_label = self._block, self._make_name("loop")
        self._jump(body_label)
        self._start_block(body_label)
        initial = [self.to_register(start), *carried]
        phis = [Register(self, self._make_name("%r"), x.element, x.lanes) for x in initial]
        phi_line = len(self.lines)
        loop = Loop(phis[0], phis[1:])
        yield loop
        next_index = self.assign(f"add nuw nsw {phis[0]}, 1", "i64")
        self.lines[phi_line:phi_line] = [
            f"  {phi.name} = phi {phi.type} [{a.name}, %{preheader}], [{b.name}, %{self._block}]"
            for phi, a, b in zip(phis, initial, [next_index, *loop.carried], strict=True)
        ]
        exit_label = self._make_name("exit")
        self._branch(next_index < stop, body_label, exit_label)
        self._start_block(exit_label)

    def format_function(self, signature: str) -> str:
        """Return the definition of the function, whose name and parameters are `signature`."""
        body = "\n".join(self.lines)
        return f"define void {signature} nounwind {{\n{body}\n  ret void\n}}\n"


def compute_offset(indices: Sequence[Index], strides: Sequence[Index]) -> Index:
    """Return the sum of `indices` times `strides`, with the compile-time part folded."""
    products = [
        index if stride == 1 else index * stride
        for index, stride in zip(indices, strides, strict=True)
        if stride != 0 and index != 0
    ]
    constant = sum(product for product in products if isinstance(product, int))
    registers = [product for product in products if isinstance(product, Register)]
    if not registers:
        return constant
    total = sum(registers[1:], registers[0])
    return total + constant if constant else total

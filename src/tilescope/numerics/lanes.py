"""A small notation for writing kernels as explicit 16-lane vector code.

A compiler that is left to vectorise a loop by itself gives up on rounding rules like these.
So a kernel is a Python function that is run once, at compile time, on `Value`s: each operator emits one LLVM
instruction. LLVM maps 16 lanes onto whatever the CPU has (one AVX-512 register, two AVX2, four NEON).
Sixteen is also the number of values that share a block-float exponent.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from llvmlite import ir

LANES = 16
INDEX, INT, DOUBLE = ir.IntType(64), ir.IntType(32), ir.DoubleType()
INTS, FLOATS, DOUBLES = (ir.VectorType(element, LANES) for element in (INT, ir.FloatType(), DOUBLE))
SHORT_PAIRS = ir.VectorType(ir.IntType(16), 2 * LANES)

Operand: TypeAlias = "Value | float"


def _element(kind: Any) -> Any:
    return kind.element if isinstance(kind, ir.VectorType) else kind


def _mangled(kind: Any) -> str:
    return (f"v{kind.count}" if isinstance(kind, ir.VectorType) else "") + str(_element(kind).intrinsic_name)


def _arithmetic(integer: str, real: str = "", *, swap: bool = False) -> Callable[[Value, Operand], Value]:
    def emit(self: Value, other: Operand) -> Value:
        left, right = self.code.alike(other, self) if swap else self.code.alike(self, other)
        instruction = getattr(self.code.builder, integer if left.is_integer else real)
        return Value(self.code, instruction(left.ir, right.ir))

    return emit


def _comparison(symbol: str) -> Callable[[Value, Operand], Value]:
    def emit(self: Value, other: Operand) -> Value:
        left, right = self.code.alike(self, other)
        builder = self.code.builder
        compare = builder.icmp_signed if left.is_integer else builder.fcmp_ordered
        return Value(self.code, compare(symbol, left.ir, right.ir))

    return emit


class Value:
    """A scalar or a vector. Integers are signed and wrap; a shift must be by less than their width."""

    def __init__(self, code: Code, value: Any):
        self.code, self.ir, self.type = code, value, value.type
        self.is_integer = isinstance(_element(self.type), ir.IntType)

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__, __rsub__ = _arithmetic("sub", "fsub"), _arithmetic("sub", "fsub", swap=True)
    __rtruediv__ = _arithmetic("", "fdiv", swap=True)
    __rfloordiv__ = _arithmetic("udiv", swap=True)
    __and__, __or__, __xor__ = _arithmetic("and_"), _arithmetic("or_"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("ashr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    equals = _comparison("==")

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return self.max(0 - self) if self.is_integer else self.call("fabs")

    def where(self, yes: Operand, no: Operand) -> Value:
        """`yes` where this condition holds, else `no`. One of the two must be a `Value`."""
        first, second = self.code.alike(yes, no)
        return Value(self.code, self.code.builder.select(self.ir, first.ir, second.ir))

    def max(self, other: Operand) -> Value:
        return (self > other).where(self, other)

    def min(self, other: Operand) -> Value:
        return (self < other).where(self, other)

    def times_plus(self, factor: Operand, addend: Operand) -> Value:
        """Fused where the CPU can. Exact kernels must not depend on which."""
        return self.call("fmuladd", factor, addend)

    def call(self, name: str, *others: Operand) -> Value:
        operands = self.code.alike(self, *others)
        kind = operands[0].type
        return self.code.intrinsic(f"{name}.{_mangled(kind)}", kind, *(each.ir for each in operands))

    def across(self, operation: str) -> Value:
        """The `smax`, `umin`, `add` or the like of integer lanes, or the `fmax` or `fmin` of floats."""
        name = f"vector.reduce.{operation}.{_mangled(self.type)}"
        return self.code.intrinsic(name, self.type.element, self.ir)

    def total(self) -> Value:
        """The sum of all lanes of a floating-point vector, in a fixed order."""
        value, builder = self.ir, self.code.builder
        while (half := value.type.count // 2) > 0:
            picks = [ir.VectorType(INT, half)(list(range(start, start + half))) for start in (0, half)]
            value = builder.fadd(*(builder.shuffle_vector(value, value, pick) for pick in picks))
        return Value(self.code, builder.extract_element(value, INT(0)))

    def view(self, kind: Any) -> Value:
        return Value(self.code, self.code.builder.bitcast(self.ir, kind))

    def convert(self, instruction: str, kind: Any) -> Value:
        return Value(self.code, getattr(self.code.builder, instruction)(self.ir, kind))

    @property
    def bits(self) -> Value:
        return self.view(INTS)

    @property
    def real(self) -> Value:
        return self.view(FLOATS)

    def to_float(self) -> Value:
        return self.convert("sitofp", FLOATS)

    def to_lanes(self) -> Value:
        """An index, in every lane."""
        return self.code.splat(self.convert("trunc", INT), INTS)


class Variable:
    """A value that changes from one turn of a loop to the next."""

    def __init__(self, initial: Value):
        self.code = initial.code
        with self.code.builder.goto_entry_block():
            self.slot = self.code.builder.alloca(initial.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(self.code, self.code.builder.load(self.slot))

    @value.setter
    def value(self, new: Value) -> None:
        self.code.builder.store(new.ir, self.slot)


class Pointer:
    """The address of 32-bit words. Vectors are loaded as integers; `real` views them as floats."""

    def __init__(self, code: Code, address: Any):
        self.code, self.address = code, address

    def __add__(self, words: Value | int) -> Pointer:
        offset = words.ir if isinstance(words, Value) else INDEX(words)
        return Pointer(self.code, self.code.builder.gep(self.address, [offset]))

    def _as(self, kind: Any) -> Any:
        return self.code.builder.bitcast(self.address, kind.as_pointer())

    def load_scalar(self, kind: Any) -> Value:
        return Value(self.code, self.code.builder.load(self._as(kind)))

    def splat(self) -> Value:
        return self.code.splat(self.load_scalar(INT), INTS)

    def load(self, count: Value | None = None) -> Value:
        """Sixteen words. With a `count`, those beyond it are zero and their memory is not touched."""
        code = self.code
        if count is None:
            return Value(code, code.builder.load(self._as(INTS), align=4))
        loaded = Variable(code.constant(0))
        with code.either(count >= LANES) as (whole, part):
            with whole:
                loaded.value = self.load()
            with part:
                arguments = self._as(INTS), INT(4), code.first(count).ir, INTS(None)
                loaded.value = code.intrinsic("masked.load.v16i32.p0", INTS, *arguments)
        return loaded.value

    def store(self, value: Value, count: Value | None = None) -> None:
        code = self.code
        if count is None:
            code.builder.store(value.ir, self._as(value.type), align=4)
            return
        with code.either(count >= LANES) as (whole, part):
            with whole:
                self.store(value)
            with part:
                arguments = value.bits.ir, self._as(INTS), INT(4), code.first(count).ir
                code.intrinsic("masked.store.v16i32.p0", ir.VoidType(), *arguments)

    def prefetch(self) -> None:
        """Harmless at any address."""
        self.code.intrinsic("prefetch.p0", ir.VoidType(), self.address, INT(0), INT(2), INT(1))


class Stack:
    """A 3-D array of 32-bit words whose rows are contiguous. An outer axis of length 1 broadcasts."""

    def __init__(self, code: Code, data: Any, shape: list[Any], strides: list[Any]):
        self.start = Pointer(code, code.builder.bitcast(data, INT.as_pointer()))
        self.depth, self.rows, self.cols = (Value(code, length) for length in shape)
        self.steps = [
            length.equals(1).where(0, Value(code, stride) >> 2)
            for length, stride in zip((self.depth, self.rows), strides, strict=False)
        ]

    def at(self, z: Value | int, row: Value | int, col: Value | int = 0) -> Pointer:
        return self.start + (self.steps[0] * z + self.steps[1] * row + col)


class Code:
    """The function being emitted: constants, control flow and scratch memory."""

    def __init__(self, builder: Any):
        self.builder = builder

    def constant(self, number: float, kind: Any = INTS) -> Value:
        element = _element(kind)
        scalar = element(number if isinstance(element, ir.IntType) else float(number))
        return Value(self, kind([scalar] * kind.count) if isinstance(kind, ir.VectorType) else scalar)

    def splat(self, scalar: Value, kind: Any) -> Value:
        single = self.builder.insert_element(kind(ir.Undefined), scalar.ir, INT(0))
        return Value(self, self.builder.shuffle_vector(single, single, ir.VectorType(INT, kind.count)(None)))

    def alike(self, *operands: Operand) -> list[Value]:
        """The operands in one type: Python numbers become constants and scalars fill the lanes."""
        kinds = [each.type for each in operands if isinstance(each, Value)]
        kind = next((each for each in kinds if isinstance(each, ir.VectorType)), kinds[0])
        values = [each if isinstance(each, Value) else self.constant(each, kind) for each in operands]
        return [each if each.type == kind else self.splat(each, kind) for each in values]

    def lane_numbers(self) -> Value:
        return Value(self, INTS(list(range(LANES))))

    def first(self, count: Value) -> Value:
        """True in the first `count` lanes."""
        return self.lane_numbers() < count.to_lanes()

    def intrinsic(self, name: str, result: Any, *arguments: Any) -> Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        module, full_name = self.builder.module, f"llvm.{name}"
        function = module.globals.get(full_name) or ir.Function(module, signature, full_name)
        return Value(self, self.builder.call(function, arguments))

    def scratch(self, words: int) -> Pointer:
        """Stack memory that starts on a cache line."""
        with self.builder.goto_entry_block():
            memory = self.builder.alloca(INT, INDEX(words))
        memory.align = 64
        return Pointer(self, memory)

    @contextlib.contextmanager
    def loop(self, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        builder = self.builder
        test, body, after = (builder.append_basic_block() for _ in range(3))
        counter = Variable(self.constant(0, INDEX))
        builder.branch(test)
        builder.position_at_end(test)
        index = counter.value
        builder.cbranch((index < stop).ir, body, after)
        builder.position_at_end(body)
        yield index
        counter.value = index + step
        builder.branch(test)
        builder.position_at_end(after)

    def when(self, condition: Value) -> Any:
        return self.builder.if_then(condition.ir)

    def either(self, condition: Value) -> Any:
        return self.builder.if_else(condition.ir, likely=True)

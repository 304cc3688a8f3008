"""Turning a kernel into machine code with LLVM, and keeping that on disk."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite import binding, ir

from tilescope.io.files import cache_folder, write_atomic
from tilescope.numerics.lanes import INDEX, Code, Stack, Value

_CPU = binding.get_host_cpu_name()
_FEATURES = binding.get_host_cpu_features().flatten()
HAS_AVX512 = "+avx512f" in _FEATURES

# The start of NumPy's C structure for an array, which is part of its stable binary interface:
# Python's object header, the data, the number of axes, the shape and the strides.
_HEADER = ir.ArrayType(ir.IntType(8), object.__basicsize__)
_WORDS = INDEX.as_pointer()
_ARRAY = ir.LiteralStructType([_HEADER, _WORDS, ir.IntType(32), _WORDS, _WORDS])

_LOADING = threading.Lock()


def load(name: str, emit: Callable[..., None], stack_count: int, number_count: int) -> Callable[..., None]:
    """A function of arrays and then integers. It checks nothing, and runs without Python's global lock."""
    with _LOADING:
        if not _engine().get_function_address(name):
            path = _folder() / f"{name}.o"
            try:
                machine_code = path.read_bytes()
            except OSError:
                machine_code = _compile(_module(name, emit, stack_count, number_count))
                with contextlib.suppress(OSError):  # With nowhere to write, each process compiles its own.
                    path.parent.mkdir(parents=True, exist_ok=True)
                    write_atomic(path, machine_code)
            _engine().add_object_file(binding.ObjectFileRef.from_data(machine_code))
            _engine().finalize_object()
        address = _engine().get_function_address(name)
    signature = ctypes.CFUNCTYPE(None, *[ctypes.py_object] * stack_count, *[ctypes.c_int64] * number_count)
    return signature(address)


@functools.cache
def _folder() -> Path:
    """Machine code holds only for this package's source, this LLVM and this kind of processor."""
    digest = hashlib.sha256(f"{binding.llvm_version_info} {_CPU} {_FEATURES} {_HEADER}".encode())
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    return cache_folder() / "kernels" / digest.hexdigest()[:16]


def _target() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(cpu=_CPU, features=_FEATURES, opt=3, jit=True)


@functools.cache
def _engine() -> Any:
    return binding.create_mcjit_compiler(binding.parse_assembly(""), _target())


def _module(name: str, emit: Callable[..., None], stack_count: int, number_count: int) -> ir.Module:
    module = ir.Module(name)
    module.triple = binding.get_process_triple()
    signature = ir.FunctionType(ir.VoidType(), [_ARRAY.as_pointer()] * stack_count + [INDEX] * number_count)
    function = ir.Function(module, signature, name)
    code = Code(ir.IRBuilder(function.append_basic_block()))
    stacks = [_stack(code, array) for array in function.args[:stack_count]]
    emit(code, *stacks, *(Value(code, number) for number in function.args[stack_count:]))
    code.builder.ret_void()
    return module


def _stack(code: Code, array: Any) -> Stack:
    builder = code.builder
    _, data, _, shape, strides = (builder.extract_value(builder.load(array), field) for field in range(5))

    def for_each_axis(numbers: Any) -> list[Any]:
        return [builder.load(builder.gep(numbers, [INDEX(axis)])) for axis in range(3)]

    return Stack(code, data, for_each_axis(shape), for_each_axis(strides))


def _compile(module: ir.Module) -> bytes:
    target, parsed = _target(), binding.parse_assembly(str(module))
    parsed.data_layout = str(target.target_data)
    parsed.verify()
    passes = binding.create_pass_builder(target, binding.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(parsed, passes)
    return bytes(target.emit_object(parsed))

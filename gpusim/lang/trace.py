"""Tracing a kernel, with its arguments, into the IR."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpusim.errors import CompileError, Error, Frame
from gpusim.ir import types
from gpusim.ir.nodes import Dim3, Function
from gpusim.lang import allocation, control, hooks, outside, promotion, text
from gpusim.lang.control import Call, Leave, Target, pushed
from gpusim.lang.device_code import DeviceCode
from gpusim.lang.scalar import Argument, Scalar
from gpusim.lang.stacks import stack_of
from gpusim.lang.storage import Buffer
from gpusim.lang.tracer import ACTIVE, NeedsMemory, Tracer
from gpusim.machines import Machine

if TYPE_CHECKING:
    type Const = Any
else:

    class Const:
        """Annotates a kernel's argument whose value is known while tracing, as a template's is."""

        def __class_getitem__(cls, _: Any) -> type:
            return cls


class Given(NamedTuple):
    """One argument of a launch. `*args` and `**keywords` give one for each of their items."""

    name: str
    value: Any
    is_constant: bool
    by_keyword: bool

    @property
    def is_tensor(self) -> bool:
        return isinstance(self.value, np.ndarray) and not self.is_constant


@dataclass
class Traced:
    function: Function
    parameter_bits: list[int]  # an array's is left for the launch to fill in
    buffers: list[Buffer]
    arrays: dict[int, np.ndarray[Any, Any]]  # by the number of their buffer
    tracer: Tracer


def trace(
    code: DeviceCode,
    arguments: list[Given],
    machine: Machine,
    grid: Dim3,
    block: Dim3,
    kind: type[Tracer] = Tracer,
) -> Traced:
    in_memory: set[Hashable] = set()
    while True:
        tracer = kind(machine, grid, block, in_memory)
        token = ACTIVE.set(tracer)
        try:
            with outside.TRACING, np.errstate(all="ignore"):
                _run(tracer, code, arguments)
            break
        except NeedsMemory as need:
            in_memory.update(need.sites)
        except Exception as error:
            raise _explained(error, code) from (None if isinstance(error, Error) else error)
        finally:
            ACTIVE.reset(token)
            tracer.stacks.release()
    function = Function(
        code.function.__name__,
        tracer.prologue + tracer.nodes,
        tracer.parameters,
        tracer.reserved["shared"],
        tracer.reserved["local"],
        {b.number: (b.thread_start, b.thread_stride) for b in tracer.buffers if b.space == "local"},
    )
    # Tracing leaves cycles behind, which must not keep large arrays until the next collection.
    arrays = {b.number: b.array for b in tracer.buffers if b.array is not None}
    for buffer in tracer.buffers:
        buffer.array = None
    return Traced(function, tracer.parameter_bits, tracer.buffers, arrays, tracer)


def _as_kernel_value(tracer: Tracer, given: Given) -> Any:
    name, value, is_constant, _ = given
    if given.is_tensor:
        read_only = "" if value.flags.writeable else "a read-only array; pass a writable copy"
        return allocation.from_array(value, name, read_only)
    if is_constant:
        return value.item() if isinstance(value, np.integer | np.bool_) else hooks.lift(value)
    if isinstance(value, np.generic):
        return Scalar(tracer.parameter(promotion.as_dtype(value.dtype), types.to_bits(value)))
    return Argument(value) if type(value) in (bool, int, float) else hooks.lift(value)


def _run(tracer: Tracer, code: DeviceCode, arguments: list[Given]) -> None:
    function = code.form_for(tracer)
    values = [(each, _as_kernel_value(tracer, each)) for each in arguments]
    args = [value for each, value in values if not each.by_keyword]
    options = {each.name: value for each, value in values if each.by_keyword}
    tracer.stacks.root = sys._getframe()
    root = Call([function], list(function.__code__.co_consts))
    with (
        outside.protecting(tracer, function, [*args, *options.values()]),
        pushed(tracer.calls, root),
        suppress(Leave),  # every path has its exit
    ):
        result = function(*args, **options)
        control.jump(Leave(Target(None), result))  # for a function that was not rewritten


def _explained(error: Exception, code: DeviceCode) -> Error:
    """Any failure of tracing, as a refusal at the user's line."""
    definition = code.function.__code__
    stack = stack_of(error) or (
        Frame(definition.co_filename, definition.co_firstlineno, definition.co_name),
    )
    if isinstance(error, Error) and not isinstance(error, CompileError):
        return error
    if isinstance(error, RecursionError):
        message = "device functions are inlined, so recursion must end on constants; write a loop"
        stack = stack[:3]
    elif isinstance(error, NameError) and "free variable" in str(error):
        message = f"{error.name} is used before it is given a value"
    elif isinstance(error, CompileError):
        message, stack = error.message, error.stack or stack
    else:
        message = f"{type(error).__name__}: {error}"
    if "@gs.device" in message and not code.source:
        message += f" (and the source of {definition.co_name} cannot be read: put it in a file)"
    refusal = type(error) if isinstance(error, CompileError) else CompileError
    return refusal(text.without_placeholders(message), stack)

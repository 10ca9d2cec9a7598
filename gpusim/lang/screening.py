"""Keeps a value that could not be merged from the `is` of a plain function.

Every other use of an `Unknown` is refused by the object itself. Python lets no object answer `is`
or `type`, and only device code is rewritten to ask first.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any

from gpusim.errors import CompileError, is_library
from gpusim.lang import bytecode, heap, unknown
from gpusim.lang.stacks import RUNTIME
from gpusim.lang.tracer import current

_ASKING = frozenset({"type", "id", "callable", "is_", "is_not", "is_none", "is_not_none"})


@functools.lru_cache(maxsize=1 << 12)
def _asks_identity(code: CodeType) -> bool:
    if RUNTIME in code.co_freevars or is_library(code.co_filename):
        return False
    tests = (step.opname.endswith(("IS_OP", "_NONE")) for step in bytecode.steps(code))
    return any(tests) or not _ASKING.isdisjoint(bytecode.names_in(code).read)


def _is_device_code(function: Any) -> bool:
    if not isinstance(function, FunctionType):
        return isinstance(function, MethodType) and _is_device_code(function.__func__)
    code = function.__code__
    return RUNTIME in code.co_freevars or code.co_qualname == "device.<locals>.either"


def _refuse(value: unknown.Unknown, function: FunctionType) -> CompileError:
    return CompileError(
        f"{unknown.reason(value)}. The plain function {function.__name__} could test it with `is`; "
        "if it does not, mark that function @gs.device"
    )


def _screen(roots: list[Any]) -> None:
    state, functions = heap.reach(roots)
    rewritten = [vars(each).get("__wrapped__") for each in functions if _is_device_code(each)]
    asking = [each for each in functions if _asks_identity(each.__code__) and each not in rewritten]
    if not asking:
        return
    named = frozenset().union(*(bytecode.names_in(each.__code__).read for each in functions))
    held = [*roots]
    for contents in state.values():
        pairs = zip(contents.keys, contents.values, strict=False)
        by_name = contents.kind == heap.ATTRIBUTES and named.isdisjoint(("getattr", "vars"))
        held += [value for key, value in pairs if key in named] if by_name else contents.values
    for value in held:
        if id(value) in current().unmerged:
            raise _refuse(value, asking[0])
        held += value if issubclass(type(value), tuple) else ()


def screened(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, refusing a call in which plain code could ask what an unmerged value is."""
    if _is_device_code(function):  # whose own calls are screened
        return function

    def call(*args: Any, **options: Any) -> Any:
        _screen([function, *args, *options.values()])
        return function(*args, **options)

    return call


def screen_attribute(holder: Any, name: str, value: Any) -> None:
    """Properties and operators run with no call to screen, so theirs are refused at the merge."""
    if id(value) not in current().unmerged:
        return
    members = (item for cls in type(holder).__mro__ for item in vars(cls).items())
    for key, member in members:
        is_operator = key.startswith("__") and not key.endswith(("init__", "call__", "new__"))
        function = member.fget if isinstance(member, property) else is_operator and member
        if isinstance(function, FunctionType):
            code = function.__code__
            if _asks_identity(code) and name in bytecode.names_in(code).read:
                raise _refuse(value, function)

"""What rewritten device code calls in place of Python's control flow, operators and built-ins."""

from __future__ import annotations

from typing import Any, NoReturn

from gpusim.errors import CompileError, Error
from gpusim.lang import comparisons, control
from gpusim.lang.aliases import end_statement
from gpusim.lang.builtin_forms import callee, lift, logical_not
from gpusim.lang.comparisons import is_truth
from gpusim.lang.control import Body, branch, call, leave_function
from gpusim.lang.functions import truth
from gpusim.lang.loops import for_loop, leave_loop, leave_trip, while_loop
from gpusim.lang.notes import announce
from gpusim.lang.patterns import Merged, NotRunTime, screen_for
from gpusim.lang.storage import OneOf
from gpusim.lang.subscripts import items
from gpusim.lang.tensor import Tensor
from gpusim.lang.text import formatted

__all__ = [
    "Merged",
    "NotRunTime",
    "announce",
    "branch",
    "call",
    "callee",
    "end_statement",
    "for_loop",
    "formatted",
    "items",
    "leave_function",
    "leave_loop",
    "leave_trip",
    "lift",
    "logical_not",
    "screen_for",
    "truth",
    "while_loop",
]


def logical_and(left: Any, right: Body) -> Any:
    return branch(left, right, lambda: False if is_truth(left) else left)


def logical_or(left: Any, right: Body) -> Any:
    return branch(left, lambda: True if is_truth(left) else left, right)


def compare(left: Any, op: str, right: Any, *rest: Any) -> Any:
    """A chain of comparisons. `rest` alternates operators and operands not yet evaluated."""
    result = comparisons.compare(op, left, right)
    if not rest:
        return result
    return logical_and(result, lambda: compare(right, rest[0], rest[1](), *rest[2:]))


def assign(variable: Body, value: Any) -> Any:
    """`name := value`. `variable` closes over that name alone."""
    (variable.__closure__ or ())[0].cell_contents = value
    return value


def named(value: Any, name: str) -> Any:
    """A tensor is called after the first variable that it is assigned to."""
    if type(value) is Tensor and not isinstance(value.storage, OneOf) and not value.storage.name:
        value.storage.name = name
    elif type(value) in (list, tuple) and value and type(value[0]) is Tensor:
        for index, item in enumerate(value):
            named(item, f"{name}[{index}]")
    return value


def require(condition: Any, source: str, message: Body | None) -> None:
    """`assert`. One that fails in every thread, whatever the data, is refused while tracing."""
    holds = truth(condition)
    if holds is True:
        return
    if holds is False and not control.is_conditional():
        raise CompileError(f"assertion failed: {message() if message else source}")
    if message:  # it is computed only by the threads that fail
        branch(holds, None, lambda: control.fail("assertion", str(message())))
    else:
        control.fail("assertion", f"{source} is false", holds)


def throw(error: Any) -> NoReturn:
    """`raise`. Under a run-time branch it is a fault of the threads that get there."""
    error = error() if isinstance(error, type) else error
    if not isinstance(error, Error) and control.is_conditional():
        control.fail("assertion", f"{type(error).__name__}: {error}")
    raise error

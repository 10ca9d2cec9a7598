"""What a variable holds after a run-time branch or loop when the paths could not be merged."""

from __future__ import annotations

from typing import Any, NoReturn

from gpusim.errors import CompileError


class Unknown:
    """Harmless until it is used, which most such variables never are. Any use is refused."""

    __slots__ = ("_reason",)

    def __init__(self, reason: str) -> None:
        object.__setattr__(self, "_reason", reason)


def reason(unknown: Unknown) -> str:
    return str(object.__getattribute__(unknown, "_reason"))


def refuse(unknown: Unknown, *args: Any, **options: Any) -> NoReturn:
    raise CompileError(reason(unknown))


_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow", "matmul")
_BITWISE = ("and", "or", "xor", "lshift", "rshift")
for _name in (
    *(side + name for name in _OPERATORS + _BITWISE for side in ("", "r")),
    *("lt", "le", "eq", "ne", "gt", "ge", "neg", "pos", "abs", "invert", "hash", "call"),
    *("bool", "index", "int", "float", "round", "floor", "ceil", "trunc", "repr", "format"),
    *("len", "iter", "contains", "getitem", "setitem", "getattribute", "setattr"),
):
    setattr(Unknown, f"__{_name}__", refuse)

"""`printf` and `assert`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusim.ir import types
from gpusim.ir.details import Field
from gpusim.ir.nodes import FALSE, TRUE, Instr, Value
from gpusim.ir.types import F64, I64, U32, DType
from gpusim.ptx.emitter import Request
from gpusim.ptx.pointers import Resolver, SystemCall

_CONVERSION = re.compile(
    r"%(?P<flags>[-+ #0]*)(?P<width>\d{0,4})(?P<precision>\.\d{0,4})?"
    r"(?P<length>hh|h|ll|[lzjt])?(?P<kind>.?)",
    re.DOTALL,
)
_LONGEST = 1 << 16  # bytes of a variable that may be a string
_SIZES = {None: 4, "hh": 1, "h": 2}


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace")


@dataclass(frozen=True)
class _Conversion(Field):
    """`spec` is C's. A string is looked up among the module's, which are listed by address."""

    strings: tuple[tuple[int, bytes], ...] = ()

    def show(self, witnesses: Sequence[Any]) -> str:
        value, start, kind = witnesses[self.witness].item(), self.spec[:-1], self.spec[-1]
        if kind == "s":
            texts = (data[value - at :] for at, data in self.strings if 0 <= value - at < len(data))
            value = _text(next(texts, b"(null)"))
        elif kind == "p":
            kind, value = "s", hex(value) if value else "(nil)"
        return str((start + kind) % value)


def _for_each_text(resolver: Resolver, call: Instr) -> Iterator[str]:
    """Emit a branch for each constant text that the call's first argument may be."""
    e, pointer = resolver.e, call.args[0]
    regions = [
        (region.start, region.variable.data)
        for region in resolver.targets(pointer, "global")["global"]
        if region.variable
        and region.variable.data is not None
        and 0 < region.variable.size < _LONGEST
    ]
    if not regions:
        raise call.detail.refuse("needs a string literal")
    for start, data in regions:
        chosen = e.branch(e.op("eq", pointer, e.view(start, I64))).then if regions[1:] else e.nodes
        with e.into(chosen):
            yield _text(data.tobytes())


def _argument_type(found: re.Match[str]) -> DType | None:
    kind, size = found["kind"] or "?", _SIZES.get(found["length"], 8)
    if kind in "diuoxXc":
        return (types.SIGNED if kind in "di" else types.UNSIGNED)[1 if kind == "c" else size]
    return F64 if kind in "fFeEgG" else types.U64 if kind in "sp" else None


def _print(resolver: Resolver, call: Instr) -> None:
    e = resolver.e
    strings = tuple(
        (address, np.asarray(variable.data).tobytes())
        for variable, address in e.code.linked.addresses().items()
        if variable.size < _LONGEST
    )
    for text in _for_each_text(resolver, call):
        parts: list[str | Field] = []
        values: list[Value] = []
        end = offset = 0
        for found in _CONVERSION.finditer(text):
            dtype = _argument_type(found)
            parts.append(text[end : found.start()])
            end = found.end()
            if dtype is None:
                if found[0] != "%%" and None not in resolver.origins.get(call.args[0], ()):
                    raise call.detail.refuse(f"is not supported with {found[0]!r} in its format")
                parts.append("%")
                continue
            size = max(dtype.itemsize, 4)
            offset += -offset % size
            address = e.op("add", call.args[1], offset)
            words = [Value(U32) for _ in range(size // 4)]
            resolver.origins[address] = frozenset(resolver.regions.in_space("local"))
            resolver.access(
                Instr("load", (address, TRUE), tuple(words), e.stack, Request("", size, dtype))
            )
            spec = "%" + "".join(found[n] or "" for n in ("flags", "width", "precision", "kind"))
            parts.append(_Conversion(len(values), spec, strings=strings * (found["kind"] == "s")))
            values.append(e.regroup(words, dtype)[0])
            offset += size
        e.emit("print", detail=(*parts, text[end:]), witnesses=tuple(values))


def _fail_assertion(resolver: Resolver, call: Instr) -> None:
    for text in _for_each_text(resolver, call):
        resolver.e.check(FALSE, "assertion", f"the assertion {text} fails")


SYSTEM_CALLS: dict[str, SystemCall] = {"vprintf": _print, "__assertfail": _fail_assertion}

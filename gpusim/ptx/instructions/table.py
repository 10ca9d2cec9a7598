"""The table of PTX instructions. A row is a function that emits the instruction's meaning."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from gpusim.ptx.emitter import Emitter

Translation = Callable[[Emitter], None]

SIGNED = ("s16", "s32", "s64")
INTEGERS = (*SIGNED, "u16", "u32", "u64")
BITS = ("b16", "b32", "b64")
BYTES = ("s8", "u8", "b8")
HALVES = ("f16", "bf16", "f16x2", "bf16x2")
REALS = ("f32", "f64", *HALVES)


@dataclass(frozen=True)
class Row:
    translate: Translation
    takes_guard: bool  # or else the code branches around it


ROWS: dict[str, Row] = {}
FLOAT_ROWS: dict[str, Row] = {}
"""For the names that integers have too."""


def instruction(
    *names: str, takes_guard: bool = True, rows: dict[str, Row] = ROWS
) -> Callable[[Translation], Translation]:
    def register(translate: Translation) -> Translation:
        rows.update(dict.fromkeys(names, Row(translate, takes_guard)))
        return translate

    return register

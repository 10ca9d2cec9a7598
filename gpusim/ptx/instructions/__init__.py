"""The meaning of each PTX instruction, in the operations of the IR."""

from __future__ import annotations

from gpusim.ir.nodes import TRUE
from gpusim.ir.types import BOOL
from gpusim.ptx.emitter import Emitter
from gpusim.ptx.instructions import (  # noqa: F401 - each adds its rows
    barriers,
    bits,
    comparisons,
    conversions,
    floats,
    integers,
    memory,
    system,
    warp,
)
from gpusim.ptx.instructions.table import FLOAT_ROWS, REALS, ROWS
from gpusim.ptx.natives import native_for
from gpusim.ptx.statements import Statement

_FAMILIES = {
    "tensor-core instructions": ("mma", "wmma", "wgmma", "tcgen05", "movmatrix"),
    "bulk and tensor copies (TMA)": ("cp.async.bulk", "cp.reduce", "tensormap"),
    "textures and surfaces": ("tex", "tld4", "txq", "suld", "sust", "sured", "suq"),
    "barriers in memory": ("mbarrier", "cp.async.mbarrier"),
    "clusters": ("barrier.cluster", "mapa", "getctarank", "clusterlaunchcontrol"),
}
_FAMILY_OF = {start: family for family, starts in _FAMILIES.items() for start in starts}
_OUR_OWN = ("fault", "system")  # inlining makes these; they are not PTX


def require_known(statement: Statement) -> None:
    words = statement.opcode.split(".")
    for start in (".".join(words[:count]) for count in (1, 2, 3)):
        if start in _FAMILY_OF:
            raise statement.refuse(f"is not supported: gpusim does not model {_FAMILY_OF[start]}")
    if statement.name not in ROWS or statement.name in _OUR_OWN:
        raise statement.refuse("is not an instruction that gpusim supports")


def takes_guard(name: str) -> bool:
    return ROWS[name].takes_guard


def translate(e: Emitter, statement: Statement) -> None:
    name, *e.modifiers = statement.opcode.split(".")
    e.statement, e.stack, e.operands = statement, statement.stack, list(statement.operands)
    e.guard = TRUE if statement.guard is None else e.read(statement.guard, BOOL)
    is_float = name in FLOAT_ROWS and any(each in REALS for each in e.modifiers)
    e.native = native_for(statement.opcode)
    (FLOAT_ROWS if is_float else ROWS)[name].translate(e)
    e.native = None
    if e.modifiers:
        raise e.refuse(f"is not supported with .{e.modifiers[0]}")

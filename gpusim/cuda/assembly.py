"""Inline PTX in an LLVM function.

Every value travels as its bits: a bool in a predicate, and a number in an integer register of at
least 16 bits, zero-extended. In a snippet `$0`, `$1`, ... are the results and then the operands,
and `p0`, `h0`, `w0` and `x0` (any digit) are scratch registers of 1, 16, 32 and 64 bits.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from llvmlite import ir

from gpusim.ir import types
from gpusim.ir.types import BOOL, DType

type Register = Any  # an LLVM value

PREDICATE, WORD, DOUBLE = (ir.IntType(bits) for bits in (1, 32, 64))
ALWAYS = PREDICATE(1)
THREADS = 32  # in a warp of the card
WHOLE_WARP = WORD(-1)

_CONSTRAINTS = {1: "r", 16: "h", 32: "r", 64: "l"}
_SCRATCH = {"p": "pred", "h": "b16", "w": "b32", "x": "b64"}
_SMALL_FLOATS = {types.BF16: "bf16", types.E4M3: "e4m3", types.E5M2: "e5m2"}


def register_type(dtype: DType) -> Any:
    return PREDICATE if dtype == BOOL else ir.IntType(max(16, 8 * dtype.itemsize))


def type_name(dtype: DType) -> str:
    """PTX's name for a number type."""
    return _SMALL_FLOATS.get(dtype) or f"{dtype.kind.replace('i', 's')}{8 * dtype.itemsize}"


def bits_name(dtype: DType) -> str:
    """PTX's name for the register that holds it."""
    return "pred" if dtype == BOOL else f"b{register_type(dtype).width}"


@lru_cache(maxsize=1 << 12)
def _scoped(snippet: str, widths: tuple[int, ...], results: int) -> str:
    """Declare the scratch registers. NVVM passes no predicates, so those travel as words."""
    scratch = sorted(set(re.findall(r"(?<![.\w])[phwx]\d\b", snippet)))
    before = "".join(f".reg .{_SCRATCH[name[0]]} {name}; " for name in scratch)
    after = ""
    for index in (index for index, width in enumerate(widths) if width == 1):
        snippet = re.sub(rf"\${index}\b", f"q{index}", snippet)
        before += f".reg .pred q{index}; "
        if index < results:
            after += f" selp.b32 ${index}, 1, 0, q{index};"
        else:
            before += f"setp.ne.b32 q{index}, ${index}, 0; "
    return f"{{ {before}{snippet}{after} }}" if before else snippet


class Assembler:
    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def compute(self, snippet: str, result: Any, *operands: Register) -> Register:
        """A function of its operands."""
        return self._call(snippet, [result], operands, ordered=False)[0]

    def act(self, snippet: str, results: Sequence[Any], *operands: Register) -> list[Register]:
        """Something that the compiler may neither move, repeat nor drop."""
        return self._call(snippet, results, operands, ordered=True)

    def _call(
        self, snippet: str, results: Sequence[Any], operands: Sequence[Register], ordered: bool
    ) -> list[Register]:
        builder = self.builder
        widths = tuple(kind.width for kind in (*results, *(each.type for each in operands)))
        constraints = [
            f"{'=&' * (i < len(results))}{_CONSTRAINTS[w]}" for i, w in enumerate(widths)
        ]
        operands = [builder.zext(x, WORD) if x.type == PREDICATE else x for x in operands]
        kinds = [WORD if kind == PREDICATE else kind for kind in results]
        returned = ir.LiteralStructType(kinds) if kinds[1:] else (*kinds, ir.VoidType())[0]
        code = ir.InlineAsm(
            ir.FunctionType(returned, [operand.type for operand in operands]),
            _scoped(snippet, widths, len(results)),
            ",".join(constraints + ["~{memory}"] * ordered),
            ordered,
        )
        call = builder.call(code, operands, attrs=("convergent",) * ordered)
        values = [builder.extract_value(call, i) if kinds[1:] else call for i in range(len(kinds))]
        return [
            builder.icmp_unsigned("!=", value, WORD(0)) if kind == PREDICATE else value
            for value, kind in zip(values, results, strict=True)
        ]

    def variable(self, kind: Any, count: int | None = None) -> Register:
        """A pointer to a variable of the thread's, which the compiler keeps in a register."""
        with self.builder.goto_entry_block():
            return self.builder.alloca(kind, count)

    def both(self, a: Register, b: Register) -> Register:
        return b if a is ALWAYS else a if b is ALWAYS else self.builder.and_(a, b)

    def ballot(self, condition: Register, threads: Register) -> Register:
        return self.act("vote.sync.ballot.b32 $0, $1, $2;", [WORD], condition, threads)[0]

    def any(self, condition: Register, threads: Register) -> Register:
        return self.act("vote.sync.any.pred $0, $1, $2;", [PREDICATE], condition, threads)[0]

    def reconverge(self, threads: Register) -> None:
        self.act("bar.warp.sync $0;", [], threads)

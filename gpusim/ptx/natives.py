"""What the card takes for those PTX instructions whose meaning is several operations of the IR.

The counts were read from what CUDA 13.0 assembles for sm_90.
"""

from __future__ import annotations

import re
from functools import cache

from gpusim.ir.costs import Cost, Native

_ESTIMATES = "ex2|lg2|sqrt|rsqrt|rcp"
_HALVES = r"\.b?f16(x2)?"
# The first row whose pattern is the whole opcode gives its class, and the helpers around it.
_ROWS = (
    (r"dp[24]a\..*", Cost.MULTIPLY, 0),
    (r"(sad|vabsdiff4?|lop3|shf|copysign)\..*", Cost.INTEGER, 0),
    (r"bfind\..*32", Cost.SPECIAL, 0),
    (r"(add|sub|and|or|xor|shl|shr|min|max|selp|setp)\.(.*\.)?[bsu]16", Cost.INTEGER, 0),
    (r"(mul|mad)\.lo\.[su]64", Cost.MULTIPLY, 3),  # even of words that were just widened
    (r"(mul|mad)\.(lo|wide)\.[su]16", Cost.MULTIPLY, 0),
    (rf"(add|sub|mul|fma|neg|abs|min|max)(\..*)?{_HALVES}", Cost.FLOAT16, 0),
    (r"cvt\..*f16x2\.f32", Cost.INTEGER, 0),
    (r"cvt\.r[nmpz]i\.(.*\.)?[su]\d+\.f\d+", Cost.CONVERT, 0),
    (r"cvt\.(ftz\.)?sat\.f32\.f32|(add|sub|mul|fma)\..*sat\.f32", Cost.FLOAT32, 0),
    (r"(min|max)\.ftz\.f32|cvt\.[su]32\.[su](8|16)", Cost.INTEGER, 0),
    (r"tanh\.approx\.(f32|b?f16)", Cost.SPECIAL, 0),
    (rf"({_ESTIMATES})\.approx\.f32", Cost.SPECIAL, 3),  # they scale subnormals
    (r"(sin|cos|div)\.approx\.ftz\.f32|(sin|cos)\.approx\.f32", Cost.SPECIAL, 1),
    (r"div\.approx\.f32", Cost.SPECIAL, 4),
    (r"div\.full\..*", Cost.SPECIAL, 7),
    (r"(rcp|rsqrt)\.approx\.ftz\.f64", Cost.SPECIAL, 1),
)


@cache
def _row(opcode: str) -> tuple[Cost, int] | None:
    return next((row[1:] for row in _ROWS if re.fullmatch(row[0], opcode)), None)


def native_for(opcode: str) -> Native | None:
    row = _row(opcode)
    return Native(*row) if row else None

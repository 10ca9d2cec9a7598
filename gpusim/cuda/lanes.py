"""Shuffles and votes, for a warp whose threads each carry one lane or two.

With two, thread t carries lanes t and t + 32. A *parts* list has a register for each.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, reduce

from gpusim.cuda.assembly import ALWAYS, DOUBLE, THREADS, WHOLE_WARP, WORD, Assembler, Register
from gpusim.ir.nodes import Constant, Instr

Parts = list[Register]

_MODES = {"index": "idx", "up": "up", "down": "down", "xor": "bfly"}


@dataclass
class Lanes:
    """The threads that are in a block together, and which of their lanes it is for."""

    ptx: Assembler
    threads: Register  # a mask, or None where nothing needs one
    all_present: bool  # or else some of those may have exited
    active: Parts
    numbers: Parts  # of this thread's lanes

    def keep_apart(self) -> None:
        """No access crosses this, and unlike a fence it waits for none. Any mask will do."""
        if self.threads is None:
            self.ptx.act("activemask.b32 w0; bar.warp.sync w0;", [])
        else:
            self.ptx.reconverge(self.threads)

    def ballot(self, conditions: Parts) -> Register:
        """As wide as the simulated warp."""
        ptx = self.ptx
        words = [
            ptx.ballot(ptx.both(condition, active), self.threads)
            for condition, active in zip(conditions, self.active, strict=True)
        ]
        return ptx.compute("mov.b64 $0, {$1, $2};", DOUBLE, *words) if words[1:] else words[0]

    @cached_property
    def mask(self) -> Register:
        only_threads = self.all_present and len(self.active) == 1 and self.active[0] is ALWAYS
        return self.threads if only_threads else self.ballot([ALWAYS] * len(self.active))

    def vote(self, mode: str, conditions: Parts) -> Parts:
        builder = self.ptx.builder
        result = self.ballot(conditions)
        if mode == "any":
            result = builder.icmp_unsigned("!=", result, result.type(0))
        elif mode == "all":
            result = builder.icmp_unsigned("==", result, self.mask)
        return [result] * len(conditions)

    def shuffle(self, instr: Instr, values: Parts, operands: Parts, widths: Parts) -> Parts:
        """An inactive source gives zero, as in the simulator; the card leaves that undefined."""
        mode, width = instr.detail, instr.args[2]
        if self.mask is WHOLE_WARP and isinstance(width, Constant):
            bounds = (THREADS - width.number) << 8 | (0 if mode == "up" else THREADS - 1)
            snippet = f"shfl.sync.{_MODES[mode]}.b32 $0, $1, $2, {bounds}, -1;"
            return self.ptx.act(snippet, [WORD], values[0], operands[0])
        sources = [
            self._source(mode, *each) for each in zip(self.numbers, operands, widths, strict=True)
        ]
        return self.permute(values, sources, [WORD(0)] * len(values))

    def _source(self, mode: str, lane: Register, operand: Register, width: Register) -> Register:
        builder = self.ptx.builder
        operand = builder.and_(operand, WORD(THREADS * len(self.active) - 1))
        within = builder.sub(width, WORD(1))
        first, last = builder.and_(lane, builder.not_(within)), builder.or_(lane, within)
        if mode == "index":
            return builder.or_(first, builder.and_(operand, within))
        source = {"up": builder.sub, "down": builder.add, "xor": builder.xor}[mode](lane, operand)
        test = (">=", source, first) if mode == "up" else ("<=", source, last)
        return builder.select(builder.icmp_signed(*test), source, lane)

    def permute(self, values: Parts, sources: Parts, fallbacks: Parts) -> Parts:
        ptx, builder, results = self.ptx, self.ptx.builder, []
        for source, fallback in zip(sources, fallbacks, strict=True):
            fetched = [
                ptx.act("shfl.sync.idx.b32 $0, $1, $2, 31, $3;", [WORD], v, source, self.threads)[0]
                for v in values
            ]
            is_low = builder.icmp_unsigned("<", source, WORD(THREADS))
            value = reduce(lambda low, high: builder.select(is_low, low, high), fetched)
            # A shift by the register's width or more, as by a negative lane, leaves zero.
            bits = self.mask.type.width
            scratch = "w0" if bits == THREADS else "x0"
            snippet = (
                f"shr.u{bits} {scratch}, $1, $2; and.b{bits} {scratch}, {scratch}, 1; "
                f"setp.ne.b{bits} p0, {scratch}, 0; selp.b32 $0, $3, $4, p0;"
            )
            results.append(ptx.compute(snippet, WORD, self.mask, source, value, fallback))
        return results

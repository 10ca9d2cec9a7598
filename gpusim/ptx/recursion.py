"""A recursive function is inlined once. Its calls to itself jump back to its start.

Before such a jump, the registers that are needed afterwards go to a stack in local memory, with the
number of the call that is waiting.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from gpusim.ir.types import BOOL, I32, U32
from gpusim.ptx.code import Code
from gpusim.ptx.flow import live_registers
from gpusim.ptx.statements import (
    Address,
    Operand,
    Pointer,
    Register,
    Statement,
    Stretch,
    registers_in,
)
from gpusim.ptx.symbols import Variable

DEEPEST = 64


@dataclass
class _Site:
    like: Statement
    before: Stretch
    after: Stretch
    arguments: list[Operand]
    results: list[Operand]


@dataclass
class Recursion:
    code: Code
    depth: Register
    first_register: int  # of those that the function and its callees have
    parameters: list[Operand]
    results: list[Operand]
    entry: Stretch = field(default_factory=Stretch)
    sites: list[_Site] = field(default_factory=list)

    def begin(self, like: Statement) -> None:
        self.caller = self.code.register(I32)  # 0, or the number of a site
        self.code.move(like, self.caller, 0)
        self.code.enter(self.entry, like.stack)

    def call(self, like: Statement, results: list[Operand], arguments: list[Operand]) -> None:
        """For now the code steps over the call, so that what is live across it can be seen."""
        code, after = self.code, Stretch()
        copies = [code.copy_of(like, each) for each in arguments]
        returned = [code.copy_of(like, each) for each in results]
        self.sites.append(_Site(like, code.stretches[-1], after, copies, returned))
        code.enter(after, like.stack)
        for pair in zip(results, returned, strict=True):
            code.move(like, *pair)

    def end(self, like: Statement) -> None:
        self.last_register, self.exit = len(self.code.registers), self.code.stretches[-1]
        for operand in (self.caller, *self.results):
            self.code.copy_of(like, operand)  # they are read here once the calls are tied
        self.code.enter(Stretch(), like.stack)

    def tie(self, number: int, site: _Site, live: int) -> None:
        code, like = self.code, site.like
        own = code.registers[self.first_register : self.last_register]
        returned = {each for result in site.results for each in registers_in(result)}
        kept = [each for each in own if live >> each.number & 1 and each not in returned]
        stack = Variable("the call stack", "local", "b8", 8 * len(kept) * DEEPEST, 8, True)
        code.allocate(stack, code.frame_bytes)

        def transfer(saving: bool) -> None:
            frame, word = code.register(I32), code.register(U32)
            code.append(like, "mad.lo.s32", frame, self.depth, 8 * len(kept), Pointer(stack, 0))
            for index, each in enumerate(kept):
                held, place = word if each.dtype == BOOL else each, Address(frame, 8 * index)
                kind = f"local.b{8 * held.dtype.itemsize}"
                if saving:
                    if held is word:
                        code.append(like, "selp.b32", word, 1, 0, each)
                    code.append(like, f"st.{kind}", place, held)
                else:
                    code.append(like, f"ld.{kind}", held, place)
                    if held is word:
                        code.append(like, "setp.ne.b32", each, word, 0)

        code.start(descent := Stretch())
        site.before.targets = [descent]
        with code.when(like, code.test(like, "eq.s32", self.depth, DEEPEST)):
            code.fail(like, f"calls are nested more than {DEEPEST} deep here, which is the limit")
        transfer(saving=True)
        code.append(like, "add.s32", self.depth, self.depth, 1)
        for pair in zip((self.caller, *self.parameters), (number, *site.arguments), strict=True):
            code.move(like, *pair)
        code.leave(self.entry, like)

        (onward,), self.exit.targets = self.exit.targets, [code.stretches[-1]]
        code.leave(onward, like, code.test(like, "ne.s32", self.caller, number))
        for pair in zip(site.results, self.results, strict=True):
            code.move(like, *pair)
        code.append(like, "sub.s32", self.depth, self.depth, 1)
        transfer(saving=False)
        code.leave(site.after, like)


def tie_calls(code: Code, recursions: list[Recursion]) -> None:
    if any(each.sites for each in recursions):
        live = live_registers(code.stretches)
        for recursion in recursions:
            for number, site in enumerate(recursion.sites, 1):
                recursion.tie(number, site, live[site.after] | 1 << recursion.caller.number)

"""What stops a kernel, calls its runtime, or only gives a hint."""

from __future__ import annotations

from dataclasses import replace

from gpusim.ir.nodes import FALSE, constant
from gpusim.ir.types import I64, U32
from gpusim.ptx.emitter import Emitter
from gpusim.ptx.instructions.table import instruction
from gpusim.ptx.statements import Slot


@instruction("trap", "brkpt", takes_guard=False)
def _trap(e: Emitter) -> None:
    e.expect(0)
    e.check(FALSE, "assertion", "the kernel traps here")


@instruction("fault")
def _fault(e: Emitter) -> None:
    """Its operand is the message."""
    e.check(FALSE, "assertion", str(e.operands[0]))


@instruction("nanosleep", "prefetch", "prefetchu", "pmevent", "griddepcontrol", "setmaxnreg")
def _hint(e: Emitter) -> None:
    """These change no value. What they do to time is not modelled."""
    e.modifiers.clear()


@instruction("system", takes_guard=False)
def _system_call(e: Emitter) -> None:
    """Its first argument is a text, which is known once the pointers have been traced."""
    result, *slots = e.operands
    args = [s for s in slots[:2] if isinstance(s, Slot) and len(s.words) == 2]
    if len(args) != 2:
        raise e.refuse("takes two pointers first")
    pointers = (e.regroup([e.held(word) for word in slot.words], I64)[0] for slot in args)
    function = e.modifiers.pop()
    e.emit(function, tuple(pointers), detail=replace(e.statement, opcode=f"a call of {function}"))
    for word in result.words if isinstance(result, Slot) else ():
        e.write(word, constant(U32, 0))

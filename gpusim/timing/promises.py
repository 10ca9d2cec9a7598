"""Times that are not known until L2 and DRAM have served the window's requests.

Nothing comes back from them within a window. So a multiprocessor runs alone to the window's end,
with a *promise* in place of each such time and of every time that follows from one.
"""

from __future__ import annotations

from gpusim.native.jit import inlined
from gpusim.timing.state import NONE, PROMISED, Chip, Promise


@inlined
def promise_at(chip: Chip, index: int) -> Promise:
    """One of the current multiprocessor's."""
    return chip.promises[chip.turn * chip.promise_rows + index]


@inlined
def promise(chip: Chip, warp: int, op: int, entry: int, other: int, issued: int) -> int:
    unit = chip.multiprocessors[chip.turn]
    made = promise_at(chip, unit.promises)
    made.entry, made.other, made.issued, made.warp, made.op = entry, other, issued, warp, op
    chip.warps[warp].unanswered = 1
    unit.promises += 1
    return PROMISED + unit.promises - 1


@inlined
def later_known(chip: Chip, entry: int, other: int, issued: int) -> int:
    latency = 0 if issued == NONE else (entry >> chip.op_bits) - issued
    return max(entry, other + (latency << chip.op_bits))


@inlined
def later(chip: Chip, warp: int, op: int, entry: int, other: int, issued: int) -> int:
    """What a `Promise` of these comes to. One is made if that cannot be told yet."""
    if entry | other >= PROMISED:
        return promise(chip, warp, op, entry, other, issued)
    return later_known(chip, entry, other, issued)

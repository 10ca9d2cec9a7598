"""When each instruction of a recorded block issued, and what it waited for."""

from __future__ import annotations

import numpy as np

from gpusim.lower.program import Program
from gpusim.machines import Machine
from gpusim.timing.explain import FETCH, MEMORY_BUSY, NOT_SELECTED, blocked_share, stall_reasons
from gpusim.timing.result import Issues
from gpusim.timing.state import BANKED, Chip
from gpusim.timing.tables import Tables


def read_issues(chip: Chip, tables: Tables, program: Program, machine: Machine) -> Issues:
    log = chip.issues.rows[: chip.issue_count]
    log = log[np.argsort(log["warp"], kind="stable")]
    names = {"": 0, NOT_SELECTED: 1, FETCH: 2}
    by_op = [("", "")] + [
        stall_reasons(program.instructions[pc], kind)
        for pc, kind in zip(tables.pcs.tolist(), tables.ops["kind"][1:].tolist(), strict=True)
    ]
    awaited, busy = np.array([[names.setdefault(n, len(names)) for n in two] for two in by_op]).T
    if blocked_share(chip) > 0.5:
        busy[tables.ops["kind"] >= BANKED] = names.setdefault(MEMORY_BUSY, len(names))

    before = np.roll(log, 1)
    follows = np.diff(log["warp"], prepend=-1) == 0
    # A branch that unrolling removes is logged, but takes no time and waits for no operand.
    gap = np.minimum(tables.ops["gap"][before["op"]], before["resume"] - before["cycle"])
    free = np.maximum(before["resume"] * follows, log["released"])
    fetched = np.maximum(free, log["fetched_at"])
    ready = np.clip(log["operands"] >> chip.op_bits, fetched, log["cycle"])
    held = free - before["resume"] + np.maximum(gap - machine.multiprocessor.issue_interval, 0)
    blamed = log["operands"] & (1 << chip.op_bits) - 1
    waits = (
        (held * follows, awaited[before["op"]]),
        ((before["resume"] - before["cycle"] - gap) * follows, busy[before["op"]]),
        (fetched - free, names[FETCH]),
        (ready - fetched, np.where(log["queued"], busy[blamed], awaited[blamed])),
        (log["throttled"], busy[log["op"]]),
        (log["cycle"] - ready - log["throttled"], names[NOT_SELECTED]),
    )
    stalled, longest, causes = np.zeros((3, len(log)), np.int64)
    for cycles, cause in waits:
        stalled += cycles
        causes = np.where(cycles > longest, cause, causes)
        longest = np.maximum(longest, cycles)
    return Issues(log["warp"].astype(np.int64), log["cycle"].copy(), stalled, causes, tuple(names))

"""The latency that a compiler hides by putting independent instructions between dependent ones.

The program keeps its order. Instead, arithmetic that is off its run's longest path is given a
shorter latency, by as much as the rest of the run would cover.
"""

from __future__ import annotations

from collections.abc import Iterator

from gpusim.lower.program import RUN_ENDERS, Instruction
from gpusim.timing.liveness import registers_read


def _runs(code: list[Instruction]) -> Iterator[list[int]]:
    run: list[int] = []
    for pc, each in enumerate(code):
        run += [pc] * each.counted
        if each.op in RUN_ENDERS and run:
            yield run
            run = []
    yield run


def producers(code: list[Instruction]) -> dict[int, list[int]]:
    """For each counted instruction, those of its run whose results it reads."""
    found: dict[int, list[int]] = {}
    for run in _runs(code):
        writers: dict[int, int] = {}
        for pc in run:
            reads = registers_read(code[pc])
            found[pc] = [writers[register] for register in reads if register in writers]
            writers.update(dict.fromkeys(code[pc].writes, pc))
    return found


def exposed_shares(
    code: list[Instruction], sources: dict[int, list[int]], latencies: dict[int, int], gap: int
) -> dict[int, float]:
    """By pc, the share of its latency that nothing covers. A warp issues every `gap` cycles."""
    shares: dict[int, float] = {}
    for run in _runs(code):
        until: dict[int, int] = {}
        for pc in run:
            until[pc] = max((until[at] for at in sources[pc]), default=0) + latencies[pc]
        after = dict.fromkeys(run, 0)
        for pc in reversed(run):
            for at in sources[pc]:
                after[at] = max(after[at], after[pc] + latencies[pc])
        longest = max([gap * len(run), *until.values()])
        for pc in run:
            shares[pc] = max(2 - longest / max(until[pc] + after[pc], 1), 0)
    return shares

"""How many registers a graph needs, and how many are left for loads that go out early."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from gpusim.ir.nodes import Value
from gpusim.ir.types import BOOL, word_count
from gpusim.lower.dead_code import counted
from gpusim.lower.graph import Block, Graph, loops
from gpusim.lower.idioms import has_branch
from gpusim.machines.occupancy import round_up

_FULL_OCCUPANCY = 32  # registers; a compiler feels free to use so many
_GRANULE = 8
_KEPT_BACK = 6  # for addresses and the compiler's own use
_LEAST_IN_FLIGHT = 6
_CALLED_ROUTINE = 7  # registers of its own, for each word of its result


def _room(registers: int) -> int:
    return max(round_up(registers, _GRANULE), _FULL_OCCUPANCY)


def words_in_flight(registers: int, live: int) -> int:
    """In a kernel of so many registers, where `live` of them hold other things."""
    return max(min(_room(registers) - _KEPT_BACK - live, _room(registers) // 2), _LEAST_IN_FLIGHT)


@dataclass(frozen=True)
class Pressure:
    room: int  # the registers that a compiler settles for: it spends none on early loads alone
    live: dict[Block, int]  # at the start of each
    in_calls: int  # the most while the routine of a float division or root runs


def _lifetimes(graph: Graph, starts: list[int]) -> Iterator[tuple[Value, int, int]]:
    """Where each value is made and last read. One that a loop reads lasts to the loop's end."""
    wanted, ends = counted(graph), loops(graph)
    births: dict[Value, int] = {}
    deaths: dict[Value, int] = {}
    around: list[tuple[int, int]] = []  # the open loops' bounds, outermost first

    def read(values: tuple[Value | None, ...], at: int) -> None:
        for value in values:
            if value in births:
                deaths[value] = next((end for start, end in around if births[value] < start), at)

    for index, block in enumerate(graph):
        around = [bounds for bounds in around if bounds[1] > starts[index]]
        if index in ends:
            around.append((starts[index], starts[ends[index] + 1]))
        births.update((param, starts[index]) for param in block.params if param in wanted)
        for at, instr in enumerate(block.instrs, starts[index] + 1):
            if instr in wanted:
                read(instr.args, at)
                births.update(dict.fromkeys(instr.results, at))
        read((*block.args, block.condition), starts[index + 1])
    return ((value, births[value], death) for value, death in deaths.items())


def pressure(graph: Graph) -> Pressure:
    starts = [0, *accumulate(len(block.instrs) + 1 for block in graph)]
    changes = [0] * (starts[-1] + 1)
    for value, birth, death in _lifetimes(graph, starts):
        words = word_count(value.dtype) * (value.dtype != BOOL)
        changes[birth] += words
        changes[death] -= words
    live = list(accumulate(changes))
    at_start = {block: live[start] for block, start in zip(graph, starts, strict=False)}
    calls = [
        live[at] + _CALLED_ROUTINE * word_count(instr.results[0].dtype)
        for block, start in zip(graph, starts, strict=False)
        for at, instr in enumerate(block.instrs, start + 1)
        if instr.op in ("div", "sqrt") and has_branch(instr)
    ]
    return Pressure(_room(max(live + calls)), at_start, max(calls, default=0))

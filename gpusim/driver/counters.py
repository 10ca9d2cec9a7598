"""What a launch counted, in total and by source line."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpusim.errors import Frame, user_frame
from gpusim.lower.issue_slots import issue_slots, rare_path
from gpusim.lower.program import RUN_ENDERS, Instruction, Program
from gpusim.machines import Machine


@dataclass(frozen=True)
class Counters:
    """A request is one warp's memory instruction; an ideal, the least that it could cost."""

    instructions: int = 0  # for each warp
    thread_instructions: int = 0  # for each active lane
    global_load_requests: int = 0
    global_load_sectors: int = 0
    global_load_ideal_sectors: int = 0
    global_store_requests: int = 0
    global_store_sectors: int = 0
    global_store_ideal_sectors: int = 0
    global_atomic_requests: int = 0
    global_atomic_sectors: int = 0
    global_atomic_ideal_sectors: int = 0
    shared_load_requests: int = 0
    shared_load_wavefronts: int = 0
    shared_load_ideal_wavefronts: int = 0
    shared_store_requests: int = 0
    shared_store_wavefronts: int = 0
    shared_store_ideal_wavefronts: int = 0
    shared_atomic_requests: int = 0
    shared_atomic_wavefronts: int = 0
    shared_atomic_ideal_wavefronts: int = 0
    local_load_requests: int = 0
    local_store_requests: int = 0
    shuffles: int = 0
    barriers: int = 0

    @property
    def shared_load_bank_conflicts(self) -> int:
        return self.shared_load_wavefronts - self.shared_load_ideal_wavefronts

    @property
    def shared_store_bank_conflicts(self) -> int:
        return self.shared_store_wavefronts - self.shared_store_ideal_wavefronts

    @property
    def bank_conflicts(self) -> int:
        """The wavefronts of loads and stores beyond the ideal."""
        return self.shared_load_bank_conflicts + self.shared_store_bank_conflicts

    @property
    def excess_sectors(self) -> int:
        """The sectors of loads and stores beyond the ideal."""
        ideal = self.global_load_ideal_sectors + self.global_store_ideal_sectors
        return self.global_load_sectors + self.global_store_sectors - ideal

    def total(self, space: str, measure: str) -> int:
        """One measure, such as "sectors", over a space's loads, stores and atomics."""
        return sum(
            getattr(self, f"{space}_{op}_{measure}", 0) for op in ("load", "store", "atomic")
        )

    def as_dict(self) -> dict[str, int]:
        derived = [name for name, member in vars(Counters).items() if isinstance(member, property)]
        return {name: getattr(self, name) for name in (*_COLUMNS, *derived)}


_COLUMNS = {each.name: index for index, each in enumerate(fields(Counters))}


class Location(NamedTuple):
    file: str
    line: int


@dataclass(frozen=True)
class Line(Counters):
    """The counters of one of the user's lines, with all that it calls in libraries."""

    file: str = ""
    line: int = 0
    text: str = ""
    stalls: dict[str, int] = field(default_factory=dict)  # warp-cycles that it is to blame for


class Lines(Mapping[Location, Line]):
    """In the order of the source. A bare number is a key too, for a line of the kernel's file."""

    def __init__(self, lines: list[Line], file: str) -> None:
        self._lines = {Location(line.file, line.line): line for line in lines}
        self._file = file

    def __getitem__(self, key: tuple[str, int] | int) -> Line:
        return self._lines[Location(self._file, key) if isinstance(key, int) else Location(*key)]

    def __iter__(self) -> Iterator[Location]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)

    def __repr__(self) -> str:
        return f"Lines({list(self.values())})"


def _targets(each: Instruction) -> dict[str, str]:
    """The counters that an instruction adds to, each with the engine's figure that it takes."""
    if each.space:
        prefix = f"{each.space}_{each.op.removesuffix('_matrix')}"
        unit = "sectors" if each.space == "global" else "wavefronts"
        names = {"requests": "requests", unit: "cost", f"ideal_{unit}": "ideal"}
        return {
            f"{prefix}_{n}": figure for n, figure in names.items() if f"{prefix}_{n}" in _COLUMNS
        }
    if each.op == "barrier":
        return {"barriers": "warps"}
    return {"shuffles": "warps"} if each.op in ("shuffle", "permute", "dpp") else {}


class Tally:
    """The engine's figures for each instruction. They are summed when first asked for."""

    def __init__(self, program: Program, machine: Machine, code: NDArray[np.void]) -> None:
        self.program, self.machine, self.code = program, machine, code

    @cached_property
    def _by_instruction(self) -> NDArray[np.int64]:
        table = np.zeros((len(self.code), len(_COLUMNS)), np.int64)
        figures = {name: self.code[name].tolist() for name in ("requests", "cost", "ideal")}
        warps, lanes = self.code["warps_run"].tolist(), self.code["lanes_run"].tolist()
        plan, starts = issue_slots(self.program, self.machine), [0]
        for pc, each in enumerate(self.program.instructions):
            start, slots = starts[pc], plan.slots[pc]
            if each.counted:
                table[pc, :2] = slots * warps[starts[plan.payers[pc]]], slots * lanes[start]
                if rare := rare_path(each, self.machine)[0]:
                    table[pc, :2] += rare * figures["requests"][pc], rare * figures["cost"][pc]
                for name, figure in _targets(each).items():
                    table[pc, _COLUMNS[name]] = (
                        warps[start] if figure == "warps" else figures[figure][pc]
                    )
            starts.append(pc + 1 if each.op in RUN_ENDERS else start)
        return table

    def total(self) -> Counters:
        return Counters(*self._by_instruction.sum(axis=0).tolist())

    def by_line(self, file: str, stalls: dict[str, NDArray[np.int64]]) -> Lines:
        pcs: dict[Location, list[int]] = {}
        for pc, each in enumerate(self.program.instructions):
            if each.counted:
                frame = user_frame(each.stack)
                pcs.setdefault(Location(frame.file, frame.line), []).append(pc)
        lines = []
        for place, own in sorted(pcs.items(), key=lambda item: (item[0].file != file, item[0])):
            waits = {reason: int(cycles[own].sum()) for reason, cycles in stalls.items()}
            counts = self._by_instruction[own].sum(axis=0).tolist()
            known = {reason: cycles for reason, cycles in waits.items() if cycles}
            lines.append(Line(*counts, *place, Frame(*place, "").text, known))  # type: ignore[call-arg]
        return Lines(lines, file)

"""Loads that a compiler sends out together, though the program has other work between them.

That happens across short branches, once they are predicates, across the branch that loads a tile's
halo, and across the trips of a loop that it unrolls. The program keeps its order. Instead, the work
in between is *deferred*: it issues without waiting for the loads, and passes that wait on to its
results. The warp *settles* what is left of such waits before the next instruction that no load
could pass.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from gpusim.lower.idioms import is_branching
from gpusim.lower.issue_slots import IssueSlots, arms_of
from gpusim.lower.pressure import words_in_flight
from gpusim.lower.program import RUN_ENDERS, Instruction, Program
from gpusim.lower.schedule import UNCHANGING
from gpusim.timing.liveness import registers_read

_ORDERING = frozenset({"fence", "sync_warp", "async_commit", "async_wait"})
_MOST_GUARDS = 4


@dataclass
class Deferrals:
    awaited: dict[int, set[int]] = field(default_factory=dict)  # by pc, the late registers read
    settling: set[int] = field(default_factory=set)
    trips: dict[int, int] = field(default_factory=dict)  # a loop's branch settles once in so many


class _Stretch:
    """Instructions over which later loads can move up."""

    def __init__(self, joining: set[int], room: int, spaces: tuple[str, ...]) -> None:
        self.joining, self.room, self.spaces = joining, room, spaces
        self.late: set[int] = set()  # registers that wait for its loads
        self.awaited: dict[int, set[int]] = {}
        self.deferred: dict[int, set[int]] = {}  # those of `awaited` that a load passes
        self.stored: set[str] = set()  # spaces
        self.words = 0
        self.guards, self.is_guarded = 0, False  # predicates that a late store must keep

    def loaded(self, each: Instruction) -> int:
        """The words of a load that may go out early."""
        return len(each.writes) if each.op == "load" and each.space in self.spaces else 0

    def admits(self, each: Instruction) -> bool:
        if each.op != "load":
            return each.op != "branch" or self.guards < _MOST_GUARDS
        may_alias = each.space in self.stored and each.detail.mode not in UNCHANGING
        is_held = may_alias or getattr(each.detail, "follows_branch", False)
        return not is_held and self.words + self.loaded(each) <= self.room

    def add(self, pc: int, each: Instruction) -> None:
        if late := registers_read(each) & self.late:
            self.awaited[pc] = late
        elif self.loaded(each):
            self.deferred |= self.awaited
        if each.op in ("store", "atomic"):
            self.stored.add(each.space)
        self.words += self.loaded(each)
        if each.op == "branch" or (late and each.op == "store"):
            self.guards += self.is_guarded and each.op == "store"
            self.is_guarded = each.op == "branch"
        if late or self.loaded(each):
            self.late.update(each.writes)
        elif pc not in self.joining:
            self.late.difference_update(each.writes)


def _is_ordered(each: Instruction) -> bool:
    if each.op == "atomic":
        return each.space != "shared" or each.detail.mode != "add"
    if each.slots and is_branching(each.op, each.cost, each.types):
        return True
    return each.op in _ORDERING or getattr(each.detail, "mode", "") == "volatile"


def _passed_by_stores(code: list[Instruction]) -> Iterator[int]:
    """Both ends of each lone arm that follows a shared store, which a compiler sinks below it."""
    after_store = False
    for pc, each in enumerate(code):
        if after_store and each.op == "branch" and len(arms := arms_of(code, pc)) == 1:
            yield from (pc, arms[0][-1])
        if each.counted and (each.space or each.op in RUN_ENDERS):
            after_store = (each.op, each.space) == ("store", "shared")


def _regions(code: list[Instruction], plan: IssueSlots) -> Iterator[list[int]]:
    """The counted instructions that are straight code, once predicates have replaced branches."""
    real = {
        pc
        for pc, each in enumerate(code)
        if each.op in RUN_ENDERS and each.counted and pc not in plan.predicated
    }.difference(_passed_by_stores(code))
    targets = {target for pc in real for target in code[pc].targets}
    region: list[int] = []
    for pc, each in enumerate(code):
        if pc in targets and region:
            yield region
            region = []
        region += [pc] * each.counted
        if pc in real or (each.counted and _is_ordered(each)):
            yield region
            region = []


class _Finder:
    def __init__(self, program: Program, live: list[int], joining: set[int]) -> None:
        self.code, self.registers = program.instructions, program.registers
        self.live, self.joining = live, joining
        self.found = Deferrals()
        self.parted = {
            pc
            for end, each in enumerate(self.code)
            if each.op == "branch" and not each.uniform
            for pc in range(min(each.targets), end)
        }

    def _stretch_from(self, pc: int, spaces: tuple[str, ...] = ("global",)) -> _Stretch:
        live = (self.live[pc] & (1 << self.registers) - 1).bit_count()
        return _Stretch(self.joining, words_in_flight(self.registers, live), spaces)

    def _guards_a_load(self, pc: int) -> bool:
        arms = arms_of(self.code, pc) if self.code[pc].op == "branch" else []
        guarded = (self.code[at] for arm in arms for at in arm)
        return any((each.op, each.space) == ("load", "global") for each in guarded)

    def within(self, region: list[int]) -> None:
        """In a loop that lanes may leave apart, a branch precedes the first shuffle."""
        stretch = self._stretch_from(region[0])
        shuffle = next((pc for pc in region if self.code[pc].op == "shuffle"), None)
        for pc in region:
            each = self.code[pc]
            is_late_guard = self._guards_a_load(pc) and registers_read(each) & stretch.late
            if pc == region[-1] or is_late_guard or not stretch.admits(each):
                self.found.awaited |= stretch.deferred
                if stretch.deferred:
                    self.found.settling.add(pc)
                stretch = self._stretch_from(pc)
            stretch.add(pc, each)
            if pc == shuffle and pc in self.parted:
                stretch.awaited.pop(pc, None)

    def over_trips(self, body: list[int], most: int) -> bool:
        """False if the loads of two trips cannot be in flight at once."""
        stretch = self._stretch_from(body[0], ("global", "shared", "local"))
        words = sum(stretch.loaded(self.code[pc]) for pc in body)
        trips, stretch.room = min(most, round(stretch.room / words)), 2 * words
        for pc in body * 2:  # the second time, with what the last trip left
            if not stretch.admits(self.code[pc]):
                return False
            stretch.add(pc, self.code[pc])
        if trips < 2 or body[-1] in stretch.awaited:
            return False
        self.found.awaited |= stretch.awaited
        self.found.trips[body[-1]] = trips
        return True


def deferrals(
    program: Program, plan: IssueSlots, live: list[int], joining: set[int], unrolled_trips: int
) -> Deferrals:
    code, finder = program.instructions, _Finder(program, live, joining)
    for region in _regions(code, plan):
        is_loop = code[region[-1]].op == "branch" and any(code[pc].overlaps for pc in region)
        if not (is_loop and finder.over_trips(region, unrolled_trips)):
            finder.within(region)
    return finder.found

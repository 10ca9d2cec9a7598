"""Runs the checks beside a launch, and puts what they report into words."""

from __future__ import annotations

from collections.abc import Callable

from gpusim.checks import reports
from gpusim.checks.reports import Report
from gpusim.checks.search import Search
from gpusim.checks.subject import Span, Subject
from gpusim.driver.elements import element_at
from gpusim.driver.faults import name_element, name_thread
from gpusim.driver.instance import NEVER, Instance
from gpusim.driver.job import Job, coordinates
from gpusim.driver.progress import Progress
from gpusim.engine import state
from gpusim.errors import Access, Finding, user_frame
from gpusim.lower.program import Instruction

_STEPS_OF_A_HANG = 1 << 20  # that are checked, so that it still ends promptly

_PARTIES = {
    reports.LOCKSTEP: "these lanes",
    reports.LANES: "lanes of one warp",
    reports.WARPS: "different warps",
    reports.BLOCKS: "different blocks",
}
_ORDERINGS = {
    reports.LANES: "put gs.sync_warp() between them, where both lanes reach it",
    reports.WARPS: "put gs.barrier() between them",
    reports.BLOCKS: (
        "use separate launches, or signal with an atomic, with gs.fence() before the one that "
        "signals and after the one that waits"
    ),
}
_SCOPES = (
    ". Fences and atomics of block scope (_block, .cta), which this kernel has, count for nothing "
    "between blocks"
)
_USES = {
    reports.STORED: "stores an undefined value",
    reports.ADDRESS: "makes an address from an undefined value",
    reports.CONDITION: "tests an undefined value",
    reports.FAULT: "faults on an undefined value",
}


class _Rerun:
    def __init__(self, job: Job, progress: Progress, most_steps: int) -> None:
        self.instance, self.progress = Instance(job, emitting=False), progress
        self.engine, self.most_steps = self.instance.engine, most_steps

    def run(self, should_stop: Callable[[], bool]) -> None:
        status = state.PAUSED
        while status in (state.PAUSED, state.PRINTING):
            if self.engine.steps > self.most_steps or should_stop():
                return
            status = self.instance.step(self.progress)


class Checking:
    """Make it before the instance runs."""

    def __init__(self, instance: Instance) -> None:
        self.instance, self.job = instance, instance.job
        job, engine = self.job, instance.engine
        spans = [
            Span(placement.start, placement.end, array.buffer, array.written)
            for array, placement in zip(job.arrays, instance.placements, strict=True)
        ]
        subject = Subject(job.program, job.machine, job.threads, job.blocks, engine.resident, spans)
        self.search, self.outline = Search(subject, engine), subject.outline

    def conclude(
        self, faults: list[Finding], undo: Callable[[], None], progress: Progress
    ) -> list[Finding]:
        """The fault at which the launch stopped, if any, and all that the checks find before it."""
        kinds = {fault.kind for fault in faults}
        if "divergent-barrier" in kinds:
            return faults  # with a barrier broken, races would only follow from that
        most_steps = _STEPS_OF_A_HANG if kinds & {"deadlock", "step-limit"} else NEVER

        def rerun() -> _Rerun:
            undo()
            return _Rerun(self.job, progress, most_steps)

        races, uses = self.search.settle(rerun)
        # A read that comes too early finds nothing there, and the race says why.
        racing = {pc for race in races for pc in (race.pc, race.other_pc)}
        uses = [use for use in uses if use.other_pc not in racing]
        causes = [use for use in uses if faults and use.pc == self.instance.engine.pc]
        others = [use for use in uses if not any(use is cause for cause in causes)]
        return [
            *map(self._undefined, causes),
            *faults,
            *map(self._race, races),
            *map(self._undefined, others),
        ]

    def _side(self, pc: int, block: int, thread: int, address: int | None) -> Access:
        job, code = self.job, self.job.program.instructions
        where = (coordinates(int(block), job.grid), coordinates(int(thread), job.block))
        if pc >= len(code):
            return Access(job.program.undefined[pc - len(code)], *where)
        if address is None:
            return Access(code[pc].stack, *where)
        return Access(
            code[pc].stack, *where, *element_at(self.instance, code[pc].space, int(address))
        )

    def _race(self, race: Report) -> Finding:
        job, code = self.job, self.job.program.instructions
        later = self._side(race.pc, race.block, race.thread, race.address)
        earlier = self._side(race.other_pc, race.other_block, race.other_thread, race.other_address)
        message = (
            f"{name_thread(job, int(race.block), int(race.thread))} {_verb(code[race.pc])} "
            f"{_place(later, code[race.pc])}, which "
            f"{name_thread(job, int(race.other_block), int(race.other_thread))} "
            f"{_verb(code[race.other_pc])} {_where(earlier, later)}"
            f"{_times(race, self.search.is_complete)}. "
            f"{_remedy(race, code[race.pc], code[race.other_pc])}"
        )
        if race.reason == reports.BLOCKS and self.outline.has_block_scope:
            message += _SCOPES
        return Finding("race", message, (later, earlier), int(race.count))

    def _undefined(self, use: Report) -> Finding:
        job, code = self.job, self.job.program.instructions
        source = code[use.other_pc] if use.other_pc < len(code) else None
        is_stored, is_loaded = use.reason == reports.STORED, source and source.space
        user = self._side(use.pc, use.block, use.thread, use.address if is_stored else None)
        origin = self._side(
            use.other_pc, use.block, use.other_thread, use.other_address if is_loaded else None
        )
        reader = name_thread(job, int(use.block), int(use.other_thread))
        where = _where(origin, user)
        kind, advice = "uninitialized", "write it first, or leave it out of the result"
        if source is None:
            cause = f"an element that nothing has written, of the registers made {where}"
        elif source.space:
            cause = f"{_place(origin, source)}, which is unwritten when {reader} reads it {where}"
        else:
            lane = use.other_thread - use.other_thread % job.machine.warp_size + use.other_address
            missing = "is inactive" if lane < job.threads else "the block does not have"
            if lane < job.threads and self.outline.steps[use.other_pc].mask_operand >= 0:
                missing += " or outside the mask"
            cause = f"lane {use.other_address}, which {missing}, when {reader} shuffles {where}"
            kind = "inactive-lane"
            advice = "let the whole warp take part, or discard what comes from such lanes"
        target = f" in {_place(user, code[use.pc])}" if is_stored else ""
        message = (
            f"{name_thread(job, int(use.block), int(use.thread))} {_USES[use.reason]}{target}"
            f"{_times(use)}. It comes from {cause}; {advice}"
        )
        return Finding(kind, message, (user, origin), int(use.count))


def _verb(each: Instruction) -> str:
    if each.op == "atomic":
        return "atomically " + {"load": "reads", "store": "writes"}.get(each.detail.mode, "updates")
    if each.detail.mode == "async":
        return "copies from" if each.op == "load" else "copies to"
    return "reads" if each.op.startswith("load") else "writes"


def _place(access: Access, each: Instruction) -> str:
    if access.element is None:
        return f"a part of {access.tensor or f'{each.space} memory'}"
    return name_element(access)


def _where(access: Access, seen_from: Access) -> str:
    frame = user_frame(access.stack)
    if frame[:2] == user_frame(seen_from.stack)[:2]:
        return "on this line"
    return f"at {frame} ({frame.text})" if frame.text else f"at {frame}"


def _times(report: Report, is_complete: bool = True) -> str:
    if report.count == 1:
        return ""
    return f" ({report.count:,} times {'in all' if is_complete else 'or more'})"


def _remedy(race: Report, later: Instruction, earlier: Instruction) -> str:
    if race.reason == reports.IN_FLIGHT:
        return (
            "That copy may still be in flight: close its group with gs.nvidia.cp_async_fence() and "
            "call gs.nvidia.cp_async_wait() first, then gs.barrier() if other threads use it"
        )
    atomics = "use an atomic such as gs.atomic_add, or let one thread write"
    if race.reason == reports.LOCKSTEP:
        return f"Both lanes read it before either writes, so an update is lost: {atomics}"
    unordered = f"Nothing orders {_PARTIES[race.reason]} here"
    ordering = _ORDERINGS[race.reason]
    if earlier.detail.mode == "async" and race.reason != reports.BLOCKS:
        ordering += ", after the wait"
    if user_frame(later.stack) == user_frame(earlier.stack):
        ordering += f"; or if they share the element, {atomics}"
    return f"{unordered}: {ordering}"

"""The loop that drives the engine, and hands its events to the timing model."""

from __future__ import annotations

import sys
from contextlib import closing, suppress
from dataclasses import dataclass

from gpusim.driver import faults, memory
from gpusim.driver.checking import Checking
from gpusim.driver.counters import Tally
from gpusim.driver.instance import NEVER, Instance, threads_of
from gpusim.driver.job import Job, Selection
from gpusim.driver.progress import Progress
from gpusim.driver.recording import Recording
from gpusim.driver.relay import Relay
from gpusim.engine import state
from gpusim.errors import Finding
from gpusim.ir import details
from gpusim.timing.result import Timing

_PATIENCE = 1 << 24  # steps in which no block finishes, before one is run ahead
MOST_PRINTED_LINES = 100_000


@dataclass
class Outcome:
    tally: Tally
    timing: Timing | None
    findings: list[Finding]
    recording: Recording | None = None


class _FaultError(Exception):
    """Unwinds a launch, so that its arrays are put back."""


def execute(job: Job, timing: bool, check: bool, selection: Selection | None = None) -> Outcome:
    """Run a job. If it faults or is interrupted, no array changes."""
    model = None
    if timing:
        from gpusim.timing.model import TimingModel  # not compiled unless it is asked for

        model = TimingModel(job.program, job.machine, job.threads, job.blocks)
        if selection:
            model.record(selection.blocks, selection.limit)
    driver = _Driver(job, Relay(model) if model else None, selection)
    checking = Checking(driver.instance) if check else None
    timed = None
    try:
        with memory.undoing(driver.written) as undo, closing(driver.progress):
            with suppress(_FaultError):
                driver.run()
            if checking:
                driver.findings = checking.conclude(driver.findings, undo, driver.progress)
            if driver.findings:
                raise _FaultError
            if driver.relay:
                driver.relay.wait()
            timed = model.finish() if model else None
            if model and driver.recording:
                driver.recording.issues = model.issues()
    except _FaultError:
        pass
    finally:
        driver.close()
    tally = Tally(job.program, job.machine, driver.instance.code.rows)
    return Outcome(tally, timed, driver.findings, driver.recording)


def rerun(job: Job, selection: Selection) -> Recording | None:
    """Run a job again, only as far as it takes to record some blocks, and take it all back."""
    driver = _Driver(job, None, selection)
    driver.only_recording = True
    with (
        suppress(_FaultError),
        memory.undoing(driver.written, always=True),
        closing(driver.progress),
    ):
        driver.run()
    return driver.recording


class _Driver:
    def __init__(self, job: Job, relay: Relay | None, selection: Selection | None) -> None:
        self.instance = Instance(job, emitting=relay is not None)
        self.engine, self.relay = self.instance.engine, relay
        self.written = [each.array for each in job.arrays if each.written]
        self.progress = Progress(job.name, job.blocks)
        self.findings: list[Finding] = []
        self.printed: list[str] = []
        self.unprinted = 0
        self.recording = Recording(self.instance, selection) if selection else None
        self.only_recording = False

    def run(self) -> None:
        engine, status = self.engine, state.RUNNING
        engine.patience = _PATIENCE
        while status != state.FINISHED:
            status = self.instance.step(self.progress)
            if status >= state.FAILED_CHECK:
                self.fail(status)
            if self.recording and self.recording.poll() and self.only_recording:
                return
            if status == state.PRINTING:
                self.print()
                continue
            if status == state.STALLED:
                self.scout()
                engine.patience *= 4
            if self.relay:
                self.relay.send(self.instance.events, engine.event_count)
            engine.event_count = 0

    def fail(self, status: int) -> None:
        if self.recording:
            self.recording.fault(status)
        self.findings.append(faults.explain(self.instance, status))
        raise _FaultError

    def scout(self) -> None:
        """Run the current block ahead alone and unobserved, then take it all back.

        An endless loop is then found in the time of one block's steps, not of every resident one's.
        """
        instance, engine = self.instance, self.engine
        if engine.slots_used == 1 and not self.relay:
            return
        tables = [table.rows for table in (engine.code, engine.slots, engine.splits)]
        touched = [*self.written, *tables, instance.slot_storage, engine.as_array]
        with memory.undoing(touched, always=True):
            engine.scouting, engine.emitting, engine.watching = 1, 0, 0
            engine.quantum = engine.patience = NEVER
            engine.record_entry = 0
            status = state.PAUSED
            while status in (state.PAUSED, state.PRINTING):
                status = self.instance.step(self.progress)
            if status == state.STEP_LIMIT:
                self.fail(status)

    def print(self) -> None:
        pc, threads = self.engine.pc - 1, threads_of(self.engine.mask)
        shown = threads[: MOST_PRINTED_LINES - len(self.printed)]
        self.unprinted += len(threads) - len(shown)
        text, columns = (
            self.instance.job.program.instructions[pc].detail,
            self.instance.witnesses(pc, shown),
        )
        self.printed += [details.show(text, [c[i] for c in columns]) for i in range(len(shown))]

    def close(self) -> None:
        """Stop timing, and write what was printed."""
        if self.relay:
            self.relay.close()
        if self.printed:
            sys.stdout.write("".join(self.printed))
        if self.unprinted:
            print(f"gpusim: {self.unprinted:,} more lines were not printed", file=sys.stderr)

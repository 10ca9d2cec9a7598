"""What `record=` asks for, and the trace that a failed launch gets without asking."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusim.driver.job import Job, Selection
from gpusim.errors import LaunchError, TraceError
from gpusim.ir.listing import fingerprint
from gpusim.ir.nodes import Function
from gpusim.lang.notes import NotingTracer
from gpusim.lang.trace import Traced
from gpusim.launch.run import Run
from gpusim.trace.header import linear
from gpusim.trace.log import MOST_INSTRUCTIONS
from gpusim.trace.noted import Noted

if TYPE_CHECKING:
    from gpusim.driver.execute import Outcome

FAULT_INSTRUCTIONS = 1 << 18
FAULT_BLOCKS = 8


def selection(record: Any, job: Job, limit: int | None = None) -> Selection | None:
    """With a `limit`, the trace stops there. Without one, a launch too large is refused."""
    if record is None or record is False or record is np.False_:
        return None
    warps = -(-job.threads // job.machine.warp_size)
    most = (limit or MOST_INSTRUCTIONS) // warps + 1  # blocks: each warp has an instruction
    if record is True or record is np.True_:
        blocks: Any = np.arange(min(job.blocks, most))
    else:
        several = isinstance(record, Iterable) and not isinstance(record, str | bytes)
        given = zip(record if several else [record], range(most), strict=False)
        try:
            blocks = sorted({linear(block, job.grid, "block") for block, _ in given})
        except TraceError as error:
            raise LaunchError(f"record takes True, a block or a list of blocks: {error}") from None
    chosen = Selection(np.array(blocks, np.int64), limit or MOST_INSTRUCTIONS, strict=not limit)
    if chosen.strict and len(blocks) == most:
        raise LaunchError(chosen.refusal(job))
    return chosen if len(blocks) else None


def noted(traced: Traced, function: Function) -> Noted | None:
    """What a second tracing with notes found, if that gave the same kernel as the first."""
    tracer = traced.tracer
    assert isinstance(tracer, NotingTracer)
    forms = tracer.forms
    made = Noted(traced.function, list(tracer.noted), list(forms.numbers), forms.watches)
    return made if fingerprint(made.without_notes()) == fingerprint(function) else None


@dataclass(frozen=True)
class Request:
    """The blocks to record, and how to get the kernel's lines and variables if it has any."""

    selection: Selection | None = None
    notes: Callable[[], Noted | None] = lambda: None

    def deliver(self, run: Run, job: Job, outcome: Outcome) -> None:
        """Give `run` its trace. Offending blocks that were not recorded are run again for it."""
        from gpusim.driver.execute import rerun

        recording = outcome.recording
        sides = [side for finding in outcome.findings for side in finding.accesses]
        offending = [*dict.fromkeys(linear(side.block, job.grid, "block") for side in sides)]
        offending, asked = offending[:FAULT_BLOCKS], self.selection
        is_whole = recording and not recording.recorder.stopped
        if offending and not (is_whole and asked and np.isin(offending, asked.blocks).all()):
            others: Any = asked.blocks if is_whole and asked and asked.strict else []
            limit = asked.limit if asked else FAULT_INSTRUCTIONS
            recording = rerun(job, Selection(np.union1d(offending, others).astype(np.int64), limit))
        if recording:
            run.trace = recording.trace(self.notes(), outcome.findings)
            run.trace.header.summary = run.as_dict()

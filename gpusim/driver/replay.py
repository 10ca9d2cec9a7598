"""Running a recorded block's replay, which yields its lines and variables."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpusim.driver.instance import NEVER, Instance
from gpusim.driver.job import Job
from gpusim.engine import state
from gpusim.lower.graph import from_structured
from gpusim.lower.pipeline import lower
from gpusim.trace.capture import SKIPPED, Recorder
from gpusim.trace.header import Note, is_hoisted
from gpusim.trace.log import MOST_INSTRUCTIONS, Log, lanes_of
from gpusim.trace.noted import Noted
from gpusim.trace.trace import Trace

_QUEUES = {"load": 1, "ordered": 2}
_MOST_NOTES = 8 * MOST_INSTRUCTIONS


def _loaded(trace: Trace, block: int, hoisted: bool) -> list[NDArray[np.uint32]]:
    """For each thread, the words that one kind of access gave it, in order."""
    rows, log = trace.rows(block), trace.log
    rows = trace.where(
        lambda op: op.space and op.mode != "async" and is_hoisted(op.name, op.space) == hoisted,
        rows[rows < trace.header.executed],
    )
    words = []
    for warp in range(trace.header.warps):
        own = log.rows[rows[log.rows["warp"][rows] == warp]]
        counts = trace.column("writes")[own["pc"]]
        first = own["start"] + trace.column("reads")[own["pc"]] - (counts.cumsum() - counts)
        lines = log.words[np.repeat(first, counts) + np.arange(counts.sum())]
        active = lanes_of(np.repeat(own["mask"], counts), log.width)
        words += np.split(lines.T[active.T], active.sum(axis=0).cumsum()[:-1])
    return words


class Replayer:
    def __init__(self, job: Job, noted: Noted) -> None:
        self._launched, self.noted = replace(job, arrays=[], max_steps=NEVER), noted

    @cached_property
    def _job(self) -> Job:
        program = lower(from_structured(self.noted.replay()), 0, 0)
        return replace(self._launched, program=replace(program, registers=1))

    def __call__(self, trace: Trace, block: int) -> Log:
        header, instructions = trace.header, self._job.program.instructions
        if not header.notes:
            header.notes = [each.detail if each.op == "note" else Note("") for each in instructions]
        instance = Instance(self._job, emitting=False)
        engine = instance.engine
        engine.next_block = engine.finished_blocks = block
        engine.blocks, engine.quantum, engine.patience = block + 1, NEVER, NEVER
        # A block that was cut short may be in a loop that never ends.
        limit = 16 * len(trace.rows(block)) + len(instructions) * header.warps
        reads = [len(each.reads) if each.op == "note" else SKIPPED for each in instructions]
        recorder = Recorder(
            engine, reads, np.array([block]), _MOST_NOTES if header.complete else limit
        )
        recorder.supply(
            [_QUEUES.get(note.kind, 0) for note in header.notes],
            _loaded(trace, block, True) + _loaded(trace, block, False),
            header.warps * trace.warp_size,
        )
        status = state.PAUSED
        while status == state.PAUSED and not recorder.stopped:
            status = instance.step(None)
        return recorder.finish()[0]

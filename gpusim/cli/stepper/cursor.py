"""A place in one thread's history, and the moves from it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpusim.errors import Frame, Stack, TraceError
from gpusim.trace.header import Fault
from gpusim.trace.history import History, Stop
from gpusim.trace.log import Bools, Indices
from gpusim.trace.steps import Step
from gpusim.trace.trace import Trace

_MOST_TRIED = 1024  # accesses of one line, in search of a finding's element


class Timeline:
    """A thread's events: its lines and its instructions, merged. Each is about to happen."""

    def __init__(self, history: History) -> None:
        self.history, stops = history, history.stops
        if not len(history) + len(stops):
            raise TraceError(
                f"thread {history.thread} of block {history.block} did nothing before the launch "
                "or its trace ended"
            )
        self.lines = stops.positions + np.arange(len(stops))  # the event of each stop
        self.is_line = np.zeros(len(stops) + len(history), np.bool_)
        self.is_line[self.lines] = True
        self.instructions = np.flatnonzero(~self.is_line)
        self.stacks = np.empty(len(self.is_line), np.int64)
        self.stacks[self.lines], self.stacks[self.instructions] = stops.stacks, history.stacks


@dataclass(frozen=True)
class Cursor:
    timeline: Timeline
    event: int

    @property
    def history(self) -> History:
        return self.timeline.history

    @property
    def trace(self) -> Trace:
        return self.history.trace

    @property
    def at_line(self) -> bool:
        return bool(self.timeline.is_line[self.event])

    @property
    def stack(self) -> Stack:
        return self.trace.header.stacks[int(self.timeline.stacks[self.event])]

    @property
    def library_calls(self) -> int:
        """How many calls lie under the innermost line that the user wrote."""
        return self.stack[::-1].index(self.trace.header.user_frame(self.stack)) if self.stack else 0

    @property
    def done(self) -> int:
        """How many of its instructions the thread has run."""
        return int(self.timeline.instructions.searchsorted(self.event))

    @property
    def row(self) -> int:
        """The instructions of the trace before this index have run."""
        rows, done = self.history.rows, self.done
        return int(rows[done] if done < len(rows) else rows[-1] + 1 if len(rows) else 0)

    @cached_property
    def stop(self) -> Stop | None:
        """The last line begun."""
        number = int(self.timeline.lines.searchsorted(self.event, "right")) - 1
        return Stop(self.history, number) if number >= 0 else None

    @property
    def instruction(self) -> Step | None:
        """The next to run."""
        return Step(self.trace, self.row) if self.done < len(self.history) else None

    @property
    def mask(self) -> Bools:
        return self.stop.mask if self.at_line and self.stop else Step(self.trace, self.row).mask

    @cached_property
    def last_access(self) -> Step | None:
        history = self.history
        if self.at_line and self.stop:
            position = history.stops.accesses[self.stop.number]
        else:
            position = history.access_before(self.done)
        return Step(self.trace, int(history.rows[position])) if position >= 0 else None

    def at(self, event: Any) -> Cursor:
        return replace(self, event=int(event))

    def beyond(self, events: Indices, direction: int) -> Indices:
        """Those of `events` that lie in a direction, the nearest first."""
        if direction > 0:
            return events[events.searchsorted(self.event, "right") :]
        return events[: events.searchsorted(self.event)][::-1]

    def nearest(self, events: Indices, direction: int) -> Cursor | None:
        found = self.beyond(events, direction)
        return self.at(found[0]) if len(found) else None

    def lines_within(self, depth: int) -> Indices:
        """The lines of calls no deeper than this."""
        return self.timeline.lines[self.history.stops.depths <= depth]

    def end(self, direction: int) -> Cursor:
        """The first line, or the last event that was reached."""
        timeline = self.timeline
        if direction < 0 or not len(self.history):
            return self.at(timeline.lines[0 if direction < 0 else -1] if len(timeline.lines) else 0)
        faulted = self.history[-1].step.faulted
        return self.at(timeline.instructions[-1] if faulted else len(timeline.is_line) - 1)

    def at_row(self, row: int) -> Cursor:
        """At the thread's first instruction from this index of the trace on."""
        later = self.timeline.instructions[self.history.rows.searchsorted(row) :]
        return self.at(later[0]) if len(later) else self.end(1)

    def in_thread(self, timeline: Timeline) -> Cursor:
        """The same place in another thread, or the nearest that it comes to."""
        other, ours, stop = Cursor(timeline, 0), self.timeline, self.stop
        same_block = timeline.history.block == self.history.block and other.trace is self.trace
        if not self.at_line and same_block and timeline.history.warp == self.history.warp:
            return other.at_row(self.row)
        if self.at_line and stop and same_block:
            rows, row = timeline.history.stops.rows, self.history.stops.rows[stop.number]
            if row in rows:
                return other.at(timeline.lines[rows.searchsorted(row)])
        stacks = other.trace.header.stacks
        theirs = timeline.stacks == (stacks.index(self.stack) if self.stack in stacks else -1)
        visits = np.flatnonzero(theirs & (timeline.is_line == self.at_line))
        alike = (ours.stacks == ours.stacks[self.event]) & (ours.is_line == self.at_line)
        visit = np.count_nonzero(alike[: self.event])
        if visit < len(visits):
            return other.at(visits[visit])
        if not same_block:
            return other.end(-1)
        near = other.at_row(self.row)
        return near.nearest(timeline.lines, -1) or near

    def at_fault(self, fault: Fault) -> Cursor:
        """Where this thread made its side of a finding."""
        history, trace = self.history, self.trace
        if len(history) and history[-1].step.faulted:
            return self.end(1)
        events = np.flatnonzero(self.timeline.stacks == fault.stack)
        if trace.header.full:
            return self.at(events[-1]) if fault.is_endless and len(events) else self.end(1)
        rows = history.rows[history.stacks == fault.stack]
        accesses = trace.where(lambda op: op.space, rows)
        for row in accesses[:_MOST_TRIED].tolist():
            if Step(trace, row).of_lane(history.lane).element == fault.element:
                return self.at_row(row)
        if len(accesses):
            return self.at_row(int(accesses[0]))
        return self.at(events[-1]) if len(events) else self.end(1)

    def frame(self, up: int) -> Frame:
        return self.stack[-1 - up]

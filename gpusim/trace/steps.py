"""One recorded instruction, as its warp sees it and as one thread does."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpusim.errors import Frame, Stack, printable
from gpusim.ir import meanings
from gpusim.trace.accesses import Access, Accesses
from gpusim.trace.header import DTYPES, LANE_OPS, Header, Op
from gpusim.trace.log import Bools, typed

if TYPE_CHECKING:
    from gpusim.trace.trace import Trace


class AtLine:
    """Something that happens at a place in the source."""

    @property
    def stack(self) -> Stack:
        raise NotImplementedError

    @property
    def header(self) -> Header:
        raise NotImplementedError

    @property
    def frame(self) -> Frame:
        """The innermost line that the user wrote."""
        return self.header.user_frame(self.stack)

    @property
    def file(self) -> str:
        return self.frame.file

    @property
    def line(self) -> int:
        return self.frame.line

    @property
    def source(self) -> str:
        return self.header.text(self.frame)


@dataclass(frozen=True, repr=False)
class Step(AtLine):
    """A warp instruction. Its arrays have an entry for each lane."""

    trace: Trace
    index: int

    @property
    def header(self) -> Header:
        return self.trace.header

    def _field(self, name: str) -> int:
        return int(self.trace.log.rows[name][self.index])

    @property
    def instruction(self) -> Op:
        return self.header.ops[self._field("pc")]

    @property
    def op(self) -> str:
        return self.instruction.name

    @property
    def stack(self) -> Stack:
        return self.header.stacks[self.instruction.stack]

    @property
    def block(self) -> int:
        return self._field("block")

    @property
    def warp(self) -> int:
        return self._field("warp")

    @property
    def mask(self) -> Bools:
        return self.trace.log.active(self.index)

    @property
    def faulted(self) -> bool:
        return self.index >= self.header.executed

    @property
    def cycle(self) -> int | None:
        """At which it issued, from the end of the launch cost. None if it was not timed."""
        times = self.trace.times
        cycle = int(times["cycle"][self.index]) if len(times) else -1
        return None if cycle < 0 else cycle

    @property
    def stalled(self) -> int:
        """The cycles that it waited before that."""
        return 0 if self.cycle is None else int(self.trace.times["stalled"][self.index])

    @property
    def stall(self) -> str | None:
        """What most of that wait was for."""
        if not self.stalled:
            return None
        return self.header.stall_reasons[int(self.trace.times["cause"][self.index])]

    @cached_property
    def access(self) -> Access | None:
        op, rows = self.instruction, np.array([self.index])
        return Access(Accesses(self.header, self.trace.log, op, rows)) if op.space else None

    @property
    def addresses(self) -> NDArray[np.int64] | None:
        """Bytes from the start of each lane's tensor; -1 where a lane touches nothing."""
        if (access := self.access) is None:
            return None
        offsets = np.full(len(access.active), -1)
        for lane in access.lanes:
            buffer, address = access.buffer(lane), access.addresses[lane]
            offsets[lane] = address - buffer.address if buffer else address & 0xFFFFFFFF
        return offsets

    @property
    def values(self) -> NDArray[Any] | None:
        """What it computed, loaded or stored, or a branch's condition. A vector adds an axis."""
        op, log = self.instruction, self.trace.log
        if self.access and (op.stores or not self.faulted):
            values = self.access.values
            return values[:, 0] if values.shape[1] == 1 else values
        if op.name == "branch":
            return typed(log.lines(self.index, 0, 1), DTYPES["bool"])
        if not op.writes or self.faulted:
            return None
        return typed(log.lines(self.index, op.reads, op.writes), DTYPES[op.dtype])

    @property
    def source_lanes(self) -> NDArray[np.int32] | None:
        """Of a shuffle: the lane that each lane reads, or -1 if it reads none."""
        op, log = self.instruction, self.trace.log
        if op.name not in LANE_OPS:
            return None
        operands, last = log.lines(self.index, 1, 2).view(np.int32), log.width - 1
        if op.name == "shuffle":
            lanes = np.arange(log.width, dtype=np.int32)
            sources = (
                meanings.shuffle_source(op.mode, lanes, operands[0] & last, operands[1]) & last
            )
            return np.where(self.mask, sources, -1)
        valid = (operands[0] >= 0) & (operands[0] <= last) & self.mask[operands[0] & last]
        return np.where(self.mask & valid, operands[0], -1)

    def variable(self, name: str) -> Any:
        """A variable of the source in every lane, as the current line found it."""
        return self.of_lane(int(self.mask.argmax())).stop.variable(name)

    def of_lane(self, lane: int) -> ThreadStep:
        return ThreadStep(self, lane)

    def __repr__(self) -> str:
        where = f"block {self.block}, warp {self.warp}, line {self.line}"
        return printable(f"<{where}: {self.access or self.instruction.text}>")


@dataclass(frozen=True, repr=False)
class ThreadStep(AtLine):
    """One thread's share of the warp instruction `step`."""

    step: Step
    lane: int

    @property
    def header(self) -> Header:
        return self.step.header

    @property
    def stack(self) -> Stack:
        return self.step.stack

    @property
    def op(self) -> str:
        return self.step.op

    @property
    def block(self) -> int:
        return self.step.block

    @property
    def thread(self) -> int:
        return self.step.warp * self.step.trace.warp_size + self.lane

    @property
    def cycle(self) -> int | None:
        return self.step.cycle

    @property
    def value(self) -> Any:
        values = self.step.values
        return None if values is None else values[self.lane]

    @property
    def source_lane(self) -> int | None:
        sources = self.step.source_lanes
        return None if sources is None or sources[self.lane] < 0 else int(sources[self.lane])

    @property
    def tensor(self) -> str | None:
        buffer = self.step.access.buffer(self.lane) if self.step.access else None
        return buffer.name if buffer else None

    @property
    def element(self) -> tuple[int, ...] | None:
        """The first that it touches."""
        access = self.step.access
        buffer = access.buffer(self.lane) if access else None
        return buffer.index_of(int(access.addresses[self.lane])) if access and buffer else None

    @property
    def stop(self) -> Any:
        """The last line that the thread began."""
        return self.step.trace.thread(self.block, self.thread).stop_before(self.step.index)

    def variable(self, name: str) -> Any:
        """A variable in every lane of the thread's warp."""
        return self.stop.variable(name)

    @property
    def action(self) -> str:
        access, value = self.step.access, self.value
        text = self.step.instruction.text
        if access and access.active[self.lane]:
            text = f"{access.kind} {access.label(self.lane)}"
        elif self.source_lane is not None:
            text = f"{self.op} from lane {self.source_lane}"
        return text if value is None else f"{text} = {value!s}"

    def __repr__(self) -> str:
        where = f"block {self.block}, thread {self.thread}, line {self.line}"
        return printable(f"<{where}: {self.action}>")

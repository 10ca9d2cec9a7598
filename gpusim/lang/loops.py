"""Tracing loops.

A loop that stays a loop is traced until the state that it carries is settled: each round shows
what the body changes, and the next starts with that as run-time values. If the body cannot be
traced so, its first trip is peeled off, and failing that a loop of constant length is unrolled.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

from gpusim.errors import CompileError
from gpusim.ir import intervals
from gpusim.ir.nodes import Jump, Loop, Value
from gpusim.ir.types import I32, I64, LIMITS
from gpusim.lang import aliases, control, heap, promotion
from gpusim.lang.control import Body, Leave, Target, current_call, pushed
from gpusim.lang.functions import select, truth
from gpusim.lang.merge import Merge
from gpusim.lang.scalar import Argument, Scalar
from gpusim.lang.slicing import Trip, as_index
from gpusim.lang.tracer import RunawayError, current
from gpusim.layout import Dynamic

UNROLLED_TRIPS = 64
_UNROLLED_WHILE = 2000  # instructions, after which the rest of a `while` stays a loop
_MOST_ROUNDS = 32
_MOST_HOST_TRIPS = 10_000  # of a `while` that has emitted nothing


@dataclass(frozen=True)
class Range:
    """A `range` that stays a loop."""

    start: Any
    stop: Any
    step: Any

    def __iter__(self) -> NoReturn:
        raise CompileError(
            "a run-time range works only in a for statement of a kernel or a @gs.device function"
        )

    def __reversed__(self) -> Range:
        last = (
            self.start
            + (self.stop - self.start - select(self.step > 0, 1, -1)) // self.step * self.step
        )
        return Range(last, self.start - self.step, -self.step)


def loop(*bounds: Any) -> Any:
    """As `range`, but never unrolled."""
    if not 1 <= len(bounds) <= 3:
        raise TypeError(f"range takes 1 to 3 arguments, not {len(bounds)}")
    numbers = [as_index(bound) for bound in bounds]
    start, stop, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    nonzero = truth(step != 0)
    if nonzero is False:
        raise CompileError("a range's step cannot be zero")
    if nonzero is not True:
        current().check(nonzero.value, "assertion", ("a range's step is zero",))
    return Range(*map(promotion.python_integer, (start, stop, step)))


def unroll(*bounds: Any) -> Unrolled:
    """As `range`, but always unrolled. Its arguments must be constants."""
    return Unrolled(range(*map(operator.index, bounds)))


@dataclass(frozen=True)
class Unrolled:
    indices: range

    def __iter__(self) -> Iterator[int]:
        current().expect_trips(len(self.indices))
        return iter(self.indices)

    def __reversed__(self) -> Iterator[int]:
        return iter(Unrolled(self.indices[::-1]))

    def __len__(self) -> int:
        return len(self.indices)


def device_range(*bounds: Any) -> Any:
    run_time = any(isinstance(as_index(bound), Scalar | Dynamic) for bound in bounds)
    return loop(*bounds) if run_time else range(*bounds)


class _Checkpoint:
    """Lets a loop's body be traced again."""

    def __init__(self) -> None:
        tracer = current()
        aliases.pass_on_changes()
        self.state = control.snapshot()
        self.nodes, self.links = len(tracer.nodes), list(tracer.links)
        self.instructions, self.reserved = tracer.instructions, dict(tracer.reserved)
        self.trips = tracer.trips
        self.targets = [(t, len(t.paths), t.reached) for t in current_call().targets]

    def roll_back(self) -> None:
        tracer = current()
        heap.restore(self.state)
        aliases.rebase(self.links)
        del tracer.nodes[self.nodes :]
        tracer.instructions, tracer.reserved = self.instructions, dict(self.reserved)
        tracer.trips = self.trips
        for target, paths, reached in self.targets:
            del target.paths[paths:]
            target.reached = reached


class _Loop:
    """What `for` and `while` have in common."""

    index: Any = None  # a range's, for the next trip

    def __init__(self, body: Callable[..., Any]) -> None:
        self.body = body
        self.broken, self.finished = Target(), Target()

    def test(self) -> Any:
        """Whether there is another trip."""
        raise NotImplementedError

    def wants_unrolling(self) -> bool:
        raise NotImplementedError

    def can_unroll(self) -> bool:
        raise NotImplementedError

    def peel(self) -> None:
        self.trip()

    def new_node(self) -> Loop:
        return Loop(stack=current().stack())

    def kept_trip(self, node: Loop) -> tuple[Value, ...]:
        """Trace a trip and the test after it. Gives the next values of those that `node` has."""
        self.trip()
        self.go_on_if(self.test())
        return ()

    def trip(self, *item: Any) -> None:
        current().count_trip()
        end = Target()
        with pushed(current_call().loops, (self.broken, end)):
            control.enclose(end, lambda: self.body(*item))

    def go_on_if(self, going: Any) -> None:
        control.branch(going, None, self._finish)

    def _finish(self) -> NoReturn:
        raise Leave(self.finished)

    def run(self, otherwise: Body | None) -> None:
        def whole() -> None:
            control.enclose(self.finished, self.trips)
            if otherwise:
                otherwise()

        control.enclose(self.broken, whole)

    def trips(self) -> None:
        failures: list[Exception] = []
        while True:
            going = truth(self.test())
            self.go_on_if(
                going.number if isinstance(going, Argument) and self.index is not None else going
            )
            is_fixed = going is True
            if len(failures) < 2 and not (is_fixed and self.wants_unrolling()):
                checkpoint = _Checkpoint()
                try:
                    self.keep(checkpoint)
                except (RunawayError, RecursionError):
                    raise
                except Exception as failure:
                    failures.append(failure)
                    checkpoint.roll_back()
            if len(failures) == 2 and not (is_fixed and self.can_unroll()):
                raise failures[-1]
            try:
                self.peel()
            except RunawayError as runaway:
                raise (failures or [runaway])[0] from None

    def keep(self, checkpoint: _Checkpoint) -> NoReturn:
        tracer, call = current(), current_call()
        samples = [checkpoint.state]
        for _ in range(_MOST_ROUNDS):
            node, head = self.new_node(), Merge(samples, carried=True)
            control.adopt(head, checkpoint.links)
            initial = tuple(phi.incoming(0) for phi in head.phis)
            repeated: tuple[Value, ...] | None = None
            with (
                tracer.writing(node.body),
                pushed(call.watched, control.snapshot() | checkpoint.state),
            ):
                try:
                    repeated = self.kept_trip(node)
                    aliases.pass_on_changes()
                    samples = [*samples, control.snapshot()]
                except Leave as leaving:
                    control.jump(leaving)
                if repeated is not None:
                    again = Merge(samples, carried=True)
                    again.state()
                    settled = again.signature == head.signature
                    if settled:
                        repeated += tuple(phi.incoming(-1) for phi in again.phis)
                        node.body.append(Jump(node, repeated, node.stack))
            if repeated is None or settled:
                node.values += tuple(phi.value for phi in head.phis)
                node.initial += initial
                tracer.nodes.append(node)
                raise Leave(None)
            checkpoint.roll_back()
        raise CompileError(
            "what this loop carries from trip to trip never settles on one form; give its "
            "variables their types, and allocate its tensors, before it"
        )


class _While(_Loop):
    def __init__(self, test: Body | None, body: Body) -> None:
        super().__init__(body)
        self.condition, self.peeled, self.before = test, 0, current().instructions

    def test(self) -> Any:
        return self.condition() if self.condition else True

    def peel(self) -> None:
        self.peeled += 1
        self.trip()

    def wants_unrolling(self) -> bool:
        emitted = current().instructions - self.before
        most = UNROLLED_TRIPS if emitted else _MOST_HOST_TRIPS
        return bool(self.condition) and self.peeled < most and emitted < _UNROLLED_WHILE

    def can_unroll(self) -> bool:
        left_at_run_time = any(target.reached for target in current_call().targets)
        return bool(self.condition) or not left_at_run_time


class _Counting(_Loop):
    def __init__(self, indices: range | Range, body: Callable[[Any], Any]) -> None:
        super().__init__(body)
        self.index, self.stop, self.step = indices.start, indices.stop, indices.step
        self.length = (
            None
            if isinstance(indices, Range)
            else (self.stop - self.index - (1 if self.step > 0 else -1)) // self.step + 1
        )

    def _before(self, index: Any, stop: Any) -> Any:
        low, high = promotion.bounds(self.step)
        if low >= 0 or high <= 0:
            return index < stop if low >= 0 else index > stop
        return select(self.step > 0, index < stop, index > stop)

    def test(self) -> Any:
        return self._before(self.index, self.stop)

    def wants_unrolling(self) -> bool:
        return self.length is not None and self.length <= UNROLLED_TRIPS

    def can_unroll(self) -> bool:
        return self.length is not None

    def peel(self) -> None:
        self.trip(self.index if isinstance(self.index, Scalar) else Trip(self.index))
        self.index = self.index + self.step

    def new_node(self) -> Loop:
        start, stop, step = map(promotion.bounds, (self.index, self.stop, self.step))
        low = start[0] if step[0] >= 0 else min(start[0], stop[0] + 1)
        high = start[1] if step[1] <= 0 else max(start[1], stop[1] - 1)
        if not intervals.contains(LIMITS[I64], (low, high)):
            raise CompileError("a range that stays a loop must fit 64 bits")
        dtype = I32 if intervals.contains(LIMITS[I32], (low, high)) else I64
        initial = promotion.coerce(self.index, dtype)
        index = Value(dtype, (low, high))
        index.congruence = (promotion.common_multiple(self.index, self.step), 0)
        return Loop([], (index,), (initial,), current().stack())

    def kept_trip(self, node: Loop) -> tuple[Value, ...]:
        tracer = current()
        index = Scalar(node.values[0], weak=True)
        dtype, (low, high) = index.value.dtype, index.value.bounds
        self.trip(index)
        # Testing before the step keeps the index from wrapping. The loop was entered, so the
        # stop lies beyond the start, and taking a step from it seldom needs more bits.
        going = self._before(index, self._clamped_stop(low, high) - self.step)
        following = tracer.compute(
            "add", index.value, tracer.convert(promotion.exact(self.step), dtype)
        )
        self.go_on_if(going)
        return (following,)

    def _clamped_stop(self, low: int, high: int) -> Any:
        stop = self.stop
        if type(stop) is not Scalar:
            return stop
        bounds = (max(stop.value.bounds[0], low - 1), min(stop.value.bounds[1], high + 1))
        return Scalar(current().compute("move", stop.value, bounds=bounds), weak=True)


class _Iterating(_Loop):
    def __init__(self, items: Iterable[Any], body: Callable[[Any], Any]) -> None:
        super().__init__(body)
        self.items = items

    def trips(self) -> None:
        with pushed(current_call().roots, () if isinstance(self.items, Iterator) else self.items):
            for item in self.items:
                self.trip(item)


def for_loop(items: Any, body: Callable[[Any], Any], otherwise: Body | None) -> None:
    items = items.indices if isinstance(items, Reversed) else items
    if isinstance(items, Enumerated):
        indices, first, numbered = items.indices, items.first, body
        items, body = indices, lambda i: numbered(((i - indices.start) // indices.step + first, i))
    (_Counting if isinstance(items, range | Range) else _Iterating)(items, body).run(otherwise)


def while_loop(test: Body | None, body: Body, otherwise: Body | None) -> None:
    """`test` is None for `while True`."""
    _While(test, body).run(otherwise)


class Reversed:
    """`reversed(range(...))`, which a `for` treats as the range that it is."""

    def __init__(self, indices: range) -> None:
        self.indices = indices[::-1]

    def __iter__(self) -> Reversed:
        return self

    def __next__(self) -> int:
        if not self.indices:
            raise StopIteration
        first, self.indices = self.indices[0], self.indices[1:]
        return first


@dataclass(frozen=True)
class Enumerated:
    """`enumerate` of a range that stays a loop."""

    indices: Range
    first: Any

    def __iter__(self) -> NoReturn:
        self.indices.__iter__()


def leave_loop() -> NoReturn:
    raise Leave(current_call().loops[-1][0])


def leave_trip() -> NoReturn:
    raise Leave(current_call().loops[-1][1])

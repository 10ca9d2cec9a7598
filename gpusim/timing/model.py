"""The timing model of one launch, as the driver sees it."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from gpusim.errors import LaunchError
from gpusim.lower.program import Program
from gpusim.machines import Machine
from gpusim.timing import clock
from gpusim.timing.build import build_chip, build_router, dismantle, log_issues
from gpusim.timing.explain import explain
from gpusim.timing.issues import read_issues
from gpusim.timing.result import Issues, Timing
from gpusim.timing.routes import add_routes
from gpusim.timing.tables import tables_for

POOL_BYTES = 64 << 20
_EFFORT = 20_000  # steps in one native call, between which Python can see a Ctrl-C


class TimingModel:
    """Give `consume` the engine's events as they come, once `routed`; then call `finish`.

    At most `pool_bytes` of events wait to be timed.
    """

    def __init__(
        self,
        program: Program,
        machine: Machine,
        threads_per_block: int,
        blocks: int,
        pool_bytes: int = POOL_BYTES,
    ) -> None:
        self._program, self._machine, self._blocks = program, machine, blocks
        self._tables = tables_for(program, machine)
        shared_bytes = program.shared_bytes
        self._occupancy = machine.occupancy(threads_per_block, program.registers, shared_bytes)
        self._chip = build_chip(
            self._tables, machine, self._occupancy, shared_bytes, blocks, pool_bytes
        )
        self._router = build_router(machine, self._chip.memory)

    def routed(self, events: NDArray[np.int64]) -> NDArray[np.int64]:
        """A copy for `consume`. It may be made while another thread is in `consume`."""
        router = self._router
        router.events, router.count = events, len(events)
        router.routed = routed = np.empty(2 * len(events), np.int64)
        return routed[: add_routes(router.address)]

    def consume(self, routed: NDArray[np.int64]) -> None:
        inbox = self._chip.inbox
        inbox.events, inbox.position, inbox.count = routed, 0, len(routed)
        self._advance()

    def finish(self) -> Timing:
        """Time what is left, once. Blocks that have not ended stop where their events do."""
        self._chip.inbox.closed = 1
        self._advance()
        timing = explain(
            self._chip, self._tables, self._program, self._machine, self._occupancy, self._blocks
        )
        dismantle(self._chip)
        return timing

    def record(self, blocks: NDArray[np.int64], limit: int) -> None:
        """Before any event: keep up to `limit` instructions of these blocks, for `issues`."""
        log_issues(self._chip, blocks, limit)

    def issues(self) -> Issues:
        return read_issues(self._chip, self._tables, self._program, self._machine)

    def _advance(self) -> None:
        status = clock.PAUSED
        while status == clock.PAUSED:
            self._chip.effort = _EFFORT
            status = clock.advance(self._chip.address)
        if status == clock.TOO_LONG:
            raise LaunchError(
                f"the launch takes over {self._chip.start:,} cycles on {self._machine.name}, "
                "more than the timing model can count; launch it with timing=False"
            )
        if status == clock.BAD_EVENTS:
            raise RuntimeError("the events name more blocks than the launch has, or can hold")

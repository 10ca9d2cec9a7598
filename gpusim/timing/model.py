"""The timing model of one launch, as the driver sees it."""

from __future__ import annotations

import time

import numpy as np
from numpy.typing import NDArray

from gpusim.errors import LaunchError
from gpusim.lower.program import Program
from gpusim.machines import Machine
from gpusim.timing import clock
from gpusim.timing.build import (
    add_counts,
    build_chip,
    build_helper,
    build_router,
    dismantle,
    log_issues,
)
from gpusim.timing.explain import explain
from gpusim.timing.issues import read_issues
from gpusim.timing.result import Issues, Timing
from gpusim.timing.routes import add_routes
from gpusim.timing.state import Chip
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
        self._router = build_router(machine, self._chip)
        self._helper: Chip | None = None

    def routed(self, events: NDArray[np.int64]) -> NDArray[np.int64]:
        """A copy, over a row of routes. It may be made while another thread is in `consume`."""
        router, routed = self._router, np.empty((2, len(events)), np.int64)
        routed[0] = events
        router.events, router.routes, router.count = *routed, len(events)
        add_routes(router.address)
        return routed

    def consume(self, routed: NDArray[np.int64]) -> None:
        inbox = self._chip.inbox
        inbox.events, inbox.routes = routed
        inbox.position, inbox.count = 0, routed.shape[1]
        self._advance()
        self._chip.offer.batches += 1

    def expect_help(self) -> None:
        """Call it while no thread is in `consume`. A recorded launch takes no help."""
        if not self._chip.issue_limit:
            self._helper = build_helper(self._chip, self._tables)
            self._chip.offer.helper = self._helper.address

    def help(self, batches: int) -> None:
        """Work beside the thread in `consume`, while that pays, until it has had `batches`."""
        helper, status = self._helper, clock.PAUSED
        while helper and status == clock.PAUSED:
            helper.awaited_batches, helper.effort = batches, _EFFORT
            status = clock.advance(helper.address)

    def finish(self) -> Timing:
        """Time what is left, once. Blocks that have not ended stop where their events do."""
        self._chip.inbox.closed = 1
        self._advance()
        if self._helper:
            add_counts(self._chip, self._helper)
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
        while status in (clock.PAUSED, clock.AWAITING_HELPER):
            if status == clock.AWAITING_HELPER:
                time.sleep(0)  # it may need this core
            self._chip.effort = _EFFORT
            status = clock.advance(self._chip.address)
        if status == clock.TOO_LONG:
            raise LaunchError(
                f"the launch takes over {self._chip.start:,} cycles on {self._machine.name}, "
                "more than the timing model can count; launch it with timing=False"
            )
        if status == clock.BAD_EVENTS:
            raise RuntimeError("the events name more blocks than the launch has, or can hold")

"""The result of a launch."""

from __future__ import annotations

from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gpusim.driver.counters import Counters, Lines, Tally
from gpusim.driver.job import Job
from gpusim.ir.listing import listing
from gpusim.ir.nodes import Function
from gpusim.launch import report
from gpusim.timing.result import Timing

if TYPE_CHECKING:
    from gpusim.cuda.launches import DeviceRun
    from gpusim.trace.trace import Trace

JSON_VERSION = 1


class Run:
    """Printing it gives the report. It keeps none of the launch's arrays."""

    def __init__(
        self, job: Job, function: Function, file: str, tally: Tally, timing: Timing | None
    ) -> None:
        self.name, self.machine, self.grid, self.block = job.name, job.machine, job.grid, job.block
        self.program, self.occupancy, self.timing = job.program, job.occupancy, timing
        self._function, self._file, self._tally = function, file, tally
        self.device: DeviceRun | None = None  # with backend="cuda". The rest is the simulator's.
        self.trace: Trace | None = None  # of the blocks in `record`, or those that faulted

    @property
    def cycles(self) -> int | None:
        """From empty caches, with the cost of launching. None if the launch was not timed."""
        return self.timing.cycles if self.timing else None

    @cached_property
    def counters(self) -> Counters:
        return self._tally.total()

    @cached_property
    def lines(self) -> Lines:
        return self._tally.by_line(self._file, self.timing.stalls if self.timing else {})

    @property
    def ir(self) -> str:
        """The listing of the kernel as it was traced. `program` is what the passes made of it."""
        return listing(self._function)

    def as_dict(self) -> dict[str, Any]:
        """The report as plain data, for JSON."""
        timing = None
        if self.timing:
            timing = {name: value for name, value in vars(self.timing).items() if name != "stalls"}
            timing["note"] = self.machine.timing_note
        lines = [
            {"file": each.file, "line": each.line, "text": each.text, "stalls": each.stalls}
            | {name: count for name, count in each.as_dict().items() if count}
            for each in self.lines.values()
        ]
        return {
            "format": JSON_VERSION,
            "kernel": self.name,
            "machine": self.machine.name,
            "grid": list(self.grid),
            "block": list(self.block),
            "cycles": self.cycles,
            "timing": timing,
            "waste": report.worst_line(self),
            "occupancy": asdict(self.occupancy),
            "shared_bytes": self.program.shared_bytes,
            "counters": self.counters.as_dict(),
            "lines": lines,
            "device": self.device and self.device.as_dict(),
        }

    def __str__(self) -> str:
        card = f"\n\n{self.device} The figures above are the simulator's." if self.device else ""
        return report.text(self) + card

    def __repr__(self) -> str:
        cycles = "" if self.cycles is None else f"{self.cycles:,} cycles, "
        counted = f"{cycles}{self.counters.instructions:,} instructions"
        return f"<Run of {self.name} on {self.machine.name}: {counted}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

"""One configuration, as a worker runs it."""

from __future__ import annotations

import pickle
import threading
from collections import Counter
from typing import NamedTuple

from gpusim.driver.counters import Counters
from gpusim.errors import CompileError, KernelError, LaunchError
from gpusim.launch.run import Run
from gpusim.launch.watchers import Watcher, watching

OK, REFUSED, FAULT, ERROR, CRASHED = "ok", "refused", "fault", "error", "crashed"

Figures = dict[str, float | None]

FIGURES = (
    *("microseconds", "cycles", "launches", "shared_bytes", "registers", "occupancy"),
    *Counters().as_dict(),
)


class Outcome(NamedTuple):
    status: str
    reason: str = ""
    figures: Figures | None = None
    machines: str = ""  # that its launches ran on, which may name their own


class _Totals:
    """Over a configuration's launches: sums, the most resources, and the least occupancy."""

    def __init__(self) -> None:
        self.sums: Counter[str] = Counter()
        self.machines: dict[str, None] = {}
        self.microseconds, self.is_timed = 0.0, True
        self.shared_bytes, self.registers, self.occupancy = 0, 0, 1.0

    def add(self, run: Run) -> None:
        self.sums.update(run.counters.as_dict(), launches=1, cycles=run.cycles or 0)
        self.microseconds += (run.cycles or 0) / run.machine.clock_mhz
        self.machines[run.machine.name] = None
        self.is_timed &= run.cycles is not None
        self.shared_bytes = max(self.shared_bytes, run.program.shared_bytes)
        self.registers = max(self.registers, run.occupancy.registers)
        self.occupancy = min(self.occupancy, run.occupancy.fraction)

    def figures(self) -> Figures:
        found = {**self.sums, **vars(self), "microseconds": round(self.microseconds, 4)}
        untimed = () if self.is_timed else ("cycles", "microseconds")
        return {name: None if name in untimed else found[name] for name in FIGURES}


def run_one(packed_function: bytes, packed_machine: bytes, packed_values: bytes) -> Outcome:
    """Each call unpickles its own copy of the function, and so of the arrays that it captures."""
    totals = _Totals()
    try:
        function, takes_machine = pickle.loads(packed_function)
        machine, values = pickle.loads(packed_machine), pickle.loads(packed_values)
        with watching(Watcher(totals.add, machine, thread=threading.get_ident())):
            function(**values, **({"machine": machine} if takes_machine else {}))
    except KernelError as error:
        return Outcome(FAULT, str(error))
    except (CompileError, LaunchError) as error:
        return Outcome(REFUSED, str(error))
    except (Exception, SystemExit) as error:
        return Outcome(ERROR, f"{type(error).__name__}: {error}".removesuffix(": "))
    if not totals.sums["launches"]:
        return Outcome(REFUSED, "no kernel was launched")
    return Outcome(OK, figures=totals.figures(), machines=" + ".join(totals.machines))

"""The outcome of a cross-check, as data and in words."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from gpusim.cuda.launches import DeviceRun
from gpusim.errors import Access, located, printable
from gpusim.ir import types
from gpusim.tools.crosscheck.readings import Reading
from gpusim.tools.crosscheck.tolerance import Tolerance

IDENTICAL, CLOSE = "identical", "within tolerance"
ORDER_DEPENDENT, DIFFERENT = "order-dependent", "different"


def _shown(value: Any) -> str:
    """With its bits, which tell NaNs and zeros apart."""
    if value.dtype not in types.FLOATS:
        return str(value)
    return f"{value!s} (0x{types.to_bits(value):0{2 * value.dtype.itemsize}x})"


@dataclass(frozen=True)
class Difference:
    """An array's first element that differs, and the simulated thread that last wrote it."""

    array: str
    index: tuple[int, ...]
    simulated: Any
    device: Any
    count: int  # of the elements that differ
    writer: Access | None

    def __str__(self) -> str:
        others = f", the first of {self.count:,} that differ" * (self.count > 1)
        words = (
            f"{self.array}{list(self.index)} is {_shown(self.simulated)} in the simulator and "
            f"{_shown(self.device)} on the card{others}"
        )
        if self.writer is None:
            return printable(f"{words}; no simulated thread wrote it")
        who = f"thread {self.writer.thread} of block {self.writer.block}"
        return located(f"{words}; {who} wrote it here", self.writer.stack)

    def as_dict(self) -> dict[str, Any]:
        keys = ("block", "thread", "file", "line")
        return {
            "array": self.array,
            "index": self.index,
            "simulated": _shown(self.simulated),
            "device": _shown(self.device),
            "count": self.count,
            "writer": self.writer and {key: getattr(self.writer, key) for key in keys},
        }


@dataclass(frozen=True)
class Output:
    """`depends_on` names what makes it unspecified on a GPU, if anything does."""

    name: str
    status: str
    depends_on: tuple[str, ...] = ()
    tolerance: Tolerance | None = None
    difference: Difference | None = None
    note: str = ""

    def __str__(self) -> str:
        parts = [f"{self.name}: {self.status}", self.note]
        if self.depends_on:
            parts.append(f"it depends on {' and '.join(self.depends_on)}")
        if self.tolerance:
            parts.append(f"the tolerance is {self.tolerance}")
        words = printable("; ".join(filter(None, parts)))
        return f"{words}\n{self.difference}" if self.difference else words


class Counter(NamedTuple):
    name: str
    simulated: int
    device: int
    must_match: bool

    @property
    def fails(self) -> bool:
        return self.must_match and self.simulated != self.device


@dataclass(frozen=True)
class Crosscheck:
    """Printing it gives the report."""

    outputs: tuple[Output, ...]
    reading: Reading
    simulated: dict[str, int]  # the counters, and the cycles if the launch was timed
    exact_counters: frozenset[str]
    microseconds: float | None  # by the simulator, unless the card emulated the machine
    counters_skipped: str = ""  # why, if they were asked for

    @property
    def device(self) -> DeviceRun:
        return self.reading.device

    @property
    def counters(self) -> list[Counter]:
        """Empty unless the card's were read."""
        return [
            Counter(name, self.simulated[name], count, name in self.exact_counters)
            for name, count in self.reading.counters.items()
            if name in self.simulated
        ]

    @property
    def ok(self) -> bool:
        differs = any(output.status == DIFFERENT for output in self.outputs)
        return not differs and not any(counter.fails for counter in self.counters)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def difference(self) -> Difference | None:
        return next((output.difference for output in self.outputs if output.difference), None)

    def _counter_table(self) -> list[str]:
        rows = [
            f"{name:<24}{simulated:>14,}{device:>14,}"
            + ("  MISMATCH" if counter.fails else "  (need not be equal)" * (not must_match))
            for counter in self.counters
            for name, simulated, device, must_match in [counter]
            if simulated or device
        ]
        return [f"{'':<24}{'simulator':>14}{'card':>14}", *rows] if rows else []

    def __str__(self) -> str:
        reading, verdict = self.reading, "agrees with" if self.ok else "DIFFERS from"
        title = f"{reading.kernel} on {reading.machine} {verdict} {self.device.card}."
        time = str(self.device)
        if self.microseconds is not None:
            time += f" The simulator gives {self.microseconds:,.1f} us."
        skipped = [f"Counters skipped: {self.counters_skipped}"] * bool(self.counters_skipped)
        outputs = list(map(str, self.outputs)) or ["It writes no array."]
        return printable("\n".join([title, *outputs, time, *self._counter_table(), *skipped]))

    def __repr__(self) -> str:
        return f"<Crosscheck of {self.reading.kernel}: {'ok' if self.ok else 'mismatch'}>"

    def as_dict(self) -> dict[str, Any]:
        """The report as plain data, for JSON."""
        reading = self.reading
        outputs = [
            vars(output)
            | {
                "tolerance": output.tolerance and asdict(output.tolerance),
                "difference": output.difference and output.difference.as_dict(),
            }
            for output in self.outputs
        ]
        return reading.source | {
            "kernel": reading.kernel,
            "machine": reading.machine,
            "ok": self.ok,
            "device": self.device.as_dict(),
            "outputs": outputs,
            "simulated_microseconds": self.microseconds,
            "counters": [counter._asdict() for counter in self.counters],
        }

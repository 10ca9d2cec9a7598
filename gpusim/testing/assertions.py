"""Assertions about how a launch used memory. They need no trace, and say more with one."""

from __future__ import annotations

from collections.abc import Callable

from gpusim.driver.counters import Line
from gpusim.errors import printable
from gpusim.launch.run import Run


def _require_ideal(run: Run, space: str, waste: Callable[[Line], str | None]) -> None:
    __tracebackhide__ = True
    if not isinstance(run, Run):
        raise TypeError(f"give it the gs.Run that a launch returns, not {type(run).__name__}")
    complaints = []
    for place, line in run.lines.items():
        if words := waste(line):
            complaints += [f"{line.file}:{line.line}: {words}", f"    {line.text}"]
            step = run.trace.worst_access(space, line=tuple(place)) if run.trace else None
            if step and step.access and step.access.cost > step.access.ideal:
                complaints.append(f"  in warp {step.warp} of block {step.block}, {step.access}")
    if complaints:
        raise AssertionError(printable("\n".join(complaints)))


def assert_coalesced(run: Run, efficiency: float = 1.0) -> None:
    """Every line's global loads and stores take the fewest sectors that could hold their bytes.

    With `efficiency`, that share of each line's sectors is enough.
    """
    __tracebackhide__ = True
    if not 0 < efficiency <= 1:
        raise ValueError(f"efficiency is above 0 and at most 1, not {efficiency!r}")

    def waste(line: Line) -> str | None:
        sectors = line.global_load_sectors + line.global_store_sectors
        ideal = sectors - line.excess_sectors
        if ideal >= efficiency * sectors:
            return None
        return (
            f"not coalesced: {sectors:,} sectors where {ideal:,} would do ({ideal / sectors:.0%}); "
            "put neighbouring lanes on adjacent, aligned addresses"
        )

    _require_ideal(run, "global", waste)


def assert_no_bank_conflicts(run: Run) -> None:
    """No line's shared loads and stores take more wavefronts than their lane groups need."""
    __tracebackhide__ = True

    def waste(line: Line) -> str | None:
        wavefronts = line.shared_load_wavefronts + line.shared_store_wavefronts
        if not line.bank_conflicts:
            return None
        return (
            f"{line.bank_conflicts:,} bank conflicts: {wavefronts:,} wavefronts where "
            f"{wavefronts - line.bank_conflicts:,} would do; pad the rows, or swizzle the layout"
        )

    _require_ideal(run, "shared", waste)

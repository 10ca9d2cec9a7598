"""`gpusim plot` and `gpusim report`. Matplotlib is imported only when one of them runs."""

from __future__ import annotations

import inspect
import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from gpusim.cli import subjects, targets
from gpusim.cli.saving import require_folder
from gpusim.cli.subjects import Wish
from gpusim.errors import LaunchError, printable
from gpusim.trace.trace import Trace


class Kind(StrEnum):
    COALESCING = "coalescing"
    EFFICIENCY = "efficiency"
    BANKS = "banks"
    OWNERSHIP = "ownership"
    ORDER = "order"
    LANES = "lanes"
    TIMELINE = "timeline"
    COMPARE = "compare"


def _rival(wish: Wish, against: list[str]) -> Wish:
    named = [each for each in against if "=" not in each]
    changes = targets.parse_settings([each for each in against if "=" in each])
    if len(named) > 1:
        raise LaunchError(f"two runs are compared, so --against takes one target, not {len(named)}")
    base = Wish(named[0], block=wish.block) if named else wish
    machine = None if subjects.is_saved(base.target) else wish.machine
    machine = changes.pop("machine", machine)
    settings = [*base.settings, *(f"{name}={value}" for name, value in changes.items())]
    return replace(base, settings=settings, machine=machine)


def _tell(path: Path, title: str, *traces: Trace) -> bool:
    """Whether there are findings."""
    print(printable(f"{path}: {title}"))
    findings = dict.fromkeys(f"{f.kind}: {f.message}" for t in traces for f in t.header.faults)
    for finding in findings:
        print(printable(finding), file=sys.stderr)
    return bool(findings)


def plot(
    wish: Wish, path: Path, kind: Kind | None, where: dict[str, Any], against: list[str]
) -> bool:
    import viz

    viz.require_format(path)
    require_folder(path)
    if kind and (kind == Kind.COMPARE) != bool(against):
        raise LaunchError("--kind compare and --against go together")
    draw: Any = viz.compare if against else viz.worst
    if kind:
        draw = {Kind.LANES: viz.lane_flow, Kind.ORDER: viz.access_order}.get(kind) or getattr(
            viz, kind
        )
    where = {name: value for name, value in where.items() if value is not None}
    if extra := where.keys() - inspect.signature(draw).parameters.keys():
        raise LaunchError(f"--{min(extra)} does not apply to this kind of plot")
    wishes = [wish, _rival(wish, against)] if against else [wish]
    traces = [subjects.load(each).trace for each in wishes]
    if against:
        where["labels"] = (" ".join(wish.settings) or wish.target, " ".join(against))
    figure = draw(*traces, **where)
    figure.save(path)
    return _tell(path, figure.finding, *traces)


def report(wish: Wish, path: Path) -> bool:
    import viz

    require_folder(path)
    trace = subjects.load(wish).trace
    viz.report(trace, path)
    return _tell(path, f"the report on {trace.header.kernel}", trace)

"""`gpusim plot` and `gpusim report`. Matplotlib is imported only when one of them runs."""

from __future__ import annotations

import inspect
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from gpusim.cli import subjects
from gpusim.cli.output import FINDING, FINE, remark, require_writable
from gpusim.cli.targets import Target, parse_settings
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


# Those of `viz` that do not have their kind's name.
_FUNCTIONS = {Kind.LANES: "lane_flow", Kind.ORDER: "access_order"}


def _rival(target: Target, against: list[str]) -> Target:
    named = [each for each in against if "=" not in each]
    changes = parse_settings([each for each in against if "=" in each])
    if len(named) > 1:
        raise LaunchError(f"two runs are compared, so --against takes one target, not {len(named)}")
    base = Target(named[0], block=target.block) if named else target
    machine = changes.pop("machine", None if base.is_saved_trace else target.machine)
    return replace(base, machine=machine).with_values(changes)


def _tell(path: Path, title: str, *traces: Trace) -> int:
    """Gives the exit status."""
    print(printable(f"{path}: {title}"))
    findings = dict.fromkeys(f"{f.kind}: {f.message}" for t in traces for f in t.header.faults)
    for finding in findings:
        remark(finding)
    return FINDING if findings else FINE


def plot(
    target: Target, path: Path, kind: Kind | None, where: dict[str, Any], against: list[str]
) -> int:
    import viz

    viz.require_format(path)
    require_writable(path)
    if kind and (kind == Kind.COMPARE) != bool(against):
        raise LaunchError("--kind compare and --against go together")
    draw: Any = viz.compare if against else viz.worst
    if kind:
        draw = getattr(viz, _FUNCTIONS.get(kind, kind))
    where = {name: value for name, value in where.items() if value is not None}
    if extra := where.keys() - inspect.signature(draw).parameters.keys():
        raise LaunchError(f"--{min(extra)} does not apply to this kind of plot")
    shown = [target, _rival(target, against)] if against else [target]
    traces = [subjects.load(each).trace for each in shown]
    if against:
        where["labels"] = (" ".join(target.settings) or target.name, " ".join(against))
    figure = draw(*traces, **where)
    figure.save(path)
    return _tell(path, figure.finding, *traces)


def report(target: Target, path: Path) -> int:
    import viz

    if path.suffix.lower() in viz.FORMATS:
        raise LaunchError(f"the report is an .html page; for {path.name}, use gpusim plot")
    require_writable(path)
    trace = subjects.load(target).trace
    viz.report(trace, path)
    return _tell(path, f"the report on {trace.header.kernel}", trace)

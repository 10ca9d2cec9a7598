"""What the figures are drawn from: a run, a trace, or one step of a trace."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from gpusim.errors import TraceError
from gpusim.launch.run import Run
from gpusim.trace.steps import Step
from gpusim.trace.trace import Trace

Source = Run | Trace

UNITS = {"global": "sectors", "shared": "wavefronts"}


def trace_of(source: Source) -> Trace:
    trace = source.trace if isinstance(source, Run) else source
    if trace is None:
        raise TraceError("this plot needs a trace; launch with record=[0], or another block")
    if not isinstance(trace, Trace):
        raise TraceError(f"a plot is drawn from a gs.Run or its trace, not {type(source).__name__}")
    return trace


def summary_of(source: Source) -> dict[str, Any]:
    """`Run.as_dict`, which covers the whole launch."""
    return source.as_dict() if isinstance(source, Run) else trace_of(source).header.summary


def cost(counters: dict[str, Any], space: str) -> tuple[int, int]:
    """A line's or a launch's sectors or wavefronts, and their ideal."""
    actual, ideal = (
        sum(
            counters.get(f"{space}_{op}_{prefix}{UNITS[space]}", 0)
            for op in ("load", "store", "atomic")
        )
        for prefix in ("", "ideal_")
    )
    return actual, ideal


def waste_of_line(step: Step) -> int:
    """Over the whole launch, in the memory that an access is to."""
    lines = (e for e in step.header.summary["lines"] if (e["file"], e["line"]) == step.frame[:2])
    costs = (cost(line, step.instruction.space) for line in lines)
    return sum(actual - ideal for actual, ideal in costs)


def describe(**place: Any) -> str:
    return "".join(f", {name} {value}" for name, value in place.items() if value is not None)


def access_of(source: Source | Step, space: str, **place: Any) -> Step:
    """A step as it is, or else the worst access of the line that wastes the most."""
    if isinstance(source, Step):
        if not (source.access and source.access.space == space and source.access.lanes):
            raise TraceError(f"{source} is not an access to {space} memory")
        return source
    trace = trace_of(source)
    lines: list[Any] = [place.pop("line", None)]
    if lines == [None]:
        costs = {(e["file"], e["line"]): cost(e, space) for e in summary_of(trace)["lines"]}
        wasting = [line for line, (actual, ideal) in costs.items() if actual > ideal]
        lines = [*sorted(wasting, key=lambda line: costs[line][1] - costs[line][0]), None]
    for line in lines:
        if step := trace.worst_access(space, line=line, **place):
            return step
    raise TraceError(
        f"the trace has no access to {space} memory{describe(line=lines[-1], **place)}"
    )


def notes(step: Step) -> list[str]:
    header = step.header
    return [
        f"{Path(step.file).name}:{step.line}:  {step.source[:120]}",
        f"{header.kernel} on {header.machine}, block {step.block}, warp {step.warp}",
    ]

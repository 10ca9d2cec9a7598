"""A trace as JSON in the Trace Event format, which Perfetto and chrome://tracing open."""

from __future__ import annotations

import json
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.trace.archive import writing
from gpusim.trace.log import TIME
from gpusim.trace.trace import Trace

VERSION = 1


def _names(trace: Trace) -> Iterator[dict[str, Any]]:
    for block in trace.blocks:
        process = {"ph": "M", "pid": block + 1}
        yield process | {"name": "process_name", "args": {"name": f"block {block}"}}
        for warp in range(trace.header.warps):
            yield process | {
                "name": "thread_name",
                "tid": warp + 1,
                "args": {"name": f"warp {warp}"},
            }


def _ends(rows: NDArray[np.void], times: NDArray[np.void]) -> NDArray[np.int64]:
    """An instruction lasts a cycle, or none if the GPU has no instruction of its own for it."""
    timed = np.flatnonzero(times["cycle"] >= 0)
    order = timed[np.lexsort((rows["warp"][timed], rows["block"][timed]))]
    warps = rows[["block", "warp"]][order]
    same = warps[:-1] == warps[1:]
    earlier, later = order[:-1][same], times[order[1:][same]]
    ends: NDArray[np.int64] = times["cycle"] + 1
    ends[earlier] = np.minimum(ends[earlier], later["cycle"] - later["stalled"])
    return ends


def _slices(trace: Trace) -> Iterator[dict[str, Any]]:
    """Without cycles, each instruction takes one in the order in which they ran."""
    header, times = trace.header, trace.times
    if not len(times):
        times = np.zeros(len(trace), TIME)
        times["cycle"] = np.arange(len(trace))
    described = []
    for op in header.ops:
        frame = header.user_frame(header.stacks[op.stack])
        place = {"line": f"{Path(frame.file).name}:{frame.line}", "source": header.text(frame)}
        described.append((op.text.partition(" ")[0], op.space or "compute", place))

    def span(start: int, end: int) -> dict[str, float]:
        # Whole nanoseconds, so that rounding never makes neighbours overlap.
        start, end = (round(cycle * 1000 / header.clock_mhz) for cycle in (start, end))
        return {"ts": start / 1000, "dur": (end - start) / 1000}

    rows = trace.log.rows
    for row, time, end in zip(rows, times, _ends(rows, times).tolist(), strict=True):
        (mask, block, warp, pc, _), (cycle, stalled, cause) = row.item(), time.item()
        if cycle < 0:
            continue
        name, category, place = described[pc]
        event = {"ph": "X", "pid": block + 1, "tid": warp + 1}
        if stalled:
            wait = {
                "name": header.stall_reasons[cause],
                "cat": "stall",
                "args": {"cycles": stalled},
            }
            yield event | wait | span(cycle - stalled, cycle)
        args = place | {"cycle": cycle, "mask": hex(mask)}
        yield event | {"name": name, "cat": category, "args": args} | span(cycle, end)


def export(trace: Trace, path: str | PathLike[str]) -> None:
    header = trace.header
    about = {"version": VERSION, "kernel": header.kernel, "machine": header.machine}
    opening = json.dumps({"displayTimeUnit": "ns", "otherData": about})[:-1]
    with writing(path) as file:
        separator = f'{opening}, "traceEvents": [\n'
        for events in (_names(trace), _slices(trace)):
            for event in events:
                file.write((separator + json.dumps(event)).encode())
                separator = ",\n"
        file.write(b"\n]}\n")

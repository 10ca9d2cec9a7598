"""A block's warps over time, coloured by what each waits for."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from gpusim.errors import TraceError
from viz import sources
from viz.sources import Source
from viz.style import (
    BLUE,
    GREEN,
    INK,
    ORANGE,
    PURPLE,
    RED,
    RULE,
    SKY,
    YELLOW,
    Plot,
    label,
    new_plot,
)

_COLUMNS = 1200
_ISSUING = "issuing"
_COLORS = {
    _ISSUING: INK,
    "global memory latency": SKY,
    "memory system busy": BLUE,
    "local memory latency": "#332288",
    "shared memory latency": ORANGE,
    "shared memory pipe busy": RED,
    "L1 pipe busy": "#f2b8a0",
    "shuffle latency": "#882255",
    "arithmetic latency": GREEN,
    "arithmetic pipe busy": "#a9dfc9",
    "barrier": PURPLE,
    "fence": "#999933",
    "branch": YELLOW,
    "instruction fetch": "#7a5c3e",
}


def timeline(source: Source, block: Any = None) -> Plot:
    """Each wait has the colour of its largest cause. The block is the first recorded by default."""
    trace = sources.trace_of(source)
    header = trace.header
    block = trace.blocks[0] if block is None else trace.block_index(block)
    rows = trace.rows(block)
    rows = rows[trace.times["cycle"][rows] >= 0] if len(trace.times) else rows[:0]
    if not len(rows):
        raise TraceError("a timeline needs a launch that ran to its end, with timing=True")
    times, warps = trace.times[rows], trace.log.rows["warp"][rows]
    start, end = int((times["cycle"] - times["stalled"]).min()), int(times["cycle"].max()) + 1
    names = [_ISSUING, *header.stall_reasons[1:]]
    colors = np.array([to_rgb(_COLORS.get(name, RULE)) for name in names] + [(1.0, 1.0, 1.0)])
    columns = min(end - start, _COLUMNS)
    cycles = start + (np.arange(columns) + 0.5) * (end - start) // columns
    states = np.full((header.warps, columns), len(names))
    lifetimes = 0
    for warp in np.unique(warps):
        own = times[warps == warp]
        lifetimes += own["cycle"][-1] + 1 - (own["cycle"][0] - own["stalled"][0])
        following = own[np.minimum(own["cycle"].searchsorted(cycles), len(own) - 1)]
        state = np.where(cycles >= following["cycle"] - following["stalled"], following["cause"], 0)
        state[cycles == following["cycle"]] = 0
        alive = (cycles >= own["cycle"][0] - own["stalled"][0]) & (cycles <= own["cycle"][-1])
        states[warp, alive] = state[alive]

    totals = np.bincount(times["cause"], times["stalled"], len(names))
    totals[0] = lifetimes - totals.sum()
    shares = totals / totals.sum()
    ranked = [int(state) for state in np.argsort(-shares, kind="stable") if shares[state]]
    doing = f"stalled: {names[ranked[0]]}" if ranked[0] else _ISSUING
    legend = {
        f"{names[state]}, {f'{shares[state]:.0%}' if shares[state] >= 0.005 else '<1%'}": {
            "facecolor": colors[state]
        }
        for state in ranked
    }
    plot = new_plot(
        f"The warps of block {block} spend {shares[ranked[0]]:.0%} of their time {doing}",
        [
            f"{header.kernel} on {header.machine}: "
            f"{len(times):,} instructions in {end - start:,} cycles"
        ],
        9.0,
        0.7 + max(header.warps * (0.28 if header.warps <= 16 else 0.17), 0.5),
        legend,
    )
    axes, last = plot.add_subplot(), header.warps - 0.5
    axes.imshow(
        colors[states], aspect="auto", interpolation="nearest", extent=(start, end, last, -0.5)
    )
    axes.hlines(np.arange(header.warps + 1) - 0.5, start, end, "white", linewidth=2.5)
    axes.set_yticks(range(header.warps))
    axes.xaxis.set(
        major_locator=MaxNLocator(8, integer=True), major_formatter=StrMethodFormatter("{x:,.0f}")
    )
    label(axes, "cycle, counted from the end of the launch cost", "warp")
    return plot

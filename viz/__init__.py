"""Figures and the HTML report, from a `gs.Run`, a trace or a layout.

run = kernel[grid, block](*args, record=[0])
viz.banks(run).save("banks.svg")
"""

from viz.comparison import compare, worst
from viz.flow import lane_flow
from viz.memory import banks, coalescing
from viz.page import report
from viz.style import FORMATS, Plot, require_format
from viz.sweeps import sweep
from viz.tiles import access_order, ownership
from viz.totals import efficiency
from viz.warps import timeline

__all__ = [
    "FORMATS",
    "Plot",
    "access_order",
    "banks",
    "coalescing",
    "compare",
    "efficiency",
    "lane_flow",
    "ownership",
    "report",
    "require_format",
    "sweep",
    "timeline",
    "worst",
]

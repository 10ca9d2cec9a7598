"""Layouts: functions from coordinates to offsets, on the host or in a kernel."""

from gpusim.layout.integers import Dynamic, MarkedInt, RuntimeInteger, dynamic, is_static
from gpusim.layout.strided import Layout, row_major
from gpusim.layout.swizzle import AnyLayout, Swizzle, SwizzledLayout

__all__ = [
    "AnyLayout",
    "Dynamic",
    "Layout",
    "MarkedInt",
    "RuntimeInteger",
    "Swizzle",
    "SwizzledLayout",
    "dynamic",
    "is_static",
    "row_major",
]

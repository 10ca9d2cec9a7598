"""Reads the results that CUTLASS 3.0.0 (`expect`) and 4.7.0 (`newest`) printed."""

import json
from pathlib import Path

import numpy as np
import pytest

from gpusim.layout import Layout, Swizzle, SwizzledLayout, dynamic
from gpusim.layout.nested import flatten, unflatten

DATA = Path(__file__).parent / "data"


def cases(*names, where=None):
    """Runs a test once for each case of the named files."""
    found = [c for name in names for c in json.loads((DATA / f"{name}.json").read_text())["cases"]]
    found = list(filter(where, found))
    return pytest.mark.parametrize("case", found, ids=[case["id"] for case in found])


def newest(case):
    return case.get("newest", case["expect"])


def layout(spec):
    plain = Layout(spec["shape"], spec["stride"])
    shape, stride, marked = plain.shape, plain.stride, spec.get("dynamic")
    if marked == "all":
        shape = unflatten(map(dynamic, flatten(shape)), shape)
    if marked:
        static = [1] if marked == "non_unit_strides" else []
        stride = unflatten([n if n in static else dynamic(n) for n in flatten(stride)], stride)
    if "swizzle" in spec:
        return SwizzledLayout(Swizzle(*spec["swizzle"]), 0, Layout(shape, stride))
    return Layout(shape, stride)


def tiler(spec):
    if not isinstance(spec, dict):
        return spec
    return tuple(map(tiler, spec["by_mode"])) if "by_mode" in spec else layout(spec)


def dtype(name):
    """The type spelled `u16`, `i32` or `f64`."""
    return np.dtype(f"{name[0]}{int(name[1:]) // 8}")


def offsets(layout, base=0):
    return [base + layout(i) for i in range(layout.size)]

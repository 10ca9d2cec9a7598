"""The layout algebra gives what CUTLASS 4.7.0 gives, down to the spelling."""

from types import SimpleNamespace

import pytest

from gpusim.errors import CompileError
from gpusim.layout import Swizzle
from primitives import cute
from tests.primitives.cute.upstream import cases, dtype, layout, newest, offsets, tiler

# Upstream accepts these, and its result is no function of the kind asked for.
REFUSED = {"composition-090": "carry across a mode", "left_inverse-010": "strides of 0 or more"}

ARGUMENTS = {
    "coalesce": ["profile"],
    "filter": [],
    "complement": ["bound"],
    "composition": ["b"],
    "composition_by_mode": ["b"],
    "right_inverse": [],
    "left_inverse": [],
    "logical_divide": ["b"],
    "zipped_divide": ["b"],
    "tiled_divide": ["b"],
    "logical_product": ["b"],
    "blocked_product": ["b"],
    "raked_product": ["b"],
    "group_modes": ["begin", "end"],
    "recast": ["from_bits", "to_bits"],
}
FUNCTIONS = {"composition_by_mode": "composition", "recast": "recast_layout"}


@cases(*ARGUMENTS)
def test_algebra(case):
    name = case["id"].rpartition("-")[0]
    function = getattr(cute, FUNCTIONS.get(name, name))
    arguments = [layout(case["a"]), *(tiler(case[key]) for key in ARGUMENTS[name] if key in case)]
    expected = newest(case)
    if case["id"] in REFUSED:
        assert expected["law_holds"] is False
    if "error" in expected or case["id"] in REFUSED:
        with pytest.raises(CompileError, match=REFUSED.get(case["id"])):
            function(*arguments)
        return
    result = function(*arguments)
    assert result == layout(expected["layout"])
    if "offsets" in expected:
        assert offsets(result) == expected["offsets"]


@cases("swizzle")
def test_swizzle(case):
    expected = newest(case)
    if "error" in expected:
        with pytest.raises(CompileError, match="overlap"):
            Swizzle(case["B"], case["M"], case["S"])
        return
    function = Swizzle(case["B"], case["M"], case["S"])
    if "a" in case:
        function = cute.composition(function, layout(case["a"]))
    assert [function(i) for i in range(len(expected["offsets"]))] == expected["offsets"]


@cases("max_common_vector")
def test_max_common_vector(case):
    src, dst = (
        SimpleNamespace(layout=layout(case[side]), dtype=dtype(case[f"{side}_type"]))
        for side in ("src", "dst")
    )
    assert cute.max_common_vector(src, dst) == newest(case)["n"]


@cases("local_tile")
def test_local_tile_of_a_layout(case):
    expected, rows = case["expect"], case["grid"][0]
    for k, wanted in enumerate(expected["offsets"]):
        tile, offset = cute.local_tile(layout(case["a"]), case["tile"], (k % rows, k // rows))
        assert tile.mode_sizes == layout(expected["layout"]).mode_sizes
        assert offsets(tile, offset) == wanted


@cases("local_partition")
def test_local_partition_of_a_layout(case):
    expected = case["expect"]
    for thread, wanted in enumerate(expected["offsets"]):
        share, offset = cute.local_partition(layout(case["a"]), layout(case["thr_layout"]), thread)
        assert share.mode_sizes == layout(expected["layout"]).mode_sizes
        assert offsets(share, offset) == wanted

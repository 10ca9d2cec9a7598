import itertools

import numpy as np
import pytest

from gpusim.errors import CompileError
from gpusim.layout import (
    Dynamic,
    Layout,
    MarkedInt,
    RuntimeInteger,
    Swizzle,
    SwizzledLayout,
    dynamic,
    is_static,
    row_major,
)


class Spelled(RuntimeInteger):
    """A run-time value that spells the arithmetic done on it."""

    def __init__(self, text):
        self.text = text

    def __str__(self):
        return self.text

    def __bool__(self):
        raise AssertionError("a layout branched on a run-time value")


for name, sign in {"add": "+", "sub": "-", "mul": "*", "floordiv": "//", "mod": "%"}.items():
    setattr(Spelled, f"__{name}__", lambda a, b, sign=sign: Spelled(f"({a}{sign}{b})"))
    setattr(Spelled, f"__r{name}__", lambda a, b, sign=sign: Spelled(f"({b}{sign}{a})"))


def test_default_strides_are_numpys_two_orders():
    shape = (3, 4, 5)
    for coord in itertools.product(*map(range, shape)):
        assert Layout(shape)(coord) == np.ravel_multi_index(coord, shape, order="F")
        assert row_major(shape)(*coord) == np.ravel_multi_index(coord, shape)


def test_a_coordinate_may_be_nested_to_any_depth():
    layout = Layout(((2, 3), 4), ((12, 1), 3))
    assert layout(17) == layout(5, 2) == layout((1, 2), 2) == 12 + 2 + 6
    assert (layout.size, layout.cosize, layout.rank, layout.mode_sizes) == (24, 24, 2, (6, 4))
    assert list(layout) == [Layout((2, 3), (12, 1)), Layout(4, 3)]
    assert str(layout) == "((2,3),4):((12,1),3)"


def test_the_last_leaf_keeps_counting():
    assert Layout((2, 3), (1, 10))(9) == 41
    assert Layout((2, 1), (1, 10))(5) == 21


def test_slicing_keeps_the_wildcards():
    layout = Layout(((2, 3), 4), ((12, 1), 3))
    assert layout.slice(((None, 2), None)) == (Layout((2, 4), (12, 3)), 2)
    assert layout.slice((None, 1)) == (Layout(((2, 3),), ((12, 1),)), 3)
    assert Layout(8, 2).slice((None,)) == (Layout((8,), (2,)), 0)


def test_cosize_spans_negative_strides_and_empty_shapes():
    assert Layout((4, 2), (-1, 4)).cosize == 8
    assert Layout((0, 3)).cosize == 0


@pytest.mark.parametrize(
    ("layout", "text"),
    [
        (Layout((4, 8)), "i"),
        (Layout((4, 8), (8, 1)), "(((i%4)*8)+(i//4))"),
        (Layout((4, 1, 8), (0, 7, 1)), "(i//4)"),
        (Layout((4, 8), (1, 0)), "(i%4)"),
        (Layout((Spelled("m"), 8), (1, Spelled("ld"))), "((i%m)+(ld*(i//m)))"),
    ],
)
def test_run_time_values_cost_little_arithmetic(layout, text):
    assert str(layout(Spelled("i"))) == text


def test_marks_survive_arithmetic_and_dynamic_wins():
    class Trip(MarkedInt):
        pass

    assert type(1 + Trip(3) * 2) is Trip and is_static(Trip(3))
    assert type(Trip(3) + dynamic(1)) is type(dynamic(1) - Trip(3)) is Dynamic
    assert Trip(3) / 2 == 1.5
    assert Layout((np.int64(4), 2)).is_static
    assert not Layout((dynamic(4), 2)).is_static
    assert str(Layout((dynamic(4), 2))) == "(?4,2):(1,?4)"


def test_layouts_with_run_time_values_compare_by_identity():
    n = Spelled("n")
    assert len({Layout(n), Layout(n), Layout(Spelled("n"))}) == 2


@pytest.mark.parametrize("swizzle", [Swizzle(3, 3, 3), Swizzle(2, 0, -3), Swizzle(0, 2, 0)])
@pytest.mark.parametrize("shape", [(8, 64), (5, 20), (1, 3)])
def test_a_swizzled_layout_fits_its_cosize_and_slices_consistently(swizzle, shape):
    layout = SwizzledLayout(swizzle, 0, row_major(shape))
    offsets = {layout(i) for i in range(layout.size)}
    assert len(offsets) == layout.size and max(offsets) < layout.cosize
    row, offset = layout.slice((shape[0] - 1, None))
    assert [offset + row(j) for j in range(3)] == [layout(shape[0] - 1, j) for j in range(3)]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Layout((2, 3), (1,)), r"stride \(1\) is not nested like the shape \(2,3\)"),
        (lambda: Layout((2, -3)), "negative extent -3"),
        (lambda: Layout(2.0), "must be an integer, not 2.0"),
        (lambda: Layout((2, 3))(1, 1, 1), "3 parts where the shape has 2"),
        (lambda: Layout((2, 3))(None, 1), "must be an integer, not None"),
        (lambda: Layout((2, 3))[2], "no mode 2"),
        (lambda: Swizzle(3, 0, 2), "overlap"),
        (lambda: Swizzle(3, 10**9, 3), "31 bits"),
        (lambda: SwizzledLayout(Layout(2), 0, Layout(2)), "takes a Swizzle"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(CompileError, match=message):
        build()

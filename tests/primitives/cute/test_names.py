"""Upstream's small functions, and the short ways to spell a layout."""

import numpy as np
import pytest

import gpusim as gs
from primitives import cute


def test_coordinates_and_indices():
    shape = ((2, 3), 4)
    for index in range(24):
        a, b, c = np.unravel_index(index, (2, 3, 4), order="F")
        assert cute.idx2crd(index, shape) == ((a, b), c)
        assert cute.crd2idx(((a, b), c), shape) == index
    assert cute.crd2idx((1, 2), (4, 4), (10, 100)) == 210


def test_depth_and_flatten():
    layout = gs.Layout(((2, 3), 4), ((12, 1), 3))
    assert [cute.depth(view) for view in (8, (8,), layout)] == [0, 1, 2]
    assert cute.flatten(layout) == gs.Layout((2, 3, 4), (12, 1, 3))


def test_a_bare_shape_is_column_major():
    @gs.kernel
    def kernel(x):
        t = gs.thread_idx.x
        cute.fill(cute.local_partition(cute.make_tensor(x, (4, 2)), (2, 2), t), t)

    x = np.zeros(8, np.int32)
    kernel[1, 4](x)
    assert x.tolist() == [0, 1, 0, 1, 2, 3, 2, 3]
    tiled = cute.make_tiled_copy(cute.CopyAtom(cute.UniversalCopy(32), np.int32), (2, 2), (1, 2))
    assert tiled.elements(1) == [(1, 0), (1, 1)]


def test_an_identity_tensor_is_indexed_as_a_tensor_is():
    assert cute.make_identity_tensor((3, 4)).linear[7] == (1, 2)


def test_the_cache_global_atom_names_its_stand_in():
    with pytest.raises(gs.CompileError, match=r"not modelled; SM80_CP_ASYNC_CACHEALWAYS\(128\)"):
        cute.SM80_CP_ASYNC_CACHEGLOBAL(128)


def test_a_remembered_result_is_not_given_to_a_dynamic_layout():
    static, dynamic = gs.Layout((4, 8)), gs.Layout((4, gs.dynamic(8)))
    assert cute.zipped_divide(static, (2, 2)).is_static
    assert not cute.zipped_divide(dynamic, (2, 2)).is_static
    assert cute.zipped_divide(static, (2, 2)).is_static

"""The laws of the layout algebra, on seeded random layouts."""

import random

import numpy as np
import pytest

from gpusim.errors import CompileError
from gpusim.layout import Layout, Swizzle, dynamic, row_major
from primitives import cute
from primitives.cute.vectors import common_vector
from tests.primitives.cute.upstream import offsets

TRIALS = 200


@pytest.fixture
def rng(request):
    return random.Random(request.node.name)


def nest(rng, leaves):
    layout = Layout(*zip(*leaves, strict=True))
    if layout.rank > 2 and rng.random() < 0.5:
        begin = rng.randrange(layout.rank - 1)
        return cute.group_modes(layout, begin, begin + 2)
    return layout


def any_layout(rng):
    count = rng.randint(1, 4)
    strides = [0, 1, 1, 2, 3, 4, 6, 8, 12, 16]
    return nest(rng, [(rng.choice([1, 2, 2, 3, 4]), rng.choice(strides)) for _ in range(count)])


def injective_layout(rng, gaps=(1, 1, 2), extents=(1, 2, 2, 3, 4)):
    leaves, stride = [], 1
    for _ in range(rng.randint(1, 3)):
        stride *= rng.choice(gaps)
        leaves.append((rng.choice(extents), stride))
        stride *= leaves[-1][0]
    rng.shuffle(leaves)
    return nest(rng, leaves)


def test_coalesce_and_filter_keep_the_offsets(rng):
    for _ in range(TRIALS):
        a = any_layout(rng)
        assert offsets(cute.coalesce(a)) == offsets(a)
        assert cute.coalesce(a, (1,) * a.rank).mode_sizes == a.mode_sizes
        assert set(offsets(cute.filter(a))) == set(offsets(a))


def test_a_composition_is_right_or_refused(rng):
    accepted = 0
    for _ in range(10 * TRIALS):
        a, b = any_layout(rng), any_layout(rng)
        try:
            result = cute.composition(a, b)
        except CompileError:
            continue
        accepted += 1
        assert result.mode_sizes == b.mode_sizes
        assert offsets(result) == [a(i) for i in offsets(b)], (a, b)
    assert accepted > 3 * TRIALS


def test_a_layout_and_its_complement_cover_the_bound_once(rng):
    for _ in range(TRIALS):
        a, bound = injective_layout(rng), rng.randint(1, 150)
        gaps = offsets(cute.complement(a, bound))
        both = sorted(gap + offset for gap in gaps for offset in offsets(a))
        assert gaps == sorted(gaps)
        assert both == list(range(len(both))) and len(both) >= bound


def test_inverses(rng):
    for _ in range(TRIALS):
        a = any_layout(rng)
        indices = offsets(cute.right_inverse(a))
        assert [a(i) for i in indices] == list(range(len(indices)))
        a = injective_layout(rng)
        inverse = cute.left_inverse(a)
        assert [inverse(offset) for offset in offsets(a)] == list(range(a.size))
        assert cute.right_inverse(a).size == min(set(range(a.size + 1)) - set(offsets(a)))


def test_divides_are_numpys_blocks(rng):
    for _ in range(TRIALS // 4):
        m, n, rows, columns = (rng.randint(1, 4) for _ in range(4))
        shape = (m * rows, n * columns)
        blocks = np.arange(np.prod(shape)).reshape(rows, m, columns, n)
        a = row_major(shape)
        for divide in (cute.zipped_divide, cute.tiled_divide, cute.flat_divide):
            assert offsets(divide(a, (m, n))) == list(blocks.transpose(2, 0, 3, 1).flat)
        assert offsets(cute.logical_divide(a, (m, n))) == offsets(a)


def test_products_place_disjoint_copies(rng):
    for _ in range(TRIALS // 2):
        block, pattern = (injective_layout(rng, gaps=(1,)) for _ in range(2))
        everything = list(range(block.size * pattern.size))
        for product in (cute.logical_product, cute.blocked_product, cute.raked_product):
            assert sorted(offsets(product(block, pattern))) == everything
        assert cute.logical_product(block, pattern)[0] == block


def test_recasting_down_and_up_again_changes_nothing(rng):
    for _ in range(TRIALS):
        a = injective_layout(rng, gaps=(1,), extents=(2, 3, 4))
        narrow = cute.downcast(a, 4)
        assert sorted(offsets(narrow)) == list(range(4 * a.size))
        assert cute.upcast(narrow, 4) == a


def test_a_swizzle_moves_the_same_bytes_after_a_recast():
    halves = cute.composition(Swizzle(3, 3, 3), row_major((8, 64)))
    words = cute.recast_layout(halves, 16, 32)
    assert all(2 * words(i, j) == halves(i, 2 * j) for i in range(8) for j in range(32))
    assert cute.recast_layout(words, 32, 16) == halves
    with pytest.raises(CompileError, match="runs of 8"):
        cute.upcast(halves, 16)


def test_common_vectors_are_adjacent_and_aligned_in_both(rng):
    found = 0
    for _ in range(5 * TRIALS):
        a = injective_layout(rng, extents=(2, 4))
        b = Layout(a.shape, rng.choice([a.stride, None]))
        run = cute.max_common_vector(a, b)
        pairs = set(zip(offsets(a), offsets(b), strict=True))
        assert run == min(n for n in range(a.size + 1) if (n, n) not in pairs)
        if (vector := common_vector(a, b, 4)) is None:
            continue
        found += 1
        for start in offsets(cute.complement(vector, a.size)):
            for layout in (a, b):
                moved = [layout(start + i) for i in offsets(vector)]
                assert moved[0] % 4 == 0 and moved == list(range(moved[0], moved[0] + 4))
    assert found > TRIALS // 2


def test_dynamic_marks_survive_tiling():
    a = Layout((dynamic(10), dynamic(8)), (1, dynamic(10)))
    assert str(cute.zipped_divide(a, (4, 2))) == "((4,2),(?3,?4)):((1,?10),(4,?20))"


def test_tile_to_shape_repeats_a_swizzled_block():
    block = cute.composition(Swizzle(3, 3, 3), row_major((8, 64)))
    tiled = cute.tile_to_shape(block, (16, 128, 2))
    assert tiled.mode_sizes == (16, 128, 2)
    assert tiled(11, 70, 1) == block(3, 6) + 512 * (1 + 2 + 4)
    assert cute.tile_to_shape(block, (16, 128), order=(1, 0))(0, 64) == 512


def test_an_identity_tensor_follows_the_data_through_any_tiling(rng):
    for _ in range(TRIALS // 4):
        shape = (rng.randint(1, 12), rng.randint(1, 12))
        tile = (rng.randint(1, 5), rng.randint(1, 5))
        at = tuple(rng.randrange(cute.ceil_div(n, t)) for n, t in zip(shape, tile, strict=True))
        where = cute.local_tile(cute.make_identity_tensor(shape), tile, at)
        for i, j in np.ndindex(*tile):
            expected = (at[0] * tile[0] + i, at[1] * tile[1] + j)
            assert where[i, j] == where[:, j][i] == expected
            assert cute.elem_less(expected, shape) == all(np.less(expected, shape))


def test_projections_leave_modes_out():
    a = row_major((8, 6))
    tile, offset = cute.local_tile(a, (4, 99, 2), (1, 99, None), proj=(1, None, 1))
    assert (tile, offset) == (Layout((4, 2, 3), (6, 1, 2)), 24)
    share, offset = cute.local_partition(a, Layout((2, 4)), 7, proj=(1, None))
    assert (share, offset) == (Layout((4, 6), (12, 1)), 6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cute.composition(Layout((4, 2), (1, 0)), 6), "6 steps are no multiple of the 4"),
        (lambda: cute.composition(Layout(8), (2, 2)), "has 2 modes, but 8:1 has 1"),
        (lambda: cute.composition((4, 2), 2), "expected a layout or a tensor"),
        (lambda: cute.logical_divide(Layout(8), 0), "is empty"),
        (lambda: cute.complement(Layout((3, 3), (1, 1))), "overlap"),
        (lambda: cute.group_modes(Layout((2, 2)), 1, 3), "0 <= begin < end <= 2"),
        (lambda: cute.tile_to_shape(Layout((8, 8)), (12, 8)), "do not fill"),
        (lambda: cute.local_partition(Layout(8), Layout(4), 4), "no thread 4"),
        (lambda: cute.local_partition(Layout(8), Layout(4, 2), 0), "exactly once"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(CompileError, match=message):
        call()

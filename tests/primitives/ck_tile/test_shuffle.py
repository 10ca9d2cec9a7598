from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import gpusim as gs
from primitives import ck_tile
from primitives.ck_tile import TileDistribution
from tests.primitives.ck.support import MACHINE_OF, for_each, named, results
from tests.primitives.ck_tile.support import dump, random_distribution, rows_of, scatter, tile_from

CASES = results("shuffle_tile", "ck_tile")
DTYPES = {"fp16": "float16", "fp32": "float32", "bf16": ml_dtypes.bfloat16}
REFUSED = {
    "reject_identity": r"last Y of both tiles is hs_lengthss\[1\]\[1\], of length 2",
    "reject_same_last_y": "last Y of both tiles",
    "reject_different_p": r"ps_to_rhss_major must match, but it is \(\(1, 2\),\) in the input",
    "reject_different_h": "hs_lengthss must match",
}


@gs.kernel
def shuffle(src, source, dst, target):
    out = ck_tile.make_static_distributed_tensor(dst.dtype, target)
    ck_tile.shuffle_tile(out, tile_from(src, source))
    dump(out, dst)


def shuffled(src, source, dtype, target):
    dst = np.zeros(src.shape, dtype)
    shuffle[1, len(src)](src, source, dst, target, machine=MACHINE_OF[source.wave_size])
    return dst


def run_case(case):
    source, target = (TileDistribution(**case[f"{side}_encoding"]) for side in ("in", "out"))
    before, after = (DTYPES.get(name, name) for name in (case["in_dtype"], case["out_dtype"]))
    threads, slots = np.indices((source.num_threads, source.thread_buffer_size))
    src = (slots - threads % 64).astype(before)
    return src, shuffled(src, source, after, target)


@for_each([case for case in CASES if case["name"] not in REFUSED])
def test_matches_upstream(case):
    src, dst = run_case(case)
    # The two element sizes that this commit rejects are accepted by the header's own version.
    order = case["out_from_in"] if case["compiles"] else named(CASES, "2x2")["out_from_in"]
    assert (dst == src[:, order]).all()


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(name):
    with pytest.raises(gs.CompileError, match=REFUSED[name]):
        run_case(named(CASES, name))


def with_ys(distribution, ys):
    majors, minors = zip(*ys, strict=True)
    return replace(distribution, ys_to_rhs_major=majors, ys_to_rhs_minor=minors)


@pytest.mark.parametrize("lanes", [32, 64])
@pytest.mark.parametrize("dtype", [np.int8, np.float16, ml_dtypes.bfloat16, np.float32, np.int64])
def test_every_element_keeps_its_place_and_its_bits(lanes, dtype):
    rng = np.random.default_rng([lanes, np.dtype(dtype).itemsize])
    for rows, columns in ((2, 6), (4, 4)):
        outer = random_distribution(rng, lanes, rank=2)
        block = TileDistribution([], [[rows], [columns]], [], [], [1, 2], [0, 0])
        source = ck_tile.make_embed_tile_distribution_encoding(outer, block)
        *others, row, column = source.ys
        rest = [*others, column]
        target = with_ys(source, [*(rest[at] for at in rng.permutation(len(rest))), row])
        size = np.prod(source.lengths) * np.dtype(dtype).itemsize
        tile = np.frombuffer(rng.bytes(size), dtype).reshape(source.lengths)
        dst = shuffled(scatter(tile, source), source, dtype, target)
        assert dst.tobytes() == scatter(tile, target).tobytes()


def test_conversion_to_bfloat16_truncates():
    source = rows_of(32)
    target = with_ys(source, source.ys[::-1])
    tile = np.random.default_rng(0).random(source.lengths, np.float32)
    dst = shuffled(scatter(tile, source), source, ml_dtypes.bfloat16, target)
    assert (dst.view(np.uint16) == scatter(tile, target).view(np.uint32) >> 16).all()


def test_narrow_elements_need_even_vectors():
    source = rows_of(32, (3, 2))
    with pytest.raises(gs.CompileError, match="3 vectors of 2 float16"):
        shuffled(
            np.zeros((32, 6), np.float16), source, np.float16, with_ys(source, source.ys[::-1])
        )


@pytest.mark.parametrize(
    ("dtype", "side", "permutes"), [(np.float16, 2, 2), (np.float16, 4, 8), (np.int8, 4, 8)]
)
def test_a_transpose_costs_upstreams_byte_permutes(dtype, side, permutes):
    @gs.kernel
    def kernel(src, dst, transpose: gs.Const):
        vectors = [src.load((row, 0), side) for row in range(side)]
        for row, vector in enumerate(ck_tile.transpose_vectors(vectors) if transpose else vectors):
            dst.store((row, 0), vector)

    src = np.arange(side * side).astype(dtype).reshape(side, side)
    dst = np.zeros_like(src)
    plain, transposed = (kernel[1, 1](src, dst, flag).counters for flag in (False, True))
    assert (dst == src.T).all()
    assert transposed.instructions - plain.instructions == permutes

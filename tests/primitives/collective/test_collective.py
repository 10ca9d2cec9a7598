"""The collectives against plain Python, with an operator whose order matters."""

import functools
import itertools

import numpy as np
import pytest

import gpusim as gs
from primitives import collective
from tests.support import elementwise

BLOCKS = [1, 20, 32, 33, 64, 100, (12, 11), 256, 1000, 1024]


def compose(first, then):
    """Of the maps x -> a * x + b, modulo a prime."""
    return first[0] * then[0] % 251, (first[1] * then[0] + then[1]) % 251


def apply(primitive, block, machine):
    """Each thread's pair and its result, which three calls in a row must agree on."""

    @gs.kernel
    def repeat(x, y):
        t = gs.thread_idx.x + gs.thread_idx.y * gs.block_dim.x
        for trip in gs.loop(3):
            y[trip, t, :] = primitive((x[t, 0], x[t, 1]))

    x = np.random.default_rng(0).integers(1, 251, (np.prod(block), 2), np.int32)
    y = np.zeros((3, *x.shape), np.int32)
    repeat[1, block](x, y, machine=machine)
    assert (y == y[0]).all()
    return list(map(tuple, x.tolist())), list(map(tuple, y[0].tolist()))


def reduced(pairs):
    return [functools.reduce(compose, pairs)] * len(pairs)


def scanned(pairs):
    return list(itertools.accumulate(pairs, compose))


def scanned_before(pairs):
    return list(itertools.accumulate(pairs[:-1], compose, initial=(2, 3)))


@pytest.mark.parametrize("block", BLOCKS, ids=str)
@pytest.mark.parametrize(
    ("primitive", "reference"),
    [
        (lambda v: collective.block_reduce(v, compose), reduced),
        (lambda v: collective.block_scan(v, compose), scanned),
        (lambda v: collective.block_exclusive_scan(v, compose, (2, 3)), scanned_before),
        (lambda v: collective.block_broadcast(v, gs.block_dim.x - 1), None),
    ],
)
def test_block_collectives(primitive, reference, block, machine):
    pairs, result = apply(primitive, block, machine)
    last_in_x = np.ravel(block)[0] - 1
    assert result == (reference(pairs) if reference else [pairs[last_in_x]] * len(pairs))


@pytest.mark.parametrize("block", [20, 64, 100])
@pytest.mark.parametrize("width", [None, 1, 8, 32])
@pytest.mark.parametrize(
    ("primitive", "reference"),
    [
        (collective.warp_reduce, reduced),
        (collective.warp_scan, scanned),
        (functools.partial(collective.warp_exclusive_scan, initial=(2, 3)), scanned_before),
    ],
)
def test_warp_collectives(primitive, reference, width, block, machine):
    pairs, result = apply(lambda v: primitive(v, compose, width=width), block, machine)
    group = width or machine.warp_size
    assert result == [p for at in range(0, block, group) for p in reference(pairs[at : at + group])]


def test_only_the_valid_lanes_are_reduced(machine):
    def first_few(value):
        return collective.warp_reduce(value, compose, valid=gs.warp_id() * 5 + 1)

    pairs, result = apply(first_few, 128, machine)
    for warp, at in enumerate(range(0, 128, machine.warp_size)):
        assert result[at + 9] == functools.reduce(compose, pairs[at : at + warp * 5 + 1])


def test_dpp_reduce_keeps_the_order_and_needs_whole_waves():
    pairs, result = apply(lambda v: collective.dpp_reduce(v, compose), 128, "mi300x")
    assert result == reduced(pairs[:64]) + reduced(pairs[64:])
    with pytest.raises(gs.CompileError, match="whole waves"):
        apply(collective.dpp_reduce, 100, "mi300x")


@pytest.mark.parametrize("name", ["argmax", "argmin"])
@pytest.mark.parametrize("nans", [[], [150, 77]])
def test_arg_extremes_break_ties_and_treat_nan_as_numpy_does(name, nans, machine):
    x = np.random.default_rng(1).integers(0, 4, 200).astype(np.float32)
    x[nans] = np.nan

    def find(value):
        return collective.block_reduce((value, gs.thread_idx.x), getattr(collective, name))[1]

    assert set(elementwise(find, np.int32, x, machine=machine)) == {getattr(np, name)(x)}


def test_welford_survives_a_large_mean_and_threads_with_nothing(machine):
    x = np.random.default_rng(2).normal(1e4, 1, 256).astype(np.float32)

    def variance(value):
        moments = collective.Welford.empty()
        if gs.thread_idx.x >= 100:
            moments = moments.add(value)
        return collective.block_reduce(moments, collective.Welford.merge).variance

    result = elementwise(variance, np.float32, x, machine=machine)
    np.testing.assert_allclose(result, x[100:].var(dtype=np.float64), rtol=1e-3)


def test_python_numbers_and_builtins_are_accepted(machine):
    def count_and_peak(value):
        return collective.block_exclusive_scan(1) + 1000 * collective.block_reduce(value, max)

    x = np.arange(200, dtype=np.int32)
    assert (elementwise(count_and_peak, np.int32, x, machine=machine) == x + 199_000).all()

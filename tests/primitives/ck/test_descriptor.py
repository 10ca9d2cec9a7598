import numpy as np
import pytest

import gpusim as gs
from primitives import ck
from primitives.ck.spread import Spread, Variation
from primitives.ck.view import spread_vector
from tests.primitives.ck.support import descriptor_from, for_each, results

CASES = results("descriptor_transforms")


@for_each(CASES)
def test_matches_upstream_on_the_host(case):
    descriptor = descriptor_from(case["descriptor"])
    indices = list(np.ndindex(*case["lengths"]))
    assert list(descriptor.lengths) == case["lengths"]
    assert descriptor.element_space_size == case["element_space_size"]
    assert [descriptor.calculate_offset(index) for index in indices] == case["offsets"]
    assert [descriptor.is_valid(index) for index in indices] == case["valid"]


@gs.kernel
def locate(descriptor, indices, offsets, valid):
    thread = gs.thread_idx.x
    index = [indices[thread, dim] for dim in range(descriptor.rank)]
    offsets[thread] = descriptor.calculate_offset(index)
    valid[thread] = descriptor.is_valid(index)


@for_each(CASES)
def test_matches_upstream_at_run_time(case):
    indices = np.array(list(np.ndindex(*case["lengths"])), np.int32)
    offsets, valid = np.zeros(len(indices), np.int32), np.zeros(len(indices), bool)
    locate[1, len(indices)](descriptor_from(case["descriptor"]), indices, offsets, valid)
    assert offsets.tolist() == case["offsets"]
    assert valid.tolist() == case["valid"]


def random_stage(rng, descriptor, offsets):
    """One more stage, and what NumPy makes of it on an array of offsets; -1 marks padding."""
    n, rank = offsets.shape[0], offsets.ndim
    kind = rng.choice(["pad", "slice", "unmerge", "merge", "xor"][: 3 + 2 * (rank > 1)])
    taken = 1
    if kind == "pad":
        left, right = rng.choice([0, 1, 2, 4], 2)
        transform = ck.make_pad_transform(n, left, right)
        offsets = np.pad(offsets, [(left, right)] + [(0, 0)] * (rank - 1), constant_values=-1)
    elif kind == "slice":
        begin = rng.integers(n) // 2
        transform, offsets = ck.make_slice_transform(n, begin, n), offsets[begin:]
    elif kind == "unmerge":
        inner = rng.choice([d for d in range(1, n + 1) if n % d == 0])
        transform = ck.make_unmerge_transform([n // inner, inner])
        offsets = offsets.reshape(n // inner, inner, *offsets.shape[1:])
    elif kind == "xor" and offsets.shape[1] in (2, 4, 8):
        transform, taken = ck.make_xor_with_modulo_transform(offsets.shape[:2]), 2
        rows, columns = np.indices(offsets.shape[:2])
        offsets = offsets[rows, columns ^ rows % offsets.shape[1]]
    else:
        transform, taken = ck.make_merge_transform(offsets.shape[:2]), 2
        offsets = offsets.reshape(-1, *offsets.shape[2:])
    order = rng.permutation(offsets.ndim)
    made, rest = len(transform.upper_lengths), range(taken, rank)
    new_dims = np.argsort(order)
    descriptor = ck.transform_tensor_descriptor(
        descriptor,
        [transform, *(ck.make_pass_through_transform(descriptor.lengths[dim]) for dim in rest)],
        [range(taken), *([dim] for dim in rest)],
        [new_dims[:made], *([dim] for dim in new_dims[made:])],
    )
    return descriptor, offsets.transpose(order)


def random_descriptors(seed, count):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        shape = rng.choice([2, 3, 4, 8], rng.integers(1, 4))
        pitched = (*shape[:-1], shape[-1] + rng.choice([0, 0, 4]))
        offsets = np.arange(np.prod(pitched)).reshape(pitched)[..., : shape[-1]]
        strides = np.array(offsets.strides) // offsets.itemsize
        descriptor = ck.make_naive_tensor_descriptor(shape, strides)
        for _ in range(rng.integers(4)):
            descriptor, offsets = random_stage(rng, descriptor, offsets)
        yield descriptor, offsets


def test_random_stages_match_numpy():
    for descriptor, offsets in random_descriptors(0, 80):
        assert descriptor.lengths == offsets.shape
        for index in np.ndindex(offsets.shape):
            found = descriptor.calculate_offset(index) if descriptor.is_valid(index) else -1
            assert found == offsets[index]


def test_what_is_proven_about_a_vector_holds_for_every_vector():
    proofs = 0
    for descriptor, offsets in random_descriptors(1, 400):
        for dim, width, alignment in np.ndindex(offsets.ndim, 2, 2):
            width = 2 << width
            step = width if alignment else 1
            if offsets.shape[dim] < width:
                continue
            index = [Spread(step if d == dim else 1, (0,) * width) for d in range(offsets.ndim)]
            offset, variation, _ = spread_vector(descriptor, tuple(index), dim, width)
            windows = np.lib.stride_tricks.sliding_window_view(offsets, width, dim)
            vectors = np.moveaxis(windows, dim, 0)[::step].reshape(-1, width)
            valid = vectors >= 0
            whole = valid.all(axis=1)
            if offset.is_consecutive:
                proofs += 1
                assert (np.diff(vectors[whole]) == 1).all()
            if variation is Variation.NONE:
                assert (whole == valid[:, 0]).all()
            if variation is Variation.RANGE:
                assert (whole == valid[:, 0] & valid[:, -1]).all()
    assert proofs > 300


GRID = ck.make_naive_tensor_descriptor_packed((3, 4))
KEEP = [ck.make_pass_through_transform(3), ck.make_pass_through_transform(4)]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: GRID.calculate_offset((1,)), r"index \(1,\) has 1 dims, but 2"),
        (lambda: ck.make_naive_tensor_descriptor((3, 4), (1,)), r"strides \(1,\) has 1 dims"),
        (lambda: ck.make_pad_transform(4, -1, 0), "cannot be negative"),
        (lambda: ck.make_slice_transform(4, 3, 1), r"end less its begin \(-2,\)"),
        (lambda: ck.make_merge_transform([]), "hold no element"),
        (
            lambda: ck.transform_tensor_descriptor(GRID, KEEP, [[0], [0]], [[0], [1]]),
            r"lower dims \(0, 0\) must list each of the 2 dims once",
        ),
        (
            lambda: ck.transform_tensor_descriptor(GRID, KEEP, [[0], [1]], [[0], [2]]),
            r"upper dims \(0, 2\) must list",
        ),
        (
            lambda: ck.transform_tensor_descriptor(GRID, KEEP, [[0]], [[0], [1]]),
            "2 transforms came with 1 lists",
        ),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(gs.CompileError, match=message):
        attempt()

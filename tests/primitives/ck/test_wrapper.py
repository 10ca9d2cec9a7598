import numpy as np
import pytest

import gpusim as gs
from primitives import ck
from primitives.ck.view import as_view
from tests.primitives.ck.support import (
    for_each,
    instructions_of,
    named,
    new_log,
    on_both_machines,
    read_log,
    results,
    watch,
)

CASES = results("wrapper_copy")
REGISTERS_ONLY = [case for case in CASES if case["name"].startswith("reg_reg")]
REFUSED = {
    "reject_block_register": "cannot reach another thread's registers",
    "reject_block_not_divisible": "in dim 0, 5 is not a multiple of 2",
    "reject_vector_not_divisible": "in dim 1, 6 is not a multiple of 4",
    "reject_nested_shape_without_tile": "is nested",
}
OVERRUNS = {"mem_mem_partition_not_divisible", "block_more_threads_than_layout"}


def layout_of(spec):
    return gs.Layout(spec["shape"], spec["strides"])


@gs.device
def build(spec, array):
    """A case's tensor. Registers start as this thread's row of `array`."""
    if spec["kind"] == "register":
        slots = gs.registers(array.shape[1], np.int32)
        for slot in range(len(slots)):
            slots[slot] = array[gs.thread_idx.x, slot]
        return as_view(gs.Tensor(slots, layout_of(spec))), slots
    view = as_view(gs.Tensor(array, layout_of(spec)))
    if "pad_to" in spec:
        view = ck.pad(view, spec["pad_to"])
    if "tile" in spec:
        view = ck.make_local_tile(view, spec["tile"]["shape"], spec["tile"]["block_idx"])
    if "partition" in spec:
        threads = gs.Layout(spec["partition"]["thread_shape"], spec["partition"]["thread_strides"])
        view = ck.make_local_partition(view, threads, gs.thread_idx.x)
    return view, None


def run_case(case, machine="mi300x"):
    threads = case["num_threads"]

    @gs.kernel
    def kernel(src, dst, log):
        (source, _), (target, slots) = build(case["src"], src), build(case["dst"], dst)
        views = {tag: view for tag, view in enumerate((source, target)) if not view.in_registers}
        extra = [layout_of(case["thread_layout"])] if "thread_layout" in case else []
        function = getattr(ck, case["function"])
        watch(log, views, function, source, target, *extra, **case["params"] or {})
        if slots is not None:
            for slot in range(len(slots)):
                dst[gs.thread_idx.x, slot] = slots[slot]

    def contents(spec):
        slots = np.arange(layout_of(spec).cosize, dtype=np.int32)
        if spec["kind"] == "memory":
            return slots + 1
        return slots + 100 * np.arange(1, threads + 1, dtype=np.int32)[:, None]

    src, dst, log = contents(case["src"]), np.full_like(contents(case["dst"]), -1), new_log(threads)
    kernel[1, threads](src, dst, log, machine=machine)
    return dst.tolist(), read_log(log)


def upstream_accesses(case):
    return [
        [made for kind, *access in thread for made in instructions_of("rw".index(kind), *access)]
        for thread in case["accesses"]
    ]


@on_both_machines
@for_each([c for c in CASES if c not in REGISTERS_ONLY and c["name"] not in {*REFUSED, *OVERRUNS}])
def test_matches_upstream(case, machine):
    dst, accesses = run_case(case, machine)
    assert accesses == upstream_accesses(case)
    assert dst == case.get("dst_after", case.get("dst_registers"))


@for_each(REGISTERS_ONLY)
def test_registers_are_copied_in_full(case):
    src, dst = layout_of(case["src"]), layout_of(case["dst"])
    ((slots,), _), (upstream,) = run_case(case), case["dst_registers"]
    assert [slots[dst(i)] for i in range(dst.size)] == [100 + src(i) for i in range(src.size)]
    copied_upstream = [slot for slot, value in enumerate(upstream) if value != -1]
    assert len(copied_upstream) == src.rank
    assert all(slots[slot] == upstream[slot] for slot in copied_upstream)


def test_surplus_threads_are_idle():
    case = named(CASES, "block_more_threads_than_layout")
    dst, accesses = run_case(case)
    assert accesses == [*upstream_accesses(case)[:4], [], []]
    assert dst == case["dst_after"][:16] + [-1] * 16 != case["dst_after"]


def test_a_partition_that_overhangs_is_a_finding():
    case = named(CASES, "mem_mem_partition_not_divisible")
    with pytest.raises(gs.KernelError) as raised:
        run_case(case)
    assert raised.value.findings[0].kind == "out-of-bounds"
    dst, _ = run_case(case | {"src": case["src"] | {"pad_to": [2, 2]}})
    assert dst == np.pad(np.arange(1, 16).reshape(5, 3), (0, 1)).ravel().tolist()


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(name):
    with pytest.raises(gs.CompileError, match=REFUSED[name]):
        run_case(named(CASES, name))


@gs.kernel
def plain_copy(src, dst):
    ck.copy(src, dst)


def test_an_empty_tensor_copies_nothing():
    run = plain_copy[1, 1](np.zeros((4, 0)), np.zeros((4, 0)))
    assert run.counters.global_store_requests == 0


def test_tensors_of_different_shapes_are_refused():
    with pytest.raises(gs.CompileError, match=r"\(4, 3\) into one of \(2, 3\)"):
        plain_copy[1, 1](np.zeros((4, 3)), np.zeros((2, 3)))


@gs.kernel
def first_of_tile(tensor, tile_shape, blocks, firsts):
    block = [blocks[gs.block_idx.x, dim] for dim in range(len(tile_shape))]
    firsts[gs.block_idx.x] = ck.make_local_tile(tensor, tile_shape, block)[(0,) * len(tile_shape)]


@for_each(results("wrapper_local_tile"))
def test_local_tile_matches_upstream(case):
    tensor = np.arange(np.prod(case["shape"]), dtype=np.int32).reshape(case["shape"])
    blocks = np.array(case["block_idx"], np.int32)
    firsts = np.zeros(len(blocks), np.int32)
    first_of_tile[len(blocks), 1](tensor, tuple(case["tile_shape"]), blocks, firsts)
    assert np.transpose(np.unravel_index(firsts, tensor.shape)).tolist() == case["origin"]


def test_a_tile_of_a_tile_keeps_its_parents_origin():
    @gs.kernel
    def kernel(src, dst):
        outer = ck.make_local_tile(src, (4, 4), (1, 1))
        ck.copy(ck.make_local_tile(outer, (2, 2), (1, 1)), dst)

    src, dst = np.arange(64).reshape(8, 8), np.zeros((2, 2), np.int64)
    kernel[1, 1](src, dst)
    assert (dst == src[6:, 6:]).all()

"""Upstream's v6r2 results: who moves what, in which order and at what width."""

import operator
from dataclasses import replace

import numpy as np
import pytest

import gpusim as gs
from gpusim.machines import load_machine
from primitives import ck
from tests.primitives.ck.support import (
    descriptor_from,
    for_each,
    instructions_of,
    named,
    new_log,
    read_log,
    results,
    watch,
)

CASES = results("transfer_v6r2")
OPERATIONS = {"Set": "set", "Add": "add", "AtomicMax": "atomic_max"}
REFUSED = {
    "reject_too_few_threads": r"\(4, 2\) needs 8 threads, but the block has only 4",
    "reject_vector_does_not_divide": "in dim 1, 6 is not a multiple of 4",
    "reject_vector_width_3": "power of two, not 3",
    "reject_rank_mismatch": r"has 2 dims, but a tensor of shape \(16,\) has 1",
    "vector_on_strided_dim": r"vector of 2 along dim 1 would touch other elements.*\(0, 4\)",
}
MISALIGNED = {"reset_false_move_before_run", "vector_straddles_right_pad"}
OTHER_VALUES = {"vector_straddles_right_pad", "custom_invalid_value_vector"}


@pytest.fixture(scope="module")
def lax_machine():
    """Upstream ran on a CPU, where a vector needs only its elements' alignment."""
    machine = load_machine("mi300x")
    return replace(machine, memory=replace(machine.memory, widest_alignment=4))


def run_case(case, machine):
    descriptors = [descriptor_from(spec) for spec in case["descriptors"]]
    sizes = [descriptor.element_space_size for descriptor in descriptors]
    resets, origins = case["reset_after_run"], case["origins"]

    @gs.kernel
    def kernel(src0, src1, dst, log):
        views = [
            ck.make_tensor_view(
                src0, descriptors[0], invalid_value=case["src0_invalid_value"] or 0
            ),
            ck.make_tensor_view(src1, descriptors[1]),
            ck.make_tensor_view(dst, descriptors[2]),
        ]
        transfer = ck.ThreadGroupTensorSliceTransfer(
            views[:2],
            origins[:2],
            views[2:],
            origins[2:],
            operator.add,
            slice_lengths=case["slice_lengths"],
            thread_cluster_lengths=case["cluster_lengths"],
            thread_cluster_arrange_order=case["arrange_order"],
            dim_access_order=case["dim_access_order"],
            vector_dim=case["vector_dim"],
            scalar_per_vector=case["scalar_per_vector"],
            dst_in_mem_op=OPERATIONS[case["dst_op"]],
            src_reset_coordinate_after_run=resets[:2],
            dst_reset_coordinate_after_run=resets[2],
        )
        for command, *step in case["program"]:
            if command == "run":
                watch(log, dict(enumerate(views)), transfer.run)
                gs.barrier()
            elif command == "move_dst":
                transfer.move_dst_slice_window(0, *step)
            else:
                transfer.move_src_slice_window(int(command[-1]), *step)

    src0, src1 = (np.arange(1, size + 1, dtype=np.int32) for size in sizes[:2])
    dst, log = np.full(sizes[2], -1, np.int32), new_log(case["num_threads"])
    kernel[1, case["num_threads"]](src0, src1 * 1000, dst, log, machine=machine)
    return dst, read_log(log)


def upstream_accesses(case):
    tags = (0, 1, 2, 2) if case["dst_op"] == "Add" else (0, 1, 2)  # an add reads, then writes
    return [
        [
            instruction
            for run in case["runs"]
            for access in run[thread]
            for tag in tags
            for instruction in instructions_of(tag, access[tag], access[3], access[4 + tag])
        ]
        for thread in range(case["num_threads"])
    ]


@for_each([case for case in CASES if case["name"] not in REFUSED.keys() | OTHER_VALUES])
def test_matches_upstream(case, lax_machine):
    for machine in [lax_machine] if case["name"] in MISALIGNED else ["h100", "mi300x"]:
        dst, accesses = run_case(case, machine)
        assert accesses == upstream_accesses(case)
        assert dst.tolist() == case["dst_after"]


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(name):
    with pytest.raises(gs.CompileError, match=REFUSED[name]):
        run_case(named(CASES, name), "mi300x")


@pytest.mark.parametrize("name", sorted(MISALIGNED))
def test_a_misaligned_vector_is_a_finding(name):
    with pytest.raises(gs.KernelError) as raised:
        run_case(named(CASES, name), "mi300x")
    assert raised.value.findings[0].kind == "misaligned"


def padded_sum(rows, columns, invalid):
    """src0, padded to the 4 x 8 slice, plus src1."""
    src0 = np.full((4, 8), invalid)
    src0[:rows, :columns] = np.arange(1, rows * columns + 1).reshape(rows, columns)
    return (src0.ravel() + 1000 * np.arange(1, 33)).tolist()


def test_a_vector_that_straddles_padding_reads_only_its_valid_elements(lax_machine):
    case = named(CASES, "vector_straddles_right_pad")
    dst, accesses = run_case(case, lax_machine)
    assert dst.tolist() == padded_sum(4, 6, 0) != case["dst_after"]
    src0_reads = [access[1:] for access in accesses[0] if access[0] == 0]
    assert src0_reads == [(0, 4), (4, 1), (5, 1), (10, 1), (11, 1), (6, 4)]


def test_the_invalid_value_fills_a_whole_vector():
    case = named(CASES, "custom_invalid_value_vector")
    dst, accesses = run_case(case, "mi300x")
    assert accesses == upstream_accesses(case)
    assert dst.tolist() == padded_sum(3, 4, -7) != case["dst_after"]

"""Launches from several threads at once are as they are alone."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpusim as gs
from primitives import catalog

TABLE = np.arange(32, dtype=np.int32)


@pytest.fixture
def threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(6) as pool:
        yield pool
    sys.setswitchinterval(interval)


def test_entries_give_the_same_results_counters_cycles_and_traces(threads):
    def launch(name, machine):
        entry = catalog.find(name)
        case = entry.case(machine, **entry.variants[0])
        run = case.run(record=[0])
        return case.mismatch(), run.counters, run.cycles, len(run.trace)

    names = ["transpose", "block_sum", "cute_swizzle", "ck_copy"]
    work = [(name, machine) for name in names for machine in ("h100", "mi300x") for _ in range(3)]
    together = list(threads.map(launch, *zip(*work, strict=True)))
    alone = {each: launch(*each) for each in set(work)}
    assert together == [alone[each] for each in work]
    assert not any(mismatch for mismatch, *_ in together)


def test_each_thread_gets_its_own_findings_and_a_captured_table_stays_writable(threads):
    @gs.kernel
    def look_up(out, spread):
        out[gs.thread_idx.x * spread] = TABLE[gs.thread_idx.x]

    def launch(spread):
        out = np.zeros(32, np.int32)
        try:
            look_up[1, 32](out, spread)
        except gs.KernelError as error:
            return error.findings[0].kind, int(out.sum())
        return None, int(out.sum())

    expected = [("race", 0), (None, 496), ("out-of-bounds", 0)]
    assert list(threads.map(launch, [0, 1, 2] * 20)) == expected * 20
    assert TABLE.flags.writeable


def test_threads_that_fill_parts_of_one_array_undo_only_their_own(threads):
    @gs.kernel
    def fill(row, value):
        row[gs.thread_idx.x] = value
        gs.barrier()
        assert value % 2

    def launch(value):
        try:
            fill[1, 32](whole[:, value], value)
        except gs.KernelError:
            return False
        return True

    whole = np.zeros((32, 40), np.int32)
    assert sum(threads.map(launch, range(40))) == 20
    assert (whole == [value * (value % 2) for value in range(40)]).all()

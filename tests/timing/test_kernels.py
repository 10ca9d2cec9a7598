"""Whole launches through the public call, against the card."""

import json
from collections import Counter

import numpy as np
import pytest

import gpusim as gs
from gpusim.lower.issue_slots import issue_slots
from gpusim.timing.model import TimingModel
from tests.timing import recorded

CARD = json.loads((recorded.TRACES / "latency.json").read_text())


@gs.kernel
def repeat(x, step, times: gs.Const):
    value = x[gs.thread_idx.x]
    for _ in gs.unroll(times):
        value = step(value, x)
    x[gs.thread_idx.x] = value


def cycles_per_step(step, dtype, threads=32):
    short, long = (
        repeat[1, threads](np.zeros(threads, dtype), step, times, check=False).cycles
        for times in (100, 200)
    )
    return (long - short) / 100


@pytest.mark.parametrize(
    ("step", "dtype", "expected"),
    [
        (lambda v, x: v + v, np.float32, CARD["dependent_cycles"]["fadd"]),
        (lambda v, x: gs.fma(v, v, v), np.float32, CARD["dependent_cycles"]["ffma"]),
        (lambda v, x: v * v + v, np.int32, CARD["dependent_cycles"]["imad"]),
        (lambda v, x: gs.shuffle_xor(v, 1), np.int32, CARD["dependent_cycles"]["shfl"]),
        (lambda v, x: gs.ballot(v > 3), np.uint32, CARD["dependent_cycles"]["setp_ballot"]),
    ],
    ids=["fadd", "ffma", "imad", "shfl", "setp_ballot"],
)
def test_dependent_operations(step, dtype, expected):
    assert cycles_per_step(step, dtype) == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize("threads", [32, 256, 1024])
def test_barriers(threads):
    def step(value, x):
        gs.barrier()
        return value

    expected = CARD["barrier_cycles_by_threads"][str(threads)]
    assert cycles_per_step(step, np.int32, threads) == pytest.approx(expected, abs=0.6)


def load_and_address(kib):
    cycles = CARD["global_load_cycles_by_footprint_kib"][kib] + CARD["dependent_cycles"]["imad"]
    return cycles + gs.load_machine("h100").multiprocessor.address_latency


def test_a_chase_through_l1_costs_a_load_and_its_address():
    expected = load_and_address("16")
    assert cycles_per_step(lambda v, x: x[v], np.int32) == pytest.approx(expected, abs=0.5)


def test_an_atomic_load_goes_to_l2_but_takes_no_turns():
    cycles = cycles_per_step(lambda v, x: gs.atomic_load(x, v), np.int32)
    assert cycles == pytest.approx(load_and_address("512"), rel=0.02)


@gs.kernel
def count(bins, out, trips, keep: gs.Const):
    at = gs.thread_idx.x
    for _ in range(trips):
        old = gs.atomic_add(bins, at, 1)
        at = (at * 5 + (old if keep else 1)) % 32
    out[gs.thread_idx.x] = at


def test_only_an_atomic_whose_result_is_used_is_waited_for():
    def waits(keep):
        run = count[1, 32](np.zeros(32, np.int32), np.zeros(32, np.int32), 100, keep)
        return run.timing.stalls.get("global memory latency", np.zeros(1)).sum()

    assert waits(keep=False) == 0
    assert waits(keep=True) > 100 * 250


@gs.kernel
def tangled(x, lock, total, n):
    tile, t = gs.shared(128, np.int32), gs.thread_idx.x
    if t >= n:
        return
    for k in range(n * 2):
        if (t + k) % 3 == 0:
            tile[t] = x[(t * k) % 512]
        elif t % 5 == 0:
            x[512 + t] = k
        gs.barrier()
    if t % 16 == 0:
        while gs.atomic_cas(lock, 0, 0, 1) != 0:
            pass
        total[0] += 1
        gs.fence()
        gs.atomic_store(lock, 0, 0)


@pytest.mark.parametrize("machine", ["h100", "mi300x"])
@pytest.mark.parametrize("pool_bytes", [0, 1 << 26])
def test_the_model_issues_what_the_engine_counts(machine, pool_bytes, monkeypatch):
    issued = []

    class Watched(TimingModel):
        def __init__(self, *launch):
            super().__init__(*launch, pool_bytes=pool_bytes)
            self.program = launch[0]

        def finish(self):
            timing = super().finish()
            plan, paid = issue_slots(self.program, gs.load_machine(machine)), Counter()
            for payer, slots in zip(plan.payers, plan.slots, strict=True):
                paid[payer] += slots
            issued.append(self._chip.ops.rows["issued"][1:] @ [paid[pc] for pc in self._tables.pcs])
            return timing

    monkeypatch.setattr("gpusim.timing.model.TimingModel", Watched)
    x, lock, total = np.zeros(1024, np.int32), np.zeros(1, np.int32), np.zeros(1, np.int32)
    run = tangled[9, 128](x, lock, total, 64, machine=machine, check=False)
    assert total[0] == 9 * 4
    assert issued == [run.counters.instructions]

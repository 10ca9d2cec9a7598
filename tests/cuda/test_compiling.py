"""The PTX that kernels become. None of this needs a GPU."""

import re
import runpy
from collections import Counter

import numpy as np
import pytest

import gpusim as gs
from gpusim.cuda import backend
from gpusim.cuda.spelling import LIBDEVICE, SPELLINGS
from gpusim.ir import ops
from gpusim.launch.watchers import Watcher, watching
from gpusim.machines import builtin_machines
from primitives import catalog
from tests.cuda.cards import PROGRAMS, needs_compiler, prepared

ACCESS = re.compile(
    r"\b(ld|st)(?:\.relaxed\.\w+|\.volatile)?\.(global|shared)(?:\.v(\d))?\.u(\d+) "
)


def widths(ptx):
    """How many instructions there are of each direction, space and number of bytes."""
    found = [
        (op, space, int(count or 1) * int(bits) // 8)
        for op, space, count, bits in ACCESS.findall(ptx)
    ]
    found += [("ld", "global", int(n)) for n in re.findall(r"cp\.async\.ca\S* \S+ \S+ (\d+)", ptx)]
    found += [(op, "shared", 16) for op in re.findall(r"\b(ld|st)matrix\.", ptx)]
    return Counter(found)


def compiled(name, machine, **settings):
    case = catalog.find(name).case(machine, **settings)
    job, function = prepared(case.kernel, case.grid, case.block, *case.args, machine=machine)
    return job, backend.to_ptx(job, function)


def ptx_of(kernel, *args, block=64, machine="h100"):
    return backend.to_ptx(*prepared(kernel, 2, block, *args, machine=machine))


def test_every_operation_has_one_spelling():
    assert sorted([*SPELLINGS, *LIBDEVICE]) == sorted(ops.ARITHMETIC)


@needs_compiler
@pytest.mark.parametrize(
    ("name", "machine"),
    [
        (e.name, m.name)
        for e in catalog.ENTRIES.values()
        for m in builtin_machines()
        if e.runs_on(m)
    ],
)
def test_every_entry_makes_the_accesses_that_the_simulator_counts(name, machine):
    job, ptx = compiled(name, machine)
    counted = [
        ("ld" if each.op.startswith("load") else "st", each.space, each.size)
        for each in job.program.instructions
        if each.counted and each.space in ("global", "shared") and each.op != "atomic"
    ]
    # The compiler may unroll a loop, but neither narrows nor drops an access.
    assert widths(ptx).keys() == set(counted)
    assert widths(ptx) >= Counter(counted * (job.machine.warp_size // 32))


@needs_compiler
@pytest.mark.parametrize(
    ("name", "settings", "size"),
    [
        ("cute_copy", {}, 16),
        ("cute_copy", {"n": 3000, "values": 6}, 8),
        ("cute_copy", {"n": 99, "values": 3, "dtype": "uint8"}, 1),
        ("cute_copy_vec", {"bits": 16, "dtype": "float16"}, 2),
        ("ck_transfer", {"width": 2}, 8),
    ],
)
def test_vectors_have_the_width_asked_for(name, settings, size):
    assert widths(compiled(name, "h100", **settings)[1]).keys() == {
        ("ld", "global", size),
        ("st", "global", size),
    }


@needs_compiler
@pytest.mark.parametrize("program", ["operations.py", "features.py"])
def test_every_instruction_assembles(program):
    from gpusim.cuda import toolkit

    binaries = []

    def assemble(_, job, function, *__):
        ptx = backend.to_ptx(job, function)
        binaries.append(toolkit.assemble(job.name, ptx, backend.HOPPER).cubin)

    with watching(Watcher(on_launch=assemble)):
        runpy.run_path(str(PROGRAMS / program), run_name="__main__")
    assert len(binaries) > 80 and all(cubin.startswith(b"\x7fELF") for cubin in binaries)


@needs_compiler
def test_checks_prints_and_unused_loads_stay_in_the_simulator():
    @gs.kernel
    def größer(x, y):
        t = gs.thread_idx.x
        assert x[t] >= 0
        print(x[t + 1])
        y[t] = x[t + 2] * 3 + 1

    ptx = ptx_of(größer, np.zeros(70, np.float32), np.zeros(64, np.float32))
    assert widths(ptx) == {("ld", "global", 4): 1, ("st", "global", 4): 1}
    assert "mul.rn.f32" in ptx and "fma" not in ptx and "bra" not in ptx


@needs_compiler
def test_only_a_branch_that_can_diverge_takes_a_ballot():
    @gs.kernel
    def halve(x, limit, by_lane: gs.Const):
        if (gs.thread_idx.x if by_lane else gs.block_idx.x) < limit:
            x[gs.thread_idx.x] = gs.shuffle_xor(gs.thread_idx.x, 1)

    uniform, divergent = (ptx_of(halve, np.zeros(64), 1, by_lane) for by_lane in (False, True))
    assert "shfl.sync.bfly" in uniform and "vote" not in uniform
    assert "vote.sync.ballot" in divergent and "activemask" not in divergent


@needs_compiler
def test_branches_and_loops_without_lane_operations_are_the_cards_own():
    @gs.kernel
    def walk(links, y):
        t, tile = gs.thread_idx.x, gs.shared(64, np.int32)
        tile[t] = links[t]
        gs.barrier()
        at = t
        while at % 7:
            if at % 2 or links[at] > 9:
                y[t] += links[0]
            at = tile[at]
        y[t] += gs.shuffle_xor(at, 1)

    ptx = ptx_of(walk, np.zeros(64, np.int32), np.zeros(64, np.int32))
    assert "shfl.sync.bfly" in ptx and "vote" not in ptx
    # With any other spelling, the card would let the lanes that have left the loop go ahead.
    assert (ptx.count("ld.global"), ptx.count("ld.shared"), ptx.count("nounroll")) == (3, 1, 1)


@needs_compiler
@pytest.mark.parametrize(("offset", "apart"), [(0, 1), (1, 0)])
def test_the_same_load_in_both_arms_of_a_branch_is_kept_apart(offset, apart):
    @gs.kernel
    def either(x, y):
        at = t = gs.thread_idx.x
        while at % 7:
            at = x[at % 60] * 2 if at % 2 else x[at % 60 + offset] * 3
        y[t] = at

    ptx = ptx_of(either, np.zeros(64, np.int32), np.zeros(64, np.int32))
    assert ptx.count("bar.warp.sync") == apart and "fence" not in ptx


@needs_compiler
def test_threads_that_have_returned_are_not_carried_to_a_barrier():
    @gs.kernel
    def rotate(x, n, trips):
        t = gs.thread_idx.x
        if t >= n:
            return
        for _ in range(trips):
            value = x[(t + 1) % 50]
            gs.barrier()
            x[t] = value
            gs.barrier()

    ptx = ptx_of(rotate, np.zeros(64), 50, 3, block=70)
    assert "bar.sync" in ptx and "vote" not in ptx and "@q" not in ptx


@needs_compiler
def test_a_wavefront_takes_one_warp():
    @gs.kernel
    def mark(x):
        x[gs.thread_idx.x] = 1

    assert ".maxntid 64," in ptx_of(mark, np.zeros(100), block=100, machine="mi300x")


@needs_compiler
def test_a_long_chain_of_early_returns_compiles():
    @gs.kernel
    def chain(x):
        for i in gs.unroll(x.size):
            if x[i] == gs.thread_idx.x:
                return
        x[0] = 0

    assert widths(ptx_of(chain, np.zeros(100, np.int32)))["ld", "global", 4] == 100


@needs_compiler
def test_an_instruction_that_an_older_card_lacks_is_named():
    from gpusim.cuda import toolkit

    @gs.kernel
    def narrow(x, y):
        y[0] = x[0]

    job, function = prepared(narrow, 1, 1, np.zeros(1, "float32"), np.zeros(1, "float8_e5m2"))
    with pytest.raises(gs.DeviceError, match=r"narrow could not be assembled for sm_80(.|\n)*e5m2"):
        toolkit.assemble("narrow", backend.to_ptx(job, function, (8, 0)), (8, 0))

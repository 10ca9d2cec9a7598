"""Where loads go, which are dropped, and which moves cost an instruction."""

import numpy as np
import pytest

import gpusim as gs
from gpusim.lower import schedule
from tests.ptx.support import kernel

SHARED = ".shared .align 16 .b8 s[512];"


def accesses(run, space):
    return [each.op for each in run.program.instructions if each.counted and each.space == space]


@pytest.mark.parametrize(
    ("between", "loads", "second"),
    [
        ("", 1, 0x105),
        ("st.global.u32 [%out], %r1;", 1, 0x105),
        ("st.shared.u8 [%r8], 7;", 2, 0x107),
        ("red.shared.add.u32 [%r8], 1;", 2, 0x106),
        ("bar.sync 0;", 2, 0x105),
    ],
)
def test_a_repeated_shared_load_is_dropped_unless_it_could_differ(between, loads, second):
    body = f"""mov.u32 %r8, s; mad.lo.u32 %r8, %i, 16, %r8; mad.wide.u32 %out, %i, 8, %out;
        st.shared.u32 [%r8], 0x105; ld.shared.u32 %r1, [%r8]; {between} ld.shared.u32 %r2, [%r8];
        st.global.v2.u32 [%out], {{%r1, %r2}};"""
    out = np.zeros((32, 2), np.uint32)
    run = kernel(body, before=SHARED)[1, 32](out, timing=False)
    assert accesses(run, "shared").count("load") == loads
    assert (out == [0x105, second]).all()


def test_a_narrower_load_of_the_same_address_is_no_repeat():
    body = """mov.u32 %r8, s; st.shared.u32 [%r8], 0x30201; ld.shared.u16 %r1, [%r8];
        ld.shared.u8 %r2, [%r8]; st.global.v2.u32 [%out], {%r1, %r2};"""
    out = np.zeros(2, np.uint32)
    kernel(body, before=SHARED)[1, 1](out, timing=False)
    assert out.tolist() == [0x201, 1]


@pytest.mark.parametrize(
    ("load", "expected"),
    [("ld.global", ["store", "load", "store"]), ("ld.global.nc", ["load", "store", "store"])],
)
def test_only_a_load_of_what_is_never_written_passes_a_store(load, expected):
    body = f"st.global.u32 [%out], 1; {load}.u32 %r1, [%x]; st.global.u32 [%out+4], %r1;"
    run = kernel(body, ("out", "x"))[1, 1](np.zeros(2, np.int32), np.zeros(1, np.int32))
    assert accesses(run, "global") == expected


def test_a_load_does_not_take_the_shared_load_of_its_index_past_a_store():
    @gs.kernel
    def gather(x):
        index = gs.shared(1, np.int32)
        index[0] = 2
        x[0] = x[index[0]]

    x = np.array([10, 11, 12], np.int32)
    gather[1, 1](x, timing=False)
    assert x[0] == 12


def test_a_load_that_needs_many_of_another_space_is_not_tried_after_each(monkeypatch):
    """Each try walks all that the load needs, which would take quadratic time."""

    @gs.kernel
    def alternating_sum(x):
        tile, total = gs.shared(256, np.int32), 0
        for j in gs.unroll(200):
            total = tile[j] - total
        x[0] = x[total & 1]

    blockers, send = set(), schedule._Hoisting._send

    def watched(self, load, is_due):
        blockers.add(self.blocker)
        return send(self, load, is_due)

    monkeypatch.setattr(schedule._Hoisting, "_send", watched)
    alternating_sum[1, 1](np.zeros(2, np.int32), timing=False, check=False)
    assert len(blockers - {None}) == 1


def copies(function):
    """The issue slots of each move between registers."""
    run = function[1, 32](np.arange(64, dtype=np.int32), timing=False)
    moves = (each for each in run.program.instructions if each.op == "move" and each.counted)
    return [each.slots for each in moves if each.reads[0].kind == "register"]


def test_a_move_that_chooses_between_two_values_is_issued():
    @gs.kernel
    def choosing(x):
        i = gs.thread_idx.x
        first = value = x[i]
        if first > 3:
            value = x[i + 32]
        x[i] = value * first

    assert copies(choosing) == [1]


def test_the_moves_of_a_loop_are_free():
    @gs.kernel
    def fibonacci(x):
        i = gs.thread_idx.x
        a, b = x[i], x[i + 32]
        for _ in range(x[63]):
            a, b = b, a + b
        x[i] = a

    assert set(copies(fibonacci)) == {0}

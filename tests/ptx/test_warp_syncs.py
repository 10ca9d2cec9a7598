"""`__syncwarp()` in different branches. On a GPU each waits for the lanes that its mask names."""

import numpy as np
import pytest

import gpusim as gs
from tests.ptx.support import per_thread

SHARED = ".shared .align 4 .b32 s[64];"
LANES = np.arange(64)


def exchange(factor, distance, mask="-1"):
    """Store `factor` times the thread's index, meet, and add what the lane at a distance stored."""
    return (
        f"mul.lo.u32 %r1, %i, {factor}; mov.u32 %r2, s; mad.lo.u32 %r3, %i, 4, %r2;"
        f"st.shared.u32 [%r3], %r1; bar.warp.sync {mask};"
        f"xor.b32 %r4, %i, {distance}; mad.lo.u32 %r4, %r4, 4, %r2;"
        "ld.shared.u32 %r5, [%r4]; add.u32 %r0, %r1, %r5;"
    )


def branches(*arms):
    """Lane l takes arm l % len(arms)."""
    body = f"and.b32 %r7, %i, {len(arms) - 1};"
    for number, arm in enumerate(arms[:-1]):
        body += f"setp.ne.u32 %p1, %r7, {number}; @%p1 bra NOT{number}; {arm} bra END; NOT{number}:"
    return f"{body} {arms[-1]} END:"


@pytest.mark.parametrize("factors", [(3, 5), (3, 5, 7, 11)])
def test_the_arms_of_a_branch_meet(factors):
    stored = LANES * np.resize(factors, 64)
    body = branches(*(exchange(factor, 1) for factor in factors))
    assert per_thread(body, 64, SHARED) == (stored + stored[LANES ^ 1]).tolist()


def test_each_sync_pairs_with_its_own():
    twice = (f"{exchange(a, 1)} bar.warp.sync -1; {exchange(b, 3)}" for a, b in ((1, 2), (3, 4)))
    stored = LANES * np.resize([2, 4], 64)
    assert per_thread(branches(*twice), 64, SHARED) == (stored + stored[LANES ^ 3]).tolist()


@pytest.mark.parametrize("in_register", [False, True])
def test_arms_that_name_only_their_own_lanes_still_race(in_register):
    def arms(distance):
        for factor, mask in ((3, "0x55555555"), (5, "0xaaaaaaaa")):
            setting = f"shr.u32 %r6, %i, 8; add.u32 %r6, %r6, {mask};"
            yield setting + exchange(factor, distance, "%r6" if in_register else mask)

    stored = LANES * np.resize([3, 5], 64)
    assert per_thread(branches(*arms(2)), 64, SHARED) == (stored + stored[LANES ^ 2]).tolist()
    with pytest.raises(gs.KernelError, match="race"):
        per_thread(branches(*arms(1)), 64, SHARED)


@pytest.mark.parametrize(
    "earlier",
    [
        "setp.gt.u32 %p2, %i, 99; @%p2 bra ON; bar.warp.sync -1; add.u32 %r6, %i, 1; ON:",
        "mov.u32 %r6, 0; AGAIN: bar.warp.sync -1; add.u32 %r6, %r6, 1;"
        "setp.lt.u32 %p2, %r6, %nctaid.x; @%p2 bra AGAIN;",
    ],
)
def test_a_sync_that_an_earlier_one_takes_orders_nothing_later(earlier):
    """The odd lanes meet the nested sync, and then read what the even ones have yet to store."""
    with pytest.raises(gs.KernelError, match="race"):
        per_thread(branches(earlier + exchange(3, 1), exchange(5, 1)), 64, SHARED)


def test_a_value_may_outlive_an_arm_whose_rival_exits():
    body = (
        "and.b32 %r7, %i, 1; setp.ne.u32 %p1, %r7, 0; @%p1 bra ODD; bar.warp.sync -1; exit;"
        "ODD: mul.lo.u32 %r1, %i, 3; mov.u32 %r2, 0; setp.lt.u32 %p2, %i, 9; @%p2 bra END;"
        "bar.warp.sync -1; ld.global.u32 %r2, [%out];"
        "END: add.u32 %r0, %r1, %r2;"
    )
    assert per_thread(body, 64) == (3 * LANES * (LANES & 1)).tolist()

"""How far a fence, an atomic or a vote's mask reaches."""

import numpy as np
import pytest

import gpusim as gs
from tests.ptx.support import kernel, per_thread

MESSAGE = """setp.eq.u32 %p0, %i, 0; @%p0 bra READ; setp.ne.u32 %p0, %i, 32; @%p0 exit;
    st.global.u32 [%out+4], 42;
    {}; exit;
    READ: {}; setp.eq.u32 %p0, %r0, 0; @%p0 bra READ; {}
    ld.global.u32 %r0, [%out+4];
    st.global.u32 [%out+8], %r0;"""
SET, POLL = "st.volatile.global.u32 [%out], 1", "ld.volatile.global.u32 %r0, [%out]"
WIDE = [
    (f"membar.gl; {SET}", POLL, "membar.gl;"),
    (f"membar.gl; membar.cta; {SET}", POLL, "membar.cta; membar.sys;"),
    ("st.release.gpu.u32 [%out], 1", "ld.acquire.sys.u32 %r0, [%out]", ""),
]
NARROW = [
    (f"membar.cta; {SET}", POLL, "membar.gl;"),
    (f"membar.gl; {SET}", POLL, "fence.acq_rel.cta;"),
    (f"fence.sc.cluster; {SET}", POLL, "membar.cta;"),
    ("st.release.cta.u32 [%out], 1", "ld.acquire.gpu.u32 %r0, [%out]", ""),
    ("st.release.gpu.u32 [%out], 1", "ld.acquire.cta.u32 %r0, [%out]", ""),
    ("membar.gl; red.cta.add.u32 [%out], 1", POLL, "membar.gl;"),
]


def send(parts, blocks):
    out = np.zeros(3, np.uint32)
    kernel(MESSAGE.format(*parts))[blocks, 64 // blocks](out, timing=False)
    return out[2]


@pytest.mark.parametrize("parts", WIDE + NARROW)
def test_any_scope_orders_one_block(parts):
    assert send(parts, 1) == 42


@pytest.mark.parametrize("parts", WIDE)
def test_device_scope_orders_blocks(parts):
    assert send(parts, 2) == 42


@pytest.mark.parametrize("parts", NARROW)
def test_block_scope_does_not(parts):
    with pytest.raises(gs.KernelError, match=r"(?s)different blocks.*block scope"):
        send(parts, 2)


def test_an_atomic_of_block_scope_races_only_with_other_blocks():
    own = "mad.wide.u32 %out, %ctaid.x, 4, %out;"
    add, out = "atom.global.cta.add.u32 %r0, [%out], 1;", np.zeros(3, np.uint32)
    kernel(own + add)[3, 96](out)
    assert out.tolist() == [96] * 3
    with pytest.raises(gs.KernelError, match="block scope"):
        kernel(add)[3, 96](out)


ARMS = """setp.lt.u32 %p0, %i, 16; selp.b32 %r8, 0xFFFF, 0xFFFF0000, %p0; @%p0 bra LOW;
    {0}; add.u32 %r0, %r0, 1; bra END;
    LOW: {0};
    END:"""


@pytest.mark.parametrize(
    ("vote", "low", "high"),
    [
        ("vote.sync.ballot.b32 %r0, 1, {}", 0xFFFF, 0xFFFF0001),
        ("vote.sync.any.pred %p1, %p0, {}; selp.b32 %r0, 7, 0, %p1", 7, 1),
        ("redux.sync.max.u32 %r0, %i, {}", 15, 32),
        ("match.any.sync.b32 %r0, 5, {}", 0xFFFF, 0xFFFF0001),
    ],
)
def test_a_vote_that_pairs_two_branches_is_reported(vote, low, high):
    assert per_thread(ARMS.format(vote.format("%r8"))) == [low] * 16 + [high] * 16
    with pytest.raises(gs.KernelError, match="different branches") as caught:
        per_thread(ARMS.format(vote.format(-1)), check=False)
    assert [finding.kind for finding in caught.value.findings] == ["inactive-lane"]


def test_a_vote_may_name_lanes_that_leave():
    out = np.zeros(4, np.uint32)
    kernel(
        """mad.lo.u32 %r1, %ctaid.x, 8, 4; setp.ge.u32 %p0, %tid.x, %r1; @%p0 bra END;
        vote.sync.ballot.b32 %r0, 1, -1; vote.sync.ballot.b32 %r2, 1, -1; and.b32 %r0, %r0, %r2;
        mad.wide.u32 %out, %ctaid.x, 4, %out; st.global.u32 [%out], %r0; END:"""
    )[4, 32](out)
    assert out.tolist() == [2**lanes - 1 for lanes in (4, 12, 20, 28)]


def test_the_guess_that_starts_a_swap_loop_does_not_race():
    loop = """ld.global.u32 %r0, [%out+{}];
        AGAIN: mov.b32 %r1, %r0; add.u32 %r2, %r1, 1; atom.global.cas.b32 %r0, [%out+4], %r1, %r2;
        setp.ne.u32 %p0, %r0, %r1; @%p0 bra AGAIN;"""
    out = np.zeros(3, np.uint32)
    kernel(loop.format(4))[2, 64](out)
    assert out.tolist() == [0, 128, 0]
    in_halves = "mov.b64 {%r3, %r4}, %out; mov.b64 %out, {%r3, %r4}; AGAIN:"
    kernel(loop.format(4).replace("AGAIN:", in_halves))[2, 64](out)
    assert out.tolist() == [0, 256, 0]
    with pytest.raises(gs.KernelError, match="race"):
        kernel(loop.format(8) + "red.global.add.u32 [%out+8], 1;")[2, 64](out)


HALVES = "setp.lt.u32 %p0, %i, 16; selp.b32 %r8, 0xFFFF, 0xFFFF0000, %p0;"
THROUGH_SHARED = """.shared .u32 tile[32]; mad.lo.u32 %r1, %i, 4, tile; st.shared.u32 [%r1], %i;
    bar.warp.sync %r8; xor.b32 %r1, %i, {}; mad.lo.u32 %r1, %r1, 4, tile;
    ld.shared.u32 %r0, [%r1];"""


@pytest.mark.parametrize(
    ("exchange", "says"),
    [
        (THROUGH_SHARED, "lanes of one warp"),
        ("shfl.sync.bfly.b32 %r0, %i, {}, 31, %r8;", "outside the mask"),
    ],
)
def test_lanes_exchange_only_within_their_mask(exchange, says):
    assert per_thread(HALVES + exchange.format(8)) == [t ^ 8 for t in range(32)]
    with pytest.raises(gs.KernelError, match=says):
        per_thread(HALVES + exchange.format(16))

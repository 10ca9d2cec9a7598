"""Branches, calls and what the lanes of a warp do together."""

import random

import numpy as np
import pytest

import gpusim as gs
from tests.ptx.support import kernel, module, per_thread

FULL = 0xFFFFFFFF


def random_graph(seed):
    """Blocks that go anywhere, so most loops have several entries. Fuel ends them all."""
    rng = random.Random(seed)
    count = rng.randint(2, 12)
    places = range(count + 1)
    return [
        (
            rng.randrange(3),
            rng.randrange(3),
            rng.randint(1, 99),
            rng.randrange(4),
            *rng.choices(places, k=2),
        )
        for _ in range(count)
    ]


def interpret(graph, thread):
    r, fuel, at = [thread, 3 * thread, 7], 20, 0
    while at < len(graph):
        target, source, number, bit, taken, other = graph[at]
        r[target] = (r[source] * 5 + r[target] + number) % 2**32
        fuel -= max(taken <= at, other <= at)
        at = len(graph) if fuel < 0 else taken if r[target] >> bit & 1 else other
    return r[0] ^ r[1] ^ r[2]


@pytest.mark.parametrize("seed", range(60))
def test_any_graph_of_branches_runs_as_each_thread_would_and_then_reconverges(seed):
    graph = random_graph(seed)
    body = "mov.u32 %r0, %i; mul.lo.u32 %r1, %i, 3; mov.u32 %r2, 7; mov.u32 %r3, 20;\n"
    for at, (target, source, number, bit, taken, other) in enumerate(graph):
        body += f"B{at}: mad.lo.u32 %r{target}, %r{source}, 5, %r{target};"
        body += f"add.u32 %r{target}, %r{target}, {number};"
        if min(taken, other) <= at:
            body += f"sub.s32 %r3, %r3, 1; setp.lt.s32 %p0, %r3, 0; @%p0 bra B{len(graph)};"
        body += f"and.b32 %r4, %r{target}, {1 << bit}; setp.eq.u32 %p1, %r4, 0;"
        body += f"@!%p1 bra B{taken}; bra B{other};\n"
    body += f"B{len(graph)}: activemask.b32 %r5; lop3.b32 %r0, %r0, %r1, %r2, 0x96;"
    body += "and.b32 %r0, %r0, %r5;"
    assert per_thread(body, 64, timing=False) == [interpret(graph, t) for t in range(64)]


def test_lanes_meet_at_the_post_dominator_wherever_it_is_in_the_text():
    body = """bra START;
        JOIN: activemask.b32 %r0; bra END;
        START: and.b32 %r1, %i, 1; setp.eq.u32 %p0, %r1, 0; @%p0 bra EVEN;
        activemask.b32 %r2; setp.ne.u32 %p1, %r2, 0xAAAAAAAA; @%p1 trap; bra JOIN;
        EVEN: activemask.b32 %r2; setp.ne.u32 %p1, %r2, 0x55555555; @%p1 trap; bra JOIN;
        END:"""
    assert per_thread(body) == [FULL] * 32


def test_a_long_search_with_an_exit_for_each_step():
    steps = "".join(f"setp.eq.u32 %p0, %i, {n}; @%p0 bra FOUND{n};" for n in range(600))
    exits = "".join(f"FOUND{n}: mov.u32 %r0, {3 * n}; bra END;" for n in range(600))
    assert per_thread(f"{steps} {exits} END:", 4, timing=False) == [0, 3, 6, 9]


def test_a_table_of_branches():
    body = """T: .branchtargets A, B, C; rem.u32 %r1, %i, 3; mov.u32 %r0, 0; brx.idx %r1, T;
        A: add.u32 %r0, %r0, 1; B: add.u32 %r0, %r0, 10; C: add.u32 %r0, %r0, 100;"""
    assert per_thread(body, 6) == [111, 110, 100] * 2


def test_calls_pass_registers_and_parameters():
    functions = """
        .func (.reg .b32 y) twice(.reg .b32 x) { shl.b32 y, x, 1; ret; }
        .func (.param .b32 y) pick(.param .align 4 .b8 pair[8]) {
            .reg .b32 a; .reg .pred p; .reg .b64 at;
            ld.param.s8 a, [pair+5]; setp.lt.s32 p, a, 0; st.param.b32 [y], a; @p ret;
            mov.u64 at, pair; ld.local.u32 a, [at]; call (a), twice, (a); st.param.b32 [y], a;
        }"""
    body = """{ .param .align 4 .b8 x[8]; .param .b32 y; sub.s32 %r1, %i, 2;
        st.param.b32 [x], %i; st.param.b8 [x+5], %r1; st.param.b8 [x+4], 9;
        call.uni (y), pick, (x); ld.param.b32 %r0, [y]; }"""
    assert per_thread(body, 4, functions) == [2**32 - 2, FULL, 4, 6]


def test_an_inner_block_has_registers_and_labels_of_its_own():
    step = "{ .reg .b32 %r0; mov.u32 %r0, 5; bra SKIP; trap; SKIP: add.u32 %r1, %r1, %r0; }"
    assert per_thread(
        f"mov.u32 %r0, 1; mov.u32 %r1, 0; {step} {step} add.u32 %r0, %r0, %r1;", 1
    ) == [11]


HALVES = "setp.lt.u32 %p0, %laneid, 16; selp.b32 %r8, 0xFFFF, 0xFFFF0000, %p0;"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("redux.sync.add.u32 %r0, %i, -1;", lambda t: 496 + 1024 * (t // 32)),
        (HALVES + "redux.sync.xor.b32 %r0, %r8, %r8;", lambda t: 0),
        (HALVES + "redux.sync.max.u32 %r0, %i, %r8;", lambda t: t | 15),
        ("sub.s32 %r1, %i, 5; redux.sync.min.s32 %r0, %r1, -1;", lambda t: ((t & 32) - 5) % 2**32),
        ("shr.u32 %r1, %i, 2; match.any.sync.b32 %r0, %r1, -1;", lambda t: 15 << (t & 28)),
        (
            "shr.u32 %r1, %i, 3; mov.b64 %d0, {1, %r1}; match.any.sync.b64 %r0, %d0, -1;",
            lambda t: 255 << (t & 24),
        ),
        ("min.u32 %r1, %i, 32; match.all.sync.b32 %r0|%p1, %r1, -1;", lambda t: FULL * (t >= 32)),
        (HALVES + "vote.sync.ballot.b32 %r0, 1, %r8;", lambda t: 0xFFFF << (t & 16)),
        (
            HALVES + "vote.sync.all.pred %p1, %p0, %r8; selp.b32 %r0, 1, 0, %p1;",
            lambda t: t % 32 < 16,
        ),
        (HALVES + "vote.sync.uni.pred %p1, !%p0, %r8; selp.b32 %r0, 1, 0, %p1;", lambda t: 1),
        (
            "shfl.sync.down.b32 %r1|%p1, %i, 3, 20, -1; selp.b32 %r0, %r1, 99, %p1;",
            lambda t: t + 3 if t % 32 < 18 else 99,
        ),
        ("elect.sync %r1|%p1, -1; selp.b32 %r0, 1, 0, %p1;", lambda t: t % 32 == 0),
        ("mov.u32 %r0, %lanemask_le;", lambda t: (2 << t % 32) - 1),
        ("setp.lt.u32 %p0, %i, 41; bar.red.popc.u32 %r0, 0, %p0;", lambda t: 41),
        (
            "setp.eq.u32 %p0, %i, 63; bar.red.or.pred %p1, 0, %p0; selp.b32 %r0, 1, 0, %p1;",
            lambda t: 1,
        ),
        (
            "setp.eq.u32 %p0, %i, 63; bar.red.and.pred %p1, 0, !%p0; selp.b32 %r0, 1, 0, %p1;",
            lambda t: 0,
        ),
    ],
)
def test_collectives(text, expected):
    assert per_thread(text, 64) == [expected(t) for t in range(64)]


def kinds(body, threads=32, before=""):
    with pytest.raises(gs.KernelError) as caught:
        per_thread(body, threads, before)
    return [finding.kind for finding in caught.value.findings]


def test_faults_in_control():
    assert kinds("vote.sync.ballot.b32 %r0, 1, 0xFFFF;") == ["inactive-lane"]
    assert kinds("mov.u32 %r0, 0; setp.eq.u32 %p0, %i, 3; @%p0 trap;") == ["assertion"]
    assert kinds("mov.u32 %r0, 0; setp.lt.u32 %p0, %i, 32; @%p0 bar.sync 0;", 64) == [
        "divergent-barrier"
    ]
    assert kinds("mov.u32 %r0, 0; bar.sync 1, 96;", 64) == ["deadlock"]
    assert kinds("setp.lt.u32 %p0, %i, 5; @%p0 mov.u32 %r0, 1;") == ["uninitialized"]


PIPELINE = """.shared .u32 slot[64]; mov.u32 %r0, 0; mov.u32 %r1, 0;
    and.b32 %r2, %i, 63; mad.lo.u32 %r2, %r2, 4, slot;
    setp.lt.u32 %p0, %i, 64; setp.ge.u32 %p2, %i, 128; @%p2 bra END;
    AGAIN: add.u32 %r1, %r1, 1; @%p0 bra CONSUME;
    mul.lo.u32 %r3, %i, %r1; st.shared.u32 [%r2], %r3; bar.arrive 1, 128; {wait} bra NEXT;
    CONSUME: bar.sync 1, 128; ld.shared.u32 %r3, [%r2]; add.u32 %r0, %r0, %r3; bar.arrive 2, 128;
    NEXT: setp.lt.u32 %p1, %r1, {trips}; @%p1 bra AGAIN;
    END:"""


@pytest.mark.parametrize("threads", [128, 192])
def test_named_barriers_order_producers_and_consumers(threads):
    totals = per_thread(PIPELINE.format(wait="bar.sync 2, 128;", trips=3), threads)
    assert totals == [6 * (t + 64) * (t < 64) for t in range(threads)]
    assert kinds(PIPELINE.format(wait="st.shared.u32 [%r2], 0;", trips=1), threads) == ["race"]


def test_threads_may_write_and_leave_before_a_barrier():
    leaving = kernel("""mad.wide.u32 %out, %i, 4, %out; setp.ge.u32 %p0, %i, 40; @%p0 bra LATE;
        bar.sync 0; st.u32 [%out], 1; ret;
        LATE: st.u32 [%out], 2; ret;""")
    out = np.zeros(64, np.int32)
    leaving[1, 64](out)
    assert out.tolist() == [1] * 40 + [2] * 24


def test_an_endless_loop_ends():
    with pytest.raises(gs.KernelError, match="step-limit"):
        module(".entry k() { AGAIN: bra AGAIN; }")["k"][1, 32](max_steps=1000)

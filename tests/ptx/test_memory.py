"""State spaces, bounds, ordering, and the accesses that are merged or moved."""

import numpy as np
import pytest

import gpusim as gs
from tests.ptx.support import kernel, module, per_thread


def finding(launch):
    with pytest.raises(gs.KernelError) as caught:
        launch()
    return caught.value.findings[0]


def test_lanes_of_one_generic_access_may_be_in_different_spaces():
    body = """.shared .u32 s[3]; .local .u32 own[2];
        cvta.shared.u64 %d0, s; cvta.local.u64 %d1, own+4; cvta.global.u64 %d2, g;
        setp.eq.u32 %p0, %i, 0; setp.eq.u32 %p1, %i, 1;
        selp.b64 %d3, %d1, %d2, %p1; selp.b64 %d3, %d0, %d3, %p0;
        add.u32 %r1, %i, 10; st.u32 [%d3], %r1; atom.add.u32 %r1, [%d3], 100; ld.u32 %r0, [%d3];
        isspacep.shared %p2, %d3; @%p2 ld.shared.u32 %r1, [s]; @%p2 add.u32 %r0, %r0, %r1;"""
    assert per_thread(body, 3, ".global .u32 g;") == [220, 111, 112]


def test_variables_have_initial_values_and_last_between_launches():
    loaded = module("""
        .const .s16 table[2][3] = {{1, -2}, {4, 5, 6}};
        .global .u32 total = 7;
        .global .u64 pointer = generic(total);
        .entry k() { .reg .b32 x; .reg .b64 at;
            mov.u64 at, table; mad.wide.u32 at, %tid.x, 2, at; ld.const.s16 x, [at];
            ld.global.u64 at, [pointer]; red.add.u32 [at], x; }""")
    run = loaded["k"][1, 6]()
    assert loaded.variable("total").tolist() == [21]
    assert run.counters.global_load_requests == 1
    loaded.variable("table")[:] = 1
    loaded["k"][1, 6]()
    assert loaded.variable("total").tolist() == [27]


@pytest.mark.parametrize("index", [8, -1, -1000, 1 << 20])
def test_a_pointer_is_checked_against_the_array_that_it_came_from(index):
    whole = np.zeros(32, np.int32)
    stray = kernel(f"st.global.u32 [%a+{4 * index}], 1;", ("a", "b"))
    found = finding(lambda: stray[1, 1](whole[8:16], whole))
    assert (found.kind, found.accesses[0].tensor, found.accesses[0].element) == (
        "out-of-bounds",
        "arg0",
        (index,),
    )
    assert not whole.any()


@pytest.mark.parametrize("space", ["shared", "local"])
def test_a_variable_may_not_run_into_its_neighbour(space):
    body = f""".{space} .u32 first[4], second[4]; mov.u32 %r0, 0; st.{space}.u32 [second], 1;
        mad.lo.u32 %r1, %i, 4, first; st.{space}.u32 [%r1], 1;"""
    found = finding(lambda: per_thread(body, 5))
    assert (found.kind, found.accesses[0].tensor, found.accesses[0].element) == (
        "out-of-bounds",
        "first",
        (4,),
    )


def test_dynamic_shared_memory_has_the_size_that_the_launch_gives():
    body = "mad.lo.u32 %r1, %i, 4, dynamic; st.shared.u32 [%r1], %dynamic_smem_size;"
    body += "ld.shared.u32 %r0, [%r1];"
    declared = ".extern .shared .align 4 .b8 dynamic[];"
    assert per_thread(body, 8, declared, shared_bytes=32) == [32] * 8
    assert "shared_bytes" in finding(lambda: per_thread(body, 8, declared)).message
    with pytest.raises(gs.LaunchError, match="shared_bytes is from 0 to 232,448"):
        per_thread(body, 8, declared, shared_bytes=-4)


def test_null_and_misaligned_pointers():
    store = kernel("st.global.v2.u32 [%out], {1, 2};")
    assert "null" in finding(lambda: store[1, 1](None)).message
    assert finding(lambda: store[1, 1](np.zeros(4, np.int32)[1:])).kind == "misaligned"


MESSAGE = """setp.eq.u32 %p0, %ctaid.x, 0; @%p0 bra READ;
    st.global.u32 [%out+4], 42; {write}.global.u32 [%out], 1; ret;
    READ: {read}.global.u32 %r0, [%out]; setp.eq.u32 %p1, %r0, 0; @%p1 bra READ;
    {after} ld.global.u32 %r0, [%out+4]; st.global.u32 [%out+8], %r0;"""


@pytest.mark.parametrize(
    ("write", "read", "after", "races"),
    [
        ("st.release.gpu", "ld.acquire.gpu", "", 0),
        ("membar.gl; st.volatile", "ld.volatile", "fence.acq_rel.gpu;", 0),
        ("st.relaxed.gpu", "ld.acquire.gpu", "", 1),
        ("st.release.gpu", "ld.relaxed.gpu", "", 1),
        ("membar.gl; st", "ld", "membar.gl;", 2),
    ],
)
def test_a_flag_orders_data_only_with_atomics_and_fences(write, read, after, races):
    out = np.zeros(3, np.int32)
    launch = kernel(MESSAGE.format(write=write, read=read, after=after))[2, 1]
    if races:
        with pytest.raises(gs.KernelError) as caught:
            launch(out)
        assert [each.kind for each in caught.value.findings] == ["race"] * races
    counters = launch(out, check=not races).counters
    assert out.tolist() == [1, 42, 42]
    assert (counters.global_store_requests, counters.global_atomic_requests) == (3, 0)


@pytest.mark.parametrize(
    ("text", "start", "expected"),
    [
        ("atom.global.inc.u32 %r0, [%out], 4;", 3, (3 + 32) % 5),
        ("atom.global.dec.u32 %r0, [%out], 4;", 9, (4 - 31) % 5),
        ("neg.s32 %r1, %i; red.global.min.s32 [%out], %r1;", 0, 2**32 - 31),
        ("add.u32 %r1, %i, 1; atom.cas.b32 %r0, [%out], %i, %r1;", 0, 32),
        ("mov.b32 %r1, 0x40003C00; red.add.noftz.f16x2 [%out], %r1;", 0, 0x54005000),
        ("red.global.add.v2.f32 [%out], {0f3F800000, 0f40000000};", 0, 0x4280000042000000),
    ],
)
def test_atomics(text, start, expected):
    out = np.array([start], np.uint64)
    kernel(text)[1, 32](out)
    assert out[0] == expected


def test_an_asynchronous_copy_fills_with_zeros_what_it_does_not_read():
    copy = kernel(""".shared .align 16 .b8 s[288];
        mad.wide.u32 %out, %i, 16, %out; mad.lo.u32 %r1, %i, 16, s;
        cp.async.cg.shared.global.L2::128B [%r1], [%out], 16, %i; cp.async.wait_all;
        ld.shared.v2.u64 {%d0, %d1}, [%r1]; st.global.v2.u64 [%out], {%d0, %d1};""")
    data = np.ones((17, 16), np.uint8)
    copy[1, 17](data)
    assert data.sum(axis=1).tolist() == list(range(17))


@pytest.mark.parametrize(
    ("stride", "offsets", "qualifier", "sizes"),
    [
        (16, [0, 4, 8, 12], "", [16]),
        (16, [12, 0, 8, 4], "", [16]),
        (24, [0, 4, 8, 12], "", [8, 8]),
        (20, [0, 4, 8, 12], "", [4] * 4),
        (32, [4, 8, 12, 16], "", [4, 8, 4]),
        (16, [0, 4, 8, 12], ".volatile", [4] * 4),
    ],
)
def test_neighbouring_shared_accesses_merge_where_their_alignment_is_known(
    stride, offsets, qualifier, sizes
):
    body = f".shared .align 4 .b8 s[1056]; mad.lo.u32 %r1, %i, {stride}, s; mov.u32 %r0, 0;"
    body += (
        "".join(f"st{qualifier}.shared.u32 [%r1+{at}], {at + 1};" for at in offsets) + "bar.sync 0;"
    )
    body += "".join(
        f"ld{qualifier}.shared.u32 %r2, [%r1+{at}]; mad.lo.u32 %r0, %r0, 32, %r2;" for at in offsets
    )
    out = np.zeros(32, np.uint32)
    run = kernel(body + "mad.wide.u32 %out, %i, 4, %out; st.u32 [%out], %r0;")[1, 32](out)
    for op in ("load", "store"):
        assert [
            i.size for i in run.program.instructions if i.space == "shared" and i.op == op
        ] == sizes
    assert set(out) == {sum(at + 1 << 5 * (3 - n) for n, at in enumerate(offsets))}


def test_no_load_is_merged_across_a_store():
    body = """.shared .u32 s[2]; st.volatile.shared.v2.u32 [s], {1, 2}; ld.shared.u32 %r1, [s];
        mad.lo.u32 %r3, %nctaid.x, 4, s; st.shared.u32 [%r3], 30; ld.shared.u32 %r2, [s+4];
        add.u32 %r0, %r1, %r2;"""
    assert per_thread(body, 1) == [31]


@pytest.mark.parametrize(("qualifier", "order"), [("", "lsls"), (".nc", "llss")])
def test_only_a_read_only_load_moves_above_a_store(qualifier, order):
    body = "".join(
        f"ld.global{qualifier}.u32 %r0, [%x+{at}]; st.global.u32 [%y+{at}], %r0;" for at in (0, 4)
    )
    run = kernel(body, ("x", "y"))[1, 1](np.zeros(2, np.int32), np.zeros(2, np.int32))
    assert "".join(each.op[0] for each in run.program.instructions if each.space) == order


def test_parameters_conversions_and_address_arithmetic_cost_nothing_more_than_on_the_card():
    body = """mov.u64 %d0, %x; cvta.to.global.u64 %d1, %d0; ld.global.s32 %r0, [%d1];
        mul.wide.s32 %d2, %r0, 4; add.s64 %d3, %d1, %d2; add.s64 %d4, %d3, 8;
        st.global.u32 [%d4], 1;"""
    run = kernel(body, ("x",))[1, 1](np.zeros(4, np.int32))
    assert [each.op for each in run.program.instructions] == ["load", "address", "store", "exit"]

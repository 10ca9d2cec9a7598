"""Instructions that are routines on a GPU: divisions, swap loops, and work on parts of words."""

import numpy as np
import pytest

import gpusim as gs
from tests.ptx.support import kernel

H100 = gs.load_machine("h100")
DIVISION = H100.operations.divide_float


@gs.kernel
def divide(x, y, active):
    i = gs.block_idx.x * gs.block_dim.x + gs.thread_idx.x
    value = x[i]
    if gs.thread_idx.x < active:
        y[i] = value / y[i]


def divided(odd_one, dtype=np.float32, active=64, **options):
    x, y = np.ones(64, dtype), np.full(64, 3, dtype)
    x[40] = odd_one
    return divide[1, 64](x, y, active, check=False, **options)


@pytest.mark.parametrize("odd_one", [0, -0.0, 1e-44, np.inf, np.nan])
def test_one_rare_operand_sends_its_warp_through_the_slow_division(odd_one):
    plain, rare = divided(2), divided(odd_one)
    assert rare.counters.instructions - plain.counters.instructions == DIVISION.rare_slots
    lanes = rare.counters.thread_instructions - plain.counters.thread_instructions
    assert lanes == DIVISION.rare_slots
    assert divided(odd_one, timing=False).counters == rare.counters
    more = rare.timing.stalls["arithmetic latency"] - plain.timing.stalls["arithmetic latency"]
    assert more.sum() == pytest.approx(DIVISION.rare_latency, abs=H100.operations.integer.latency)


def test_a_float64_division_has_a_longer_slow_path():
    plain, rare = (divided(each, np.float64).counters.instructions for each in (1e-300, 0))
    assert rare - plain == 2 * DIVISION.rare_slots


@pytest.mark.parametrize("options", [{"active": 40}, {"machine": "mi300x"}])
def test_no_slow_path_is_taken_for_an_idle_lane_or_where_there_is_none(options):
    plain, rare = divided(2, **options), divided(0, **options)
    assert (rare.cycles, rare.counters) == (plain.cycles, plain.counters)


@gs.kernel
def add_up(y, apart):
    sums, warp = gs.shared(32, np.float32), gs.warp_id()
    if warp == 0:
        sums[gs.lane_id()] = 0
    gs.barrier()
    for _ in gs.loop(40):
        if gs.lane_id() == 0:
            gs.atomic_add(sums, warp * apart, 1.5)
    gs.barrier()
    y[gs.block_idx.x] = sums[0]


def adding_cycles(threads, apart):
    return add_up[132, threads](np.zeros(132, np.float32), apart, check=False).cycles


@pytest.mark.parametrize(("threads", "card"), [(32, 11_115), (256, 19_960), (1024, 62_661)])
def test_warps_that_add_floats_to_one_shared_word_take_turns_as_on_the_card(threads, card):
    assert adding_cycles(threads, 0) == pytest.approx(card, rel=0.15)


def test_warps_that_add_to_words_of_their_own_do_not_take_turns():
    assert adding_cycles(256, 1) < 1.2 * adding_cycles(32, 1)


def instructions(body, bits=1):
    text = f"mad.wide.u32 %out, %i, 8, %out; ld.global.u32 %r0, [%out]; {body}"
    run = kernel(f"{{ .reg .b16 %a, %b; {text} st.global.u32 [%out], %r0; }}")[1, 32]
    return run(np.full(128, bits, np.int32), timing=False, check=False).counters.instructions


@pytest.mark.parametrize(
    ("body", "assembled"),
    [
        ("mov.b32 {%a, %b}, %r0; cvt.rn.f32.s16 %r0, %b;", 1),
        ("mov.b32 {%a, %b}, %r0; cvt.f32.f16 %r0, %b;", 1),
        ("mov.b32 {%a, %b}, %r0; cvt.rn.f32.u16 %r0, %b;", 2),
        ("setp.lt.s32 %p1, %i, 9; add.s32 %r1, %r0, %i; selp.b32 %r0, %r1, %r0, %p1;", 2),
    ],
)
def test_parts_of_words_and_conditional_updates_need_no_instruction_of_their_own(body, assembled):
    assert instructions(body) - instructions("") == assembled


def test_every_sum_that_shares_a_wide_product_is_counted():
    def sums(count):
        product = "cvt.u64.u32 %d1, %r0; mul.lo.s64 %d1, %d1, %d1;"
        adding = "ld.global.u64 %d2, [{0}]; add.s64 %d2, %d2, %d1; st.global.u64 [{0}], %d2;"
        return instructions(product + "".join(adding.format(f"%out+{8 * k}") for k in range(count)))

    assert sums(9) - sums(3) == 6 * 4


@pytest.mark.parametrize(
    ("opcode", "slots"), [("rcp.rn.f32", 1), ("rcp.rn.ftz.f32", 1), ("rcp.approx.f32", 0)]
)
def test_only_a_rounded_reciprocal_has_a_slow_path(opcode, slots):
    plain, rare = (instructions(f"{opcode} %r0, %r0;", bits) for bits in (0x40400000, 0))
    assert rare - plain == slots * DIVISION.rare_slots


@pytest.mark.parametrize(
    ("bounds", "most"), [(".maxnreg 24", 24), (".maxntid 1024, 1, 1 .minnctapersm 2", 32)]
)
def test_launch_bounds_cap_the_registers(bounds, most, tmp_path):
    def registers(attributes):
        loads = "".join(f"ld.volatile.global.f64 g{k}, [x+{8 * k}];" for k in range(16))
        sums = "".join(f"add.f64 g0, g0, g{k};" for k in range(1, 16))
        (tmp_path / "k.ptx").write_text(
            f""".version 8.0 .target sm_90 .address_size 64
            .visible .entry k(.param .u64 p) {attributes} {{
            .reg .b64 x; .reg .f64 g<16>; ld.param.u64 x, [p];
            {loads} div.rn.f64 g0, g0, g1; {sums} st.global.f64 [x], g0; ret; }}"""
        )
        return gs.load_ptx(tmp_path / "k.ptx")["k"][1, 1](np.ones(16)).program.registers

    assert registers(bounds) == most < registers("")

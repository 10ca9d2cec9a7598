"""What PTX instructions cost, where their meaning is several operations of the IR."""

import numpy as np
import pytest

from gpusim.ir.costs import Cost
from tests.ptx.support import kernel, per_thread


def launch(text):
    body = f"ld.global.v4.u32 {{%r0, %r1, %r2, %r3}}, [%out]; {text} st.global.u32 [%out], %r0;"
    return kernel(body)[1, 1](np.ones(4, np.uint32), timing=False)


@pytest.mark.parametrize(
    ("text", "cost", "instructions"),
    [
        ("dp4a.s32.s32 %r0, %r1, %r2, %r0;", Cost.MULTIPLY, 1),
        ("lop3.b32 %r0, %r1, %r2, %r0, 0xE8;", Cost.INTEGER, 1),
        ("sad.u32 %r0, %r1, %r2, %r0;", Cost.INTEGER, 1),
        ("fma.rn.f16x2 %r0, %r1, %r2, %r0;", Cost.FLOAT16, 1),
        ("ex2.approx.f32 %r0, %r0;", Cost.SPECIAL, 4),
    ],
)
def test_an_instruction_costs_what_the_card_issues_for_it(text, cost, instructions):
    plain, once, twice = (launch(text * times) for times in range(3))
    counts = [run.counters.instructions - plain.counters.instructions for run in (once, twice)]
    assert counts == [instructions, 2 * instructions]
    issued = [each.cost for each in once.program.instructions if each.counted and each.slots]
    assert issued == [Cost.MEMORY, cost, Cost.MEMORY, Cost.BRANCH]


def test_the_blocks_size_is_not_folded_as_a_constant_is():
    def instructions(factor):
        return launch(f"mul.lo.u32 %r0, %r0, {factor};").counters.instructions

    assert instructions("%ntid.x") == instructions(1) + 1


def test_the_blocks_size_serves_where_a_constant_would():
    body = """mov.u32 %r1, %ntid.x; bar.sync 0, %r1; shr.u32 %r2, %r1, 1; sub.u32 %r2, %r2, 1;
        shfl.sync.bfly.b32 %r0, %i, 1, %r2, -1; mad.lo.u32 %r0, %r1, 100, %r0;"""
    assert per_thread(body, threads=64) == [6400 + (i ^ 1) for i in range(64)]

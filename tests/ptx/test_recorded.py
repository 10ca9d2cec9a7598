"""What an H100 gave for the same PTX."""

import hashlib

import numpy as np
import pytest

import gpusim as gs
from tests.ptx.support import apply, kernel, per_thread
from tests.support import ROOT, recording

CARD = recording("h100/instructions.json")
CASES = recording("h100/kernels.json")["cases"]
COUNTERS = [f"global_{op}_{what}" for op in ("load", "store") for what in ("requests", "sectors")]


@pytest.fixture(scope="module")
def kernels():
    return gs.load_ptx(ROOT / "traces" / "h100" / "kernels.ptx")


def argument(spec):
    if "value" in spec:
        return spec["value"]
    if spec["init"] == "zeros":
        return np.zeros(spec["count"], spec["dtype"])
    hashed = np.arange(spec["count"], dtype=np.uint32) * np.uint32(2654435761) >> 8
    return (hashed % 17).astype(spec["dtype"]) - 8


def launch(kernels, case, **options):
    args = list(map(argument, case["args"]))
    run = kernels[case["kernel"]][case["grid"], case["block"]](*args, **options)
    return run, args[[spec.get("init") for spec in case["args"]].index("zeros")]


@pytest.mark.parametrize("case", CASES, ids=[f"{i}-{c['kernel']}" for i, c in enumerate(CASES)])
def test_a_launch_gives_the_cards_output_and_global_counters(kernels, case):
    run, output = launch(kernels, case, timing=False)
    assert hashlib.sha256(output).hexdigest() == case["output_sha256"]
    assert [getattr(run.counters, name) for name in COUNTERS] == [case[name] for name in COUNTERS]
    assert run.program.shared_bytes == case["shared_bytes"]


def test_cycles_are_near_the_cards(kernels):
    quick = [case for case in CASES if case["instructions"] < 1_000_000]
    errors = [launch(kernels, c, check=False)[0].cycles / c["cycles"] - 1 for c in quick]
    assert len(quick) > 30
    assert np.mean(np.abs(errors)) < 0.05


def run_scalar(name):
    *operands, expected = zip(*CARD["scalar"][name], strict=True)
    kinds = ["h" if "16" in word or "x2" in word else "r" for word in name.split(".")[1:]]
    source, result = kinds[-1], kinds[-2 if name.startswith("cvt") else -1]
    columns = {f"{source}{at}": column for at, column in enumerate(operands, 1)}
    listed = ["0f00000000"] * ("satfinite" in name) + [f"%{register}" for register in columns]
    return apply(f"{name} %{result}0, {', '.join(listed)};", f"{result}0", **columns), list(
        expected
    )


@pytest.mark.parametrize("name", [name for name in CARD["scalar"] if "approx" not in name])
def test_an_instruction_gives_the_cards_bits(name):
    results, expected = run_scalar(name)
    assert results == expected


def test_ex2_is_within_its_documented_two_ulps():
    results, expected = run_scalar("ex2.approx.f32")
    assert np.abs(np.subtract(results, expected)).max() <= 2


@pytest.mark.parametrize("bounds_known", [True, False])
def test_shuffles_read_the_cards_lanes(bounds_known):
    for case in CARD["shuffle"]:
        mode = case["mode"].replace("xor", "bfly")
        bounds = (32 - case["width"]) << 8 | 31 * (mode != "up")
        hide = "" if bounds_known else "add.u32 %r1, %r1, %ctaid.x;"
        body = f"mov.u32 %r1, {bounds}; {hide}"
        body += f"shfl.sync.{mode}.b32 %r0, %i, {case['operand']}, %r1, -1;"
        assert per_thread(body, timing=False) == case["source_lane"], case


@pytest.mark.parametrize("form", CARD["ldmatrix"])
def test_ldmatrix_gives_the_cards_elements_and_stmatrix_undoes_it(form):
    count = int(form[1])
    words = "{" + ", ".join(f"%r{i}" for i in range(count)) + "}"
    stores = "".join(f"st.u32 [%held+{4 * i}], %r{i};" for i in range(count))
    copy = kernel(
        f""".shared .align 16 .b8 source[512], target[512];
        mad.wide.u32 %data, %i, 16, %data; mad.wide.u32 %held, %i, {4 * count}, %held;
        mad.lo.u32 %r5, %i, 16, source; mad.lo.u32 %r6, %i, 16, target;
        cp.async.cg.shared.global [%r5], [%data], 16; st.shared.v4.u32 [%r6], {{0, 0, 0, 0}};
        cp.async.wait_all; bar.sync 0;
        ldmatrix.sync.aligned.m8n8.{form}.shared.b16 {words}, [%r5]; {stores}
        stmatrix.sync.aligned.m8n8.{form}.shared.b16 [%r6], {words}; bar.sync 0;
        ld.shared.v2.u64 {{%d0, %d1}}, [%r6]; st.v2.u64 [%data], {{%d0, %d1}};""",
        ("data", "held"),
    )
    data, held = np.arange(256, dtype=np.uint16), np.zeros((32, 2 * count), np.uint16)
    copy[1, 32](data, held)
    assert held.tolist() == CARD["ldmatrix"][form]
    assert data.tolist() == [i * (i < 64 * count) for i in range(256)]

"""Reading PTX: the forms that it comes in, and what is said about those that are wrong."""

import random
import re

import numpy as np
import pytest

import gpusim as gs
from gpusim.foreign.module import from_texts
from tests.ptx.support import HEADER, kernel, module, per_thread
from tests.support import ROOT

TEXT = (ROOT / "traces" / "h100" / "kernels.ptx").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("// .globl", "// größe 尺寸\u2028").encode(),
        TEXT.replace("// .globl", "/* é; */ //").encode("cp1252"),
        TEXT.encode() + b"\0",
    ],
    ids=["crlf", "cr", "bom", "utf-8", "cp1252", "nul"],
)
def test_how_a_file_is_saved_changes_nothing(tmp_path, data):
    path = tmp_path / "größe 尺寸.ptx"
    path.write_bytes(data)
    x, y = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    run = gs.load_ptx(path)["copy_scalar"][1, 32](x, y, 8)
    assert (x == y).all()
    (line,) = (each for each in run.lines.values() if each.global_store_requests)
    assert TEXT.split("\n")[line.line - 1].startswith("\tst.global.f32")


@pytest.mark.parametrize(
    ("literal", "value"),
    [
        ("0x1F", 31),
        ("017", 15),
        ("0b101U", 5),
        ("-1", 2**32 - 1),
        ("(32 - 8) << 8 | 31", 6175),
        ("~0 & 6 / 4", 1),
        ("WARP_SZ", 32),
        ("0f3F800000", 0x3F800000),
    ],
)
def test_literals(literal, value):
    assert per_thread(f"mov.b32 %r0, {literal};", 1) == [value]


def test_decimal_and_double_literals_take_the_instructions_type():
    assert per_thread("add.f32 %r0, -1.5e0, 0d4004000000000000;", 1) == [0x3F800000]


@pytest.mark.parametrize(
    ("text", "line", "column", "cause"),
    [
        (HEADER + ".entry k() {\n  ret\n}", 6, 1, "expected ';'"),
        (HEADER + ".entry k() {\n  mov.u32 %r1, #4;\n}", 5, 16, "unexpected '#'"),
        (HEADER + ".entry k() {\n  mov.u32 %r1, 1 / 0;\n}", 5, 18, "does not give a constant"),
        (HEADER + ".entry k() {\n  ret;", 5, 6, "end of the text"),
        (HEADER.replace("64", "32"), 3, 15, "only 64-bit addresses"),
        ("__global__ void k() {}", 1, 1, "starts with a .version"),
        ("", 1, 1, "starts with a .version"),
    ],
)
def test_malformed_text_gets_its_line_and_column(text, line, column, cause):
    with pytest.raises(
        gs.CompileError, match=f"line {line}, column {column}: .*{re.escape(cause)}"
    ) as caught:
        from_texts([(text, "bad.ptx")])
    assert (caught.value.file, caught.value.line) == ("bad.ptx", line)


@pytest.mark.parametrize(
    ("instruction", "cause"),
    [
        (
            "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%d0, %d1}, {%d2}, {%d3}, {%d0, %d1}",
            "tensor-core",
        ),
        ("wgmma.fence.sync.aligned", "tensor-core"),
        ("cp.async.bulk.commit_group", "TMA"),
        ("tex.1d.v4.f32.s32 {%r0, %r1, %r2, %r3}, [%d0, {%r4}]", "textures"),
        ("mbarrier.init.shared.b64 [%r0], 1", "barriers in memory"),
        ("frobnicate.b32 %r0", "not an instruction"),
        ("add.wobbly.s32 %r0, %r0, 1", "not supported with .wobbly"),
        ("add.s32 %r0, %r0", "takes 3 operands, not 2"),
        ("add.s64 %d0, %r0, 1", "32-bit operand"),
        ("mov.u32 %r0, %r99", "%r99"),
        ("mov.u64 %d0, %clock64", "cycles"),
        ("shfl.up.b32 %r0, %r0, 1, 0", "only with one of .sync"),
        ("bra NOWHERE", "needs a label, not NOWHERE"),
        ("call malloc", "malloc, which this module does not define"),
    ],
)
def test_what_cannot_be_run_is_refused_on_loading_by_name_and_line(instruction, cause):
    with pytest.raises(gs.CompileError, match=re.escape(cause)) as caught:
        kernel(
            f"setp.eq.u32 %p0, %i, 9999; @!%p0 ret;\n{instruction};",
            before=".extern .func malloc();",
        )
    assert caught.value.message.startswith(instruction.split()[0])
    assert caught.value.line == 7


def test_one_kernel_that_is_refused_leaves_the_others():
    loaded = module(".entry good() { ret; } .entry bad() { ret; wgmma.fence.sync.aligned; }")
    assert loaded["good"][1, 32]().counters.instructions == 2  # as an H100 counts an empty kernel
    with pytest.raises(gs.CompileError, match="wgmma"):
        loaded["bad"]


def test_names_as_in_the_source():
    symbols = ["_ZN2ns5scaleILj4EfEEvPT0_", "_ZN2ns5scaleILj8EfEEvPT0_", "_Z3addPKf", "_Z3addPi"]
    loaded = module("".join(f".entry {name}(.param .u64 x) {{ ret; }}" for name in symbols))
    assert list(loaded) == [
        "ns::scale<4, float>",
        "ns::scale<8, float>",
        "add(float const*)",
        "add(int*)",
    ]
    assert loaded["scale<4u,float>"] is loaded["ns::scale<4, float>"] is loaded[symbols[0]]
    assert loaded["add(const float *)"] is loaded[symbols[2]]
    assert "scal" not in loaded
    with pytest.raises(gs.LaunchError, match=r"could be any of.*add\(int\*\)"):
        loaded["add"]
    with pytest.raises(gs.LaunchError, match=r"no kernel scal; it has.*ns::scale"):
        loaded["scal"]


def test_line_information_leads_to_the_users_source(tmp_path):
    source = tmp_path / "größe.cu"
    source.write_text("helper\nkernel\n")
    escaped = "".join(chr(b) if b < 128 else f"\\{b:03o}" for b in bytes(source))
    loaded = module(f""".file 1 "{escaped}"
        .file 2 "/usr/local/cuda/include/library.h"
        .entry k() {{ .loc 1 2 0
            .loc 1 1 5, function_name $L0, inlined_at 1 2 0
            .loc 2 77 1, function_name $L1, inlined_at 1 1 5
            trap; }}
        .section .debug_str {{ $L0:
        .b8 95,90,49,102,118,0 }}""")
    with pytest.raises(gs.KernelError) as caught:
        loaded["k"][1, 1]()
    assert caught.value.findings[0].accesses[0].stack == (
        (str(source), 2, "k"),
        (str(source), 1, "f"),
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (".entry k() {" + "{" * 5000 + "}" * 5000 + "}", "nested too deeply"),
        (".global .b8 x[99999999999]; .entry k() { ld.u8 _, [x]; }", "4 GiB"),
        (".entry k(.param .b8 x[99999]) { ret; }", "32,764 bytes"),
        (
            ".func f0() { nanosleep.u32 1; }"
            + "".join(f".func f{n + 1}() {{ call f{n}; call f{n}; }}" for n in range(40))
            + ".entry k() { call f40; }",
            "instructions, with its calls inlined",
        ),
    ],
    ids=["nesting", "variable", "parameters", "inlining"],
)
def test_limits(text, cause):
    with pytest.raises(gs.CompileError, match=cause):
        module(text)


def test_a_missing_file():
    with pytest.raises(gs.CompileError, match=r"cannot read nowhere\.ptx: No such file"):
        gs.load_ptx("nowhere.ptx")


SAMPLE = (ROOT / "tests" / "ptx" / "sample.ptx").read_text(encoding="utf-8")
TOKENS = re.findall(r'"[^"]*"|\.?[\w%$:]+|\s+|.', SAMPLE)


def mutated(rng):
    tokens = TOKENS[:]
    for _ in range(rng.randint(1, 2)):
        at = rng.randrange(len(tokens))
        alike = [each for each in TOKENS if each[0] == tokens[at][:1] or each[0].isdigit()]
        choices = [
            rng.choice(alike),
            rng.choice(alike),
            rng.choice(TOKENS),
            "",
            chr(rng.randrange(300)),
            "9" * 19,
        ]
        tokens[at] = rng.choice(choices)
    return "".join(tokens)


def outcome(text):
    try:
        loaded = from_texts([(text, "fuzzed.ptx")])
        loaded["sample"][2, 32](np.zeros(256, np.uint32), (3, 2.0), max_steps=5000, timing=False)
    except gs.Error as error:
        assert str(error)
        return type(error)
    return None


def test_damaged_text_is_run_or_refused_and_never_crashes():
    rng = random.Random(0)
    assert outcome(SAMPLE) is None
    assert {outcome(mutated(rng)) for _ in range(400)} >= {None, gs.CompileError, gs.KernelError}

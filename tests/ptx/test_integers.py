"""Integer and bit instructions, against the PTX manual's definitions in Python's integers."""

import itertools
import random

import pytest

from tests.ptx.support import apply

REGISTERS = {16: "h", 32: "r", 64: "d"}


def signed(x, bits):
    return (x + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def rows(*widths):
    rng = random.Random(sum(widths))

    def edges(n):
        return [0, 1, 7, 31, 32, 65, 2 ** (n - 1) - 1, 2 ** (n - 1), 2**n - 1]

    found = list(itertools.product(*map(edges, widths)))
    found = rng.sample(found, min(len(found), 300))
    sizes = [[rng.choice([5, 6, n, n]) for n in widths] for _ in range(300)]
    return found + [tuple(map(rng.getrandbits, row)) for row in sizes]


def check(opcode, result, widths, meaning, is_signed=False):
    given = rows(*widths)
    columns = {f"{REGISTERS[n]}{at + 1}": [r[at] for r in given] for at, n in enumerate(widths)}
    target = f"{REGISTERS[result]}0"
    text = opcode if ";" in opcode else f"{opcode} %{target}, %{', %'.join(columns)};"
    values = [map(signed, row, widths) if is_signed else row for row in given]
    assert apply(text, target, **columns) == [meaning(*row) % 2**result for row in values]


def clamped(word, low, high):
    return min(max(signed(word, 32), low), high)


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize("n", [16, 32, 64])
@pytest.mark.parametrize("kind", "su")
def test_arithmetic(kind, n):
    meanings = {
        "add": lambda a, b: a + b,
        "sub": lambda a, b: a - b,
        "mul.lo": lambda a, b: a * b,
        "mul.hi": lambda a, b: a * b >> n,
        "min": min,
        "max": max,
        "div": lambda a, b: truncated(a, b) if b else -1,
        "rem": lambda a, b: a - b * truncated(a, b) if b else -1,
        "mad.lo": lambda a, b, c: a * b + c,
        "mad.hi": lambda a, b, c: (a * b >> n) + c,
        "sad": lambda a, b, c: abs(a - b) + c,
    }
    for name, meaning in meanings.items():
        count = 3 if name[:3] in ("mad", "sad") else 2
        check(f"{name}.{kind}{n}", n, [n] * count, meaning, kind == "s")
    if n < 64:
        check(f"mul.wide.{kind}{n}", 2 * n, [n, n], lambda a, b: a * b, kind == "s")
        check(f"mad.wide.{kind}{n}", 2 * n, [n, n, 2 * n], lambda a, b, c: a * b + c, kind == "s")
    check(f"shr.{kind}{n}", n, [n, 32], lambda a, b: a >> min(b % 2**32, n), kind == "s")


@pytest.mark.parametrize("target", ["s8", "u8", "s16", "u16", "s32", "u32", "s64", "u64"])
@pytest.mark.parametrize("source", ["s8", "u16", "s32", "u32", "s64", "u64"])
def test_conversions_wrap_or_saturate(source, target):
    def read(x, name):
        return signed(x, int(name[1:])) if name[0] == "s" else x % 2 ** int(name[1:])

    n = int(target[1:])
    low, high = (-(2 ** (n - 1)), 2 ** (n - 1) - 1) if target[0] == "s" else (0, 2**n - 1)
    wide, widths = max(n, 32), [max(int(source[1:]), 16)]
    check(f"cvt.{target}.{source}", wide, widths, lambda a: read(read(a, source), target))
    check(
        f"cvt.sat.{target}.{source}", wide, widths, lambda a: min(max(read(a, source), low), high)
    )


def extract(a, start, length, n, is_signed):
    start, length = start & 255, length & 255
    sign = is_signed and length and a >> min(start + length - 1, n - 1) & 1
    bits = (a >> start + i & 1 if i < length and start + i < n else sign for i in range(n))
    return sum(bit << i for i, bit in enumerate(bits))


def insert(a, b, start, length, n):
    for i in range(min(length & 255, n - (start & 255))):
        b = b & ~(1 << (start & 255) + i) | (a >> i & 1) << (start & 255) + i
    return b


@pytest.mark.parametrize("n", [32, 64])
def test_bit_fields(n):
    check(f"popc.b{n}", 32, [n], int.bit_count)
    check(f"clz.b{n}", 32, [n], lambda a: n - a.bit_length())
    check(f"brev.b{n}", n, [n], lambda a: int(f"{a:0{n}b}"[::-1], 2))
    check(f"bfind.u{n}", 32, [n], lambda a: a.bit_length() - 1)
    check(f"bfind.s{n}", 32, [n], lambda a: max(a, ~a).bit_length() - 1, True)
    check(f"bfind.shiftamt.u{n}", 32, [n], lambda a: n - a.bit_length() if a else -1)
    check(f"bfe.u{n}", n, [n, 32, 32], lambda *x: extract(*x, n, False))
    check(f"bfe.s{n}", n, [n, 32, 32], lambda *x: extract(*x, n, True))
    check(f"bfi.b{n}", n, [n, n, 32, 32], lambda *x: insert(*x, n))
    check(f"shl.b{n}", n, [n, 32], lambda a, b: a << min(b, n))
    check(f"cnot.b{n}", n, [n], lambda a: not a)
    check(f"not.b{n}", n, [n], lambda a: ~a)


def nth_set(mask, base, offset):
    if not offset:
        return base if mask >> base & 1 else -1
    way = range(base, 32) if offset > 0 else range(base, -1, -1)
    return [*[at for at in way if mask >> at & 1], *[-1] * 33][abs(offset) - 1]


def dot(a, b, c, widths, signs, skipped=0):
    def parts(x, n, is_signed):
        return [signed(x >> at, n) if is_signed else (x >> at) % 2**n for at in range(0, 32, n)]

    xs, ys = map(parts, (a, b), widths, signs)
    return c + sum(x * y for x, y in zip(xs, ys[skipped:], strict=False))


def saturate(x):
    return min(max(x, -(2**31)), 2**31 - 1)


WORDS = {
    "add.sat.s32": lambda a, b: saturate(signed(a, 32) + signed(b, 32)),
    "sub.sat.s32": lambda a, b: saturate(signed(a, 32) - signed(b, 32)),
    "mul24.lo.s32": lambda a, b: signed(a, 24) * signed(b, 24),
    "mul24.hi.u32": lambda a, b: (a % 2**24) * (b % 2**24) >> 16,
    "mad24.lo.u32": lambda a, b, c: (a % 2**24) * (b % 2**24) + c,
    "max.relu.s32": lambda a, b: max(signed(a, 32), signed(b, 32), 0),
    "add.u16x2": lambda a, b: (a + b) % 2**16 | (a >> 16) + (b >> 16) << 16,
    "shf.l.wrap.b32": lambda a, b, c: (b << 32 | a) << c % 32 >> 32,
    "shf.r.clamp.b32": lambda a, b, c: (b << 32 | a) >> min(c, 32),
    "bmsk.wrap.b32": lambda a, b: (1 << b % 32) - 1 << a % 32,
    "bmsk.clamp.b32": lambda a, b: (1 << min(b, 32)) - 1 << min(a, 32),
    "szext.clamp.s32": lambda a, b: signed(a, min(b, 32)) if b else 0,
    "szext.wrap.u32": lambda a, b: a % 2 ** (b % 32),
    "prmt.b32.f4e": lambda a, b, c: (b << 32 | a) >> 8 * (c % 4),
    "prmt.b32.rc8": lambda a, b, c: (a >> 8 * (c % 4) & 255) * 0x01010101,
    "dp4a.s32.u32": lambda a, b, c: dot(a, b, c, (8, 8), (True, False)),
    "dp2a.hi.u32.s32": lambda a, b, c: dot(a, b, c, (16, 8), (False, True), 2),
    "slct.b32.s32": lambda a, b, c: a if c < 2**31 else b,
    "set.hs.u32.u32": lambda a, b: -(a >= b),
    "and.b32 %r2, %r2, 31; shr.s32 %r3, %r3, 26; fns.b32 %r0, %r1, %r2, %r3;": (
        lambda a, b, c: nth_set(a, b % 32, signed(c, 32) >> 26)
    ),
    "add.cc.u32 %r0, %r1, %r2; addc.cc.u32 %r0, %r3, %r1; addc.u32 %r0, 0, 0;": (
        lambda a, b, c: c + a + (a + b >> 32) >> 32
    ),
    "sub.cc.u32 %r0, %r1, %r2; subc.cc.u32 %r0, %r3, %r1; subc.u32 %r0, 0, 0;": (
        lambda a, b, c: -(c - a - (a < b) < 0)
    ),
    "sub.cc.u32 %r0, %r1, %r2; addc.u32 %r0, 0, 0;": lambda a, b: a >= b,
    "cvt.pack.sat.u16.s32": lambda a, b: clamped(a, 0, 65535) << 16 | clamped(b, 0, 65535),
    "cvt.pack.sat.s8.s32.b32": lambda a, b, c: (
        c << 16 | clamped(a, -128, 127) % 256 << 8 | clamped(b, -128, 127) % 256
    ),
    "vabsdiff4.u32.u32.u32": lambda a, b, c: sum(
        abs((a >> at & 255) - (b >> at & 255)) << at for at in (0, 8, 16, 24)
    ),
    "vabsdiff2.u32.u32.u32.add": lambda a, b, c: (
        c + abs((a >> 16) - (b >> 16)) + abs(a % 65536 - b % 65536)
    ),
    "mad.lo.cc.u32 %r0, %r1, %r2, %r3; madc.hi.u32 %r0, %r1, %r2, 0;": lambda a, b, c: (
        a * b + c >> 32
    ),
    "setp.lt.s32 %p1, %r1, %r2; setp.lo.xor.u32 %p2|%p3, %r2, %r3, !%p1; "
    "selp.b32 %r0, 1, 2, %p3;": (
        lambda a, b, c: 1 if (b >= c) ^ (signed(a, 32) >= signed(b, 32)) else 2
    ),
    "setp.lt.u32 %p1, %r1, %r2; mov.b32 %r0, %r1; @%p1 add.u32 %r0, %r0, 5; "
    "@!%p1 not.b32 %r0, %r2;": (lambda a, b: a + 5 if a < b else ~b),
}


@pytest.mark.parametrize("opcode", WORDS)
def test_instructions_on_words(opcode):
    check(opcode, 32, [32] * WORDS[opcode].__code__.co_argcount, WORDS[opcode])


def test_lop3_has_every_truth_table():
    text = "".join(
        f"lop3.b32 %r4, %r1, %r2, %r3, {t}; xor.b32 %r4, %r4, {t}; or.b32 %r0, %r0, %r4;"
        for t in range(256)
    )
    text = f"mov.b32 %r0, 0; {text} and.b32 %r0, %r0, 255; add.u32 %r0, %r0, 7;"
    assert apply(text, "r0", r1=[0xF0], r2=[0xCC], r3=[0xAA]) == [7]

"""SIMD operations on one chunk of a row, and on the masks of a block."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir

from gpusim.engine.state import CHUNK
from gpusim.ir.types import U32, U64
from gpusim.native.jit import emitted
from gpusim.native.lanes import I32, I64, Lanes


def load_chunk(builder: Any, address: Any) -> Lanes:
    return Lanes.load(builder, address, U32, CHUNK)


def splat(builder: Any, number: Any, dtype: Any) -> Lanes:
    return Lanes.splat(builder, number, np.int64, CHUNK).astype(dtype)


@contextmanager
def each_bit(builder: Any, bits: Any) -> Iterator[Any]:
    """What is emitted inside runs for the position of each set bit, lowest first."""
    before, loop, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.cbranch(builder.icmp_unsigned("!=", bits, I64(0)), loop, after)
    builder.position_at_end(loop)
    remaining = builder.phi(I64)
    remaining.add_incoming(bits, before)
    yield builder.cttz(remaining, ir.IntType(1)(1))
    rest = builder.and_(remaining, builder.sub(remaining, I64(1)))
    remaining.add_incoming(rest, builder.block)
    builder.cbranch(builder.icmp_unsigned("!=", rest, I64(0)), loop, after)
    builder.position_at_end(after)


def store_active(words: Lanes, address: Any, lanes: Any) -> None:
    """Store in the lanes whose bit is set, and leave the others.

    LLVM must not see that it reads where it writes: AVX2's masked store is very slow on AMD.
    """
    builder = words.builder
    is_full = builder.icmp_unsigned("==", builder.trunc(lanes, I32), I32(-1))
    with builder.if_else(is_full, likely=True) as (full, partial):
        with full:
            words.store(address)
        with partial:
            disguised = builder.asm(ir.FunctionType(I64, [I64]), "", "=r,0", [address], False)
            active = Lanes.from_bits(builder, lanes, CHUNK)
            merged: Any = np.where(active, words, load_chunk(builder, disguised))  # type: ignore[call-overload]
            merged.store(address)


@emitted
def nonzero(builder: Any, address: Any) -> Any:
    """A bit for each of 32 words that is not zero."""
    return (load_chunk(builder, address) != 0).to_bits()


@emitted
def nonzero_pairs(builder: Any, address: Any) -> Any:
    return (Lanes.load(builder, address, U64, CHUNK // 2) != 0).to_bits()


@emitted
def fill(builder: Any, address: Any, word: Any, lanes: Any) -> None:
    store_active(splat(builder, word, U32), address, lanes)


@emitted
def store_words(builder: Any, address: Any, words: Any, lanes: Any) -> None:
    store_active(load_chunk(builder, words), address, lanes)


@emitted
def copy(builder: Any, destination: Any, source: Any) -> None:
    load_chunk(builder, source).store(destination)


@emitted
def add_mask(builder: Any, mask: Any, other: Any) -> None:
    (load_chunk(builder, mask) | load_chunk(builder, other)).store(mask)


@emitted
def remove_mask(builder: Any, mask: Any, other: Any) -> None:
    (load_chunk(builder, mask) & ~load_chunk(builder, other)).store(mask)


@emitted
def count_lanes(builder: Any, mask: Any) -> Any:
    counts: Any = np.bitwise_count(load_chunk(builder, mask))
    return builder.zext(counts.sum(), mask.type)

"""The arithmetic instructions: one switch, built from the table of operations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpusim.engine import rows
from gpusim.engine.rare import note_rare_results
from gpusim.engine.state import ARITHMETIC, CHUNK_BYTES, engine_at
from gpusim.ir import conversions, ops
from gpusim.ir.ops import Signature
from gpusim.ir.types import BOOL, INTEGERS, U32, U64, UNSIGNED, word_count
from gpusim.native.jit import emitted, entry_point
from gpusim.native.lanes import I32, I64, Lanes

Variant = tuple[str, Signature]


def _shared_form(name: str, signature: Signature) -> Variant:
    """Signatures that come to the same code share one variant."""
    op = ops.ARITHMETIC[name]
    if op.moves_bits:
        bits = U64 if signature[-1].itemsize == 8 else U32
        return name, (BOOL, bits, bits, bits) if name == "select" else (bits, bits)
    if op.signless:
        return name, tuple(UNSIGNED[t.itemsize] if t in INTEGERS else t for t in signature)
    return name, signature


def _numbered(rows: list[Variant]) -> dict[Variant, int]:
    return {variant: index for index, variant in enumerate(dict.fromkeys(rows))}


_VARIANTS = _numbered(
    [_shared_form(name, each) for name, op in ops.ARITHMETIC.items() for each in op.signatures]
)
_UPDATES = _numbered(
    [_shared_form(name, (t,) * 3) for name, dtypes in ops.ATOMIC_UPDATES.items() for t in dtypes]
)


def variant_number(name: str, signature: Signature) -> int:
    return _VARIANTS[_shared_form(name, signature)]


def update_number(name: str, dtype: Any) -> int:
    return _UPDATES[_shared_form(name, (dtype,) * 3)]


def _switch(
    builder: Any, number: Any, variants: dict[Variant, int], emit: Callable[[str, Signature], Any]
) -> Any:
    """Run the variant with this number, and give what it gives."""
    done = builder.append_basic_block()
    switch, results = builder.switch(number, done), [(I64(0), builder.block)]
    for variant, index in variants.items():
        builder.position_at_end(builder.append_basic_block())
        switch.add_case(I64(index), builder.block)
        results.append((emit(*variant), builder.block))
        builder.branch(done)
    builder.position_at_end(done)
    merged = builder.phi(I64)
    for result in results:
        merged.add_incoming(*result)
    return merged


def _item(builder: Any, array: Any, element: Any, index: Any) -> Any:
    pointer = builder.gep(builder.inttoptr(array, element.as_pointer()), [index])
    return builder.zext(builder.load(pointer), I64)


@emitted
def _compute(
    builder: Any, variant: Any, chunks: Any, mask: Any, bases: Any, reads: Any, writes: Any
) -> Any:
    def emit(name: str, signature: Signature) -> Any:
        fields = [
            [_item(builder, reads, I32, I64(3 * word + part)) for part in range(3)]
            for word in range(sum(map(word_count, signature[:-1])))
        ]
        sources = [
            (builder.add(_item(builder, bases, I64, base), offset), step)
            for base, offset, step in fields
        ]
        registers = _item(builder, bases, I64, I64(0))
        targets = [
            builder.add(registers, _item(builder, writes, I32, I64(word)))
            for word in range(word_count(signature[-1]))
        ]
        with rows.each_bit(builder, chunks) as chunk:
            words = (
                rows.load_chunk(builder, builder.add(start, builder.mul(step, chunk)))
                for start, step in sources
            )
            operands = [
                conversions.from_words([next(words) for _ in range(word_count(dtype))], dtype)
                for dtype in signature[:-1]
            ]
            results = conversions.to_words(ops.evaluate(name, signature, operands))
            lanes, at = _item(builder, mask, I32, chunk), builder.mul(chunk, I64(CHUNK_BYTES))
            for result, target in zip(results, targets, strict=True):
                rows.store_active(result, builder.add(target, at), lanes)
        return I64(0)

    return _switch(builder, variant, _VARIANTS, emit)


@emitted
def atomic_update(builder: Any, variant: Any, old: Any, operand: Any) -> Any:
    """The bits that an atomic leaves in memory, from those that it found and its operand's."""

    def emit(name: str, signature: Signature) -> Any:
        unsigned, carrier = UNSIGNED[signature[0].itemsize], conversions.carrier(signature[0])
        operands = [
            Lanes.splat(builder, bits, U64, 1).astype(unsigned).view(carrier)
            for bits in (old, operand)
        ]
        return ops.evaluate(name, signature, operands).view(unsigned).astype(U64).lane(0)

    return _switch(builder, variant, _UPDATES, emit)


SOURCES = (
    *("engine/arithmetic.py", "engine/rows.py", "engine/state.py"),
    *("engine/rare.py", "engine/events.py"),
    *("ir/ops.py", "ir/meanings.py", "ir/directed.py", "ir/conversions.py", "ir/types.py"),
)


@entry_point("the engine's arithmetic", *SOURCES)
def run_arithmetic(address: int) -> int:
    """Execute arithmetic from the engine's pc on, and return the pc of what follows."""
    engine = engine_at(address)
    pc = engine.pc
    code = engine.code[pc]
    while True:
        _compute(code.variant, engine.chunks, engine.mask, engine.bases, code.reads, code.writes)
        if code.has_rare_path:
            note_rare_results(engine, code, pc)
        pc += 1
        code = engine.code[pc]
        if code.kind != ARITHMETIC or code.watchers:
            return pc

"""The order of one block's accesses in a golden file. It has no line numbers.

Each warp has a sequence for global memory and one for shared memory, since a compiler may
interleave the two as it likes. An access is a line such as `load tile x4: 0..28/4 -*24`: the first
element of each lane, as an offset in the tensor. `a..b/s` counts by s, `a*n` repeats, `-` is idle.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusim.tools.digests import digest
from gpusim.trace.accesses import Access
from gpusim.trace.log import Indices
from gpusim.trace.steps import Step
from gpusim.trace.trace import Trace

_WRITTEN = 128  # accesses in a block, shared out among its sequences; the rest are hashed
_LEAST_WRITTEN = 4
_PARTS = 8

Lanes = list[int | None]


@dataclass(frozen=True)
class Divergence:
    step: Step | None  # None where the run makes no further access
    thread: int
    words: str


def _after(offset: int | None, distance: int) -> int | None:
    return None if offset is None else offset + distance


def _runs(lanes: Lanes) -> Iterator[str]:
    start = 0
    while start < len(lanes):
        first, end = lanes[start], start + 1
        after = lanes[end] if end < len(lanes) else None
        step = 0 if first is None or after is None else after - first
        while end < len(lanes) and lanes[end] == _after(first, step * (end - start)):
            end += 1
        name = "-" if first is None else str(first)
        if step and end - start > 2:
            yield f"{name}..{lanes[end - 1]}{f'/{step}' * (step != 1)}"
        else:
            end = start + 1 if step else end
            yield name + f"*{end - start}" * (end - start > 1)
        start = end


def _lanes(text: str) -> Lanes:
    lanes: Lanes = []
    for run in text.split():
        if ".." in run:
            first, last, step = map(int, [*run.replace("..", "/").split("/"), "1"][:3])
            lanes += range(first, last + step, step)[:64]
        else:
            name, _, count = run.partition("*")
            lanes += [None if name == "-" else int(name)] * min(int(count or 1), 64)
    return lanes


def _unit(access: Access) -> int:
    """The bytes in which offsets are counted: an element's, unless the access is narrower."""
    buffer = access.buffer()
    return buffer.dtype.itemsize if buffer and access.size % buffer.dtype.itemsize == 0 else 1


def _element(access: Access | None, offset: int | None) -> str:
    buffer = access.buffer() if access else None
    if access and buffer and offset is not None:
        return buffer.label(buffer.address + offset * _unit(access))
    return "nothing" if offset is None else f"offset {offset}"


def _line(step: Step) -> str:
    access, offsets = step.access, step.addresses
    assert access is not None and offsets is not None
    size = _unit(access)
    width = f" x{access.size // size}" * (access.size != size)
    lanes = [int(x) // size if on else None for x, on in zip(offsets, access.active, strict=True)]
    return f"{step.op} {access.tensor}{width}: {' '.join(_runs(lanes))}"


def _hash(trace: Trace, rows: Indices) -> str:
    table = np.zeros((len(rows), trace.warp_size + 1), "<i8")
    for batch in trace.batches(rows):
        at = rows.searchsorted(batch.rows)
        table[at, 0] = 2 * batch.op.size + batch.op.stores
        table[at, 1:] = np.where(batch.active, batch.addresses, -1)
    return digest(table)


def _sequences(trace: Trace, block: int) -> dict[str, Indices]:
    found = {}
    for warp, space in itertools.product(range(trace.header.warps), ("global", "shared")):
        rows = trace.rows(block, warp)
        rows = rows[(trace.column("space") == space)[trace.log.rows["pc"][rows]]]
        if len(rows):
            found[f"warp {warp} {space}"] = rows
    return found


def _lines(trace: Trace, rows: Indices, written: int) -> Iterator[tuple[int, str]]:
    """Each line, with the position of its first access."""
    for position, row in enumerate(rows[:written].tolist()):
        yield position, _line(Step(trace, row))
    length = max(-(-(len(rows) - written) // _PARTS), 4 * written)
    for start in range(written, len(rows), length):
        part = rows[start : start + length]
        yield start, f"{len(part)} more {_hash(trace, part)}"


def describe(trace: Trace, block: int) -> dict[str, Any]:
    sequences = _sequences(trace, block)
    written = max(_WRITTEN // max(len(sequences), 1), _LEAST_WRITTEN)
    lines = {name: [t for _, t in _lines(trace, rows, written)] for name, rows in sequences.items()}
    return {"block": block, "written": written, "warps": lines}


def _explain(step: Step, expected: str, actual: str, which: str) -> Divergence:
    first = step.warp * step.trace.warp_size
    (old_kind, _, old), (new_kind, _, new) = expected.rpartition(": "), actual.rpartition(": ")
    thread = first + int(step.mask.argmax())
    if not (old_kind and new_kind):
        return Divergence(step, thread, f"from {which} on, the accesses differ")
    if old_kind != new_kind:
        return Divergence(step, thread, f"{which} is `{new_kind}`, and was `{old_kind}`")
    pairs = list(zip(_lanes(old), _lanes(new), strict=True))
    lane = next((lane for lane, (was, now) in enumerate(pairs) if was != now), 0)
    was, now = (_element(step.access, offset) for offset in pairs[lane])
    if step.instruction.space == "shared" and None not in pairs[lane]:
        # The old offset may have held another element, under another padding or swizzle.
        was, now = f"offset {pairs[lane][0]}", f"{now} at offset {pairs[lane][1]}"
    return Divergence(
        step, first + lane, f"{which}, a {step.op}, touches {now} where it touched {was}"
    )


def first_divergence(trace: Trace, pinned: dict[str, Any]) -> Divergence | None:
    """The earliest access of the run that is not the pinned one."""
    sequences, found = _sequences(trace, pinned["block"]), []
    for name in {**pinned["warps"], **sequences}:
        _, warp, space = name.split()
        rows, expected = sequences.get(name, np.zeros(0, np.int64)), pinned["warps"].get(name, [])
        actual = list(_lines(trace, rows, pinned["written"]))
        for old, (position, new) in zip([*expected, None], actual, strict=False):
            if old != new:
                step, which = Step(trace, int(rows[position])), f"{space} access {position + 1}"
                found.append(_explain(step, old or "no access: ", new, f"its {which}"))
                break
        else:
            if len(actual) < len(expected):
                words = f"its {space} accesses end before `{expected[len(actual)]}`"
                found.append(Divergence(None, int(warp) * trace.warp_size, words))
    return min(found, key=lambda each: each.step.index if each.step else len(trace), default=None)
